"""The ability of a store to let another computer read or write single objects, without giving it a key."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from hpcferry.endpoints.upload import Metadata, UploadRules
from hpcferry.model.errors import FerryError
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import Segment
from hpcferry.model.sites.site import Site

PartVersions = Mapping[int, bytes]  # the ETag of each part without its quotes, by the part's number from 1
ReadsBack = Callable[[bytes, Entry], Awaitable[bool]]  # reads the file at a path, and tells whether it has our data


@dataclass(frozen=True, slots=True)
class SignedRequest:
    """A request that anyone can make for a limited time. So its URL is a secret."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)
    md5: str = ""  # for a download: what the whole object's MD5 probably is, in hex


class PresignedUpload(Protocol):
    """An upload whose parts another computer sends. Its URLs can never change anything under the final name."""

    token: bytes  # empty until `begin`; it lets `Presigning.upload` go on with this upload

    async def begin(self, metadata: Metadata, *, in_parts: bool, is_checked: bool) -> None:
        """`is_checked` says that the store was seen to refuse a wrong digest from that computer."""

    @property
    def is_checked(self) -> bool: ...

    def request(self, number: int, seconds: int) -> SignedRequest:
        """Returns the request that stores one part."""

    async def still_held(self, sent: PartVersions) -> set[int] | None:
        """Returns the numbers of the sent parts that the store still has, or None if the upload has vanished."""

    async def commit(
        self, metadata: Metadata, sent: PartVersions, replacing: Entry | None, reads_back: ReadsBack
    ) -> Entry:
        """Gives the data its final name. Raises `Mismatch` if the store does not have exactly the parts that were sent.

        It replaces nothing but `replacing`, and only if that is unchanged. Otherwise it raises `FileError`.
        """

    async def abort(self) -> None:
        """Removes what was sent. It raises no `FileError`."""


class Presigning(Protocol):
    def obstacle_to_uploads(self, site: Site) -> str:
        """Returns why the site's present settings allow no presigned uploads, or "" if they do."""

    def plain_request(self, path: bytes) -> SignedRequest:
        """Returns a request that allows nothing, but shows whether the server for `path` can be reached."""

    async def certificates(self) -> bytes:
        """Returns the site's own CA certificates in PEM format, or b"" if it has none."""

    def parts_of(self, size: int) -> list[Segment]:
        """Cuts a file into parts that each begin at a multiple of `BLOCK`."""

    def download(self, path: bytes, version: bytes, seconds: int) -> SignedRequest:
        """Returns the request that reads one version of a file."""

    def upload(self, target: bytes, draft: bytes, rules: UploadRules, token: bytes = b"") -> PresignedUpload:
        """Returns an upload, without touching the site. It may keep its data at the temporary path `draft`."""

    def error_for(self, status: int, code: str, path: bytes) -> FerryError:
        """Returns what a refusal of the store means."""
