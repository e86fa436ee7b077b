"""The settings of a WebDAV server."""

import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

from hpcferry.model.errors import BadInput
from hpcferry.model.sites.form import ChoiceField, FormPage, TextField
from hpcferry.model.sites.values import checked_text
from hpcferry.model.sites.web import CA_FILE_FIELD, WebSite, checked_url
from hpcferry.model.text import shown


class WebDavLogin(enum.Enum):
    PASSWORD = "password"  # asked for only if the server wants a login
    BROWSER = "browser"
    TOKEN = "token"


_EXAMPLE_URL = "https://cloud.example.org"
_LOGIN_PAGE = FormPage(
    "Login",
    (
        TextField("url", "&URL", _EXAMPLE_URL),
        ChoiceField(
            "login",
            "&Log in with",
            {
                WebDavLogin.PASSWORD.value: "A password or an app password",
                WebDavLogin.BROWSER.value: "The web browser (Nextcloud)",
                WebDavLogin.TOKEN.value: "A token",
            },
        ),
        TextField("user", "Us&er", "asked for at login"),
    ),
)
_ADVANCED_PAGE = FormPage(
    "Advanced",
    (
        TextField(
            "secret_command",
            "Password c&ommand",
            "none",
            hint="Runs on this computer and prints the password or the token, so that you are not asked for it.",
        ),
        CA_FILE_FIELD,
    ),
)


@dataclass(frozen=True)
class WebDavSite(WebSite):
    kind = "webdav"
    title = "WebDAV"
    form_pages = (_LOGIN_PAGE, _ADVANCED_PAGE)

    url: str = dataclasses.field(default="", repr=False)  # its query may hold a token
    login: WebDavLogin = WebDavLogin.PASSWORD
    user: str = ""
    secret_command: str = ""

    @property
    def secret_name(self) -> str:
        """For a password without `user`, the stored secret has two lines: the user, and the password."""
        return f"{self.login.value} for {self.user or self.name} at {self.address_text}"

    def split_secret(self) -> tuple[Self, str]:
        """A link from dCache carries its token as `?authz=TOKEN`."""
        address, _, query = self.url.partition("?")
        pairs = query.split("&")
        if not (tokens := [pair.removeprefix("authz=") for pair in pairs if pair.startswith("authz=")]):
            return self, ""
        rest = "&".join(pair for pair in pairs if not pair.startswith("authz="))
        url = f"{address}?{rest}" if rest else address
        return dataclasses.replace(self, url=url, login=WebDavLogin.TOKEN), unquote(tokens[0])

    @classmethod
    def from_settings(cls, name: str, given: Mapping[str, object]) -> Self:
        def text(key: str) -> str:
            return checked_text(key, given.get(key, ""))

        return cls(
            name=name,
            url=checked_url(text("url"), _EXAMPLE_URL),
            ca_file=text("ca_file").strip("\"'"),
            login=_login(text("login").lower()),
            user=text("user"),
            secret_command=text("secret_command"),
        )


def _login(text: str) -> WebDavLogin:
    try:
        return WebDavLogin(text or "password")
    except ValueError:
        raise BadInput(f"There is no login “{shown(text[:50])}”.", "Use password, browser or token.") from None
