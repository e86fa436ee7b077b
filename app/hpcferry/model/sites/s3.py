"""The settings of an S3 store."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote_to_bytes, urlsplit

from hpcferry.model.errors import BadInput
from hpcferry.model.sites.form import FormPage, SwitchField, TextField
from hpcferry.model.sites.values import checked_switch, checked_text
from hpcferry.model.sites.web import CA_FILE_FIELD, WebSite, checked_url
from hpcferry.model.text import shown

BUCKET_NAME_ADVICE = "Use 3 to 63 lowercase letters, digits and dashes. No other user of the store may have that name."
_EXAMPLE_URL = "https://s3.example.org"
_LOGIN_PAGE = FormPage(
    "Login",
    (
        TextField(
            "url",
            "&URL",
            _EXAMPLE_URL,
            hint="If your key works for only one bucket or folder, add its path at the end.",
        ),
        TextField(
            "access_key",
            "Access &key",
            "asked for at login",
            hint="You are asked for the secret key when you test the connection or connect.",
        ),
        TextField("profile", "AWS &profile", "none", hint="Takes both keys from your AWS settings instead."),
        SwitchField("anonymous", "Read pu&blic data without a key"),
    ),
)
_ADVANCED_PAGE = FormPage(
    "Advanced",
    (
        TextField("region", "&Region", "found automatically"),
        CA_FILE_FIELD,
        SwitchField("bucket_in_host", "Put the bucket's name into the &host name", hint="Few stores need this."),
        SwitchField(
            "direct_uploads",
            "Let centers upload to this store &directly",
            hint="Warning: on some older stores, a center could then read all your data. Ask whether your store runs "
            "Ceph before 19.2.6 or 20.2.4.",
        ),
    ),
)


@dataclass(frozen=True)
class S3Site(WebSite):
    kind = "s3"
    title = "S3"
    presigns = True
    form_pages = (_LOGIN_PAGE, _ADVANCED_PAGE)
    has_buckets = True
    permissions_note = "A store keeps permissions only for later copies. They do not decide who can read the data."

    access_key: str = ""  # the key's id, which is no secret
    profile: str = ""
    anonymous: bool = False
    region: str = ""
    bucket_in_host: bool = False
    direct_uploads: bool = field(default=False, compare=False)

    @property
    def server(self) -> str:
        """The URL without its path."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"

    @property
    def start_folder(self) -> bytes:
        """The folder that `~` and relative paths refer to."""
        return unquote_to_bytes(urlsplit(self.url).path) or b"/"

    @property
    def secret_name(self) -> str:
        """Without `access_key`, the stored secret has two lines: the key's id, and the secret key."""
        if self.access_key:
            return f"secret key for {self.access_key} at {self.server}"
        return f"keys for {self.name} at {self.server}"

    @classmethod
    def from_settings(cls, name: str, given: Mapping[str, object]) -> Self:
        def text(key: str) -> str:
            return checked_text(key, given.get(key, ""))

        def word(key: str) -> str:
            if not re.fullmatch(r"[!-~]*", text(key)):
                raise BadInput(f"“{key}” cannot be “{shown(text(key)[:50])}”.", "Give it without spaces or accents.")
            return text(key)

        def switch(key: str) -> bool:
            return checked_switch(key, given.get(key, ""), default=False)

        if text("url").lower().startswith("s3://"):
            raise BadInput(
                "An address that begins with s3:// names a bucket, but not its store.",
                f"Give the store's address first, such as {_EXAMPLE_URL}/{shown(text('url')[5:55])}.",
            )
        site = cls(
            name=name,
            url=checked_url(text("url"), _EXAMPLE_URL),
            ca_file=text("ca_file").strip("\"'"),
            access_key=word("access_key"),
            profile=text("profile"),
            anonymous=switch("anonymous"),
            region=word("region"),
            bucket_in_host=switch("bucket_in_host"),
            direct_uploads=switch("direct_uploads"),
        )
        if "?" in site.url:
            raise BadInput("The URL of a store cannot contain “?”.", "Remove that and all that follows it.")
        if sum(map(bool, (site.access_key, site.profile, site.anonymous))) > 1:
            raise BadInput("Only one of “access_key”, “profile” and “anonymous” can be set.", "Remove the others.")
        return site
