"""What the sites that are reached over HTTP have in common: S3 stores and WebDAV servers."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit, urlunsplit

from hpcferry.model.errors import BadInput
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.form import FileField
from hpcferry.model.sites.site import Site
from hpcferry.model.text import shown

CA_FILE_FIELD = FileField(
    "ca_file",
    "C&A file",
    "this computer's certificates",
    hint="Needed only if the center signs its own certificates.",
)


@dataclass(frozen=True)
class WebSite(Site):
    check_steps = (Step.PORT, Step.ENCRYPTION, Step.LOGIN, Step.LISTING)

    url: str = ""
    ca_file: str = ""

    @property
    def address_text(self) -> str:
        """The URL without its query, which may contain a token."""
        return self.url.partition("?")[0]

    @property
    def warning(self) -> str:
        if self.url.startswith("https:"):
            return ""
        return (
            f"{self.name} uses http, which is not encrypted. Others on the network can read and change what is sent. "
            "Use an https address if the center has one."
        )


def checked_url(typed: str, example: str) -> str:
    """Returns the URL in one standard spelling, or raises `BadInput`. An address without a scheme gets https."""
    text = typed.strip("\"'<> ")
    advice = f"Give the address as the center wrote it, such as {example}."
    if not text:
        raise BadInput("The site has no URL.", advice)
    try:
        parts = urlsplit(text if "://" in text else f"https://{text}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host = ""
    if host and "@" in parts.netloc:
        raise BadInput(
            "The URL contains a user name or a password.",
            "Remove the part before “@”, and enter the user name in its own setting.",
        )
    if not re.fullmatch(r"[\w.-]+|[0-9a-f:.]+", host) or parts.scheme not in ("http", "https") or port == 0:
        raise BadInput(f"“{shown(text.partition('?')[0][:100])}” is not an http or https address.", advice)
    netloc = f"[{host}]" if ":" in host else host
    if port not in (None, 443 if parts.scheme == "https" else 80):
        netloc += f":{port}"
    return urlunsplit((parts.scheme, netloc, parts.path.rstrip("/"), parts.query, ""))
