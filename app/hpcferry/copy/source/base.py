"""The interface of the side that a pass reads. That side is the source site, or a substitute such as a cache."""

import abc
from collections.abc import Collection, Sequence

from hpcferry.copy.checksums import Checksums
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.items import Folder, Item
from hpcferry.endpoints.base import Endpoint, Readable, Reader
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import Digests, Segment


class PassSource(abc.ABC):
    files: Readable
    checksums: Checksums
    lists_whole_folders = True  # if not, `list_folder` leaves out the entries that this pass need not look at
    shell_proven = False  # the checksums that the site computes are proven to be of the job's own files
    without_match: frozenset[bytes] = frozenset()  # the folders that hold nothing that was asked for

    # Listing

    @abc.abstractmethod
    async def list_folder(self, path: bytes) -> list[Entry]:
        """Returns the entries that the pass must deal with."""

    @abc.abstractmethod
    def note_listing(self, folder: bytes, listed: Sequence[Entry], to_send: Sequence[Entry]) -> None:
        """Records a folder's listing, so that a later pass can recognize the folder and notice missing entries."""

    @abc.abstractmethod
    def problem_with(self, entry: Entry) -> str:
        """Returns why a listed entry cannot be read, if that is known."""

    @abc.abstractmethod
    async def require_present(self) -> None:
        """Raises `FolderGone` if the named sources no longer exist, for example because their disk was unmounted."""

    @abc.abstractmethod
    async def identities(self, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
        """Returns an identity for each name, or None if the site cannot provide identities.

        Hard links to the same file have the same identity.
        """

    # Reading a file

    async def open_reader(self, path: bytes, entry: Entry, size: int) -> Reader:
        """Opens a file of which about `size` bytes are to be sent."""
        return await self.files.open_reader(path, size, entry.version)

    @abc.abstractmethod
    async def can_batch(self) -> bool:
        """Whether `files` can read batches, and is proven to read the right files for them."""

    async def digests_for_reuse(self, path: bytes, entry: Entry) -> Digests:
        """Returns the digests of the parts that a cache has left out, because the file to replace should have them."""
        return {}

    @property
    def can_hash_later(self) -> bool:
        """Whether it is known by now that the site can hash a file without sending it."""
        return False

    @abc.abstractmethod
    async def at_hand(self, path: bytes, entry: Entry, missing: list[Segment]) -> list[Segment]:
        """Returns the byte ranges within `missing` that can be read now. A cache may have only some of them."""

    @abc.abstractmethod
    def can_hash(self, entry: Entry) -> bool:
        """Whether `checksums` can read the whole file now."""

    @abc.abstractmethod
    def is_recent(self, entry: Entry) -> bool:
        """Whether the file is so new that it could change without getting a new time."""

    @abc.abstractmethod
    async def require_unchanged(self, path: bytes, entry: Entry, resumed: Digests, in_doubt: Digests) -> None:
        """Raises `SourceChanged` if the file has changed while it was read.

        The parts `in_doubt` must be hashed again. The `resumed` parts are hashed again only if that costs no traffic.
        """

    @abc.abstractmethod
    async def shell_sees_home(self) -> bool:
        """Whether the site computes checksums, and is proven to see the same files as this computer does."""

    @abc.abstractmethod
    def is_at(self, endpoint: Endpoint) -> bool:
        """Whether the files are read from this very site, under their real paths."""

    # Making sure that the destination is not the source under another name

    @abc.abstractmethod
    async def require_apart(self, folder: Folder, item: Item, destination: Destination) -> None:
        """Raises `Refused` if the existing copy of a folder is that folder itself."""

    @abc.abstractmethod
    def require_not_listed(self, target: bytes, names: Collection[bytes]) -> None:
        """Raises `Refused` if these names in a folder at the destination show that it belongs to the source."""

    @abc.abstractmethod
    async def link_leads_to(self, link: Item, file: Entry, destination: Endpoint) -> bool | None:
        """Whether a link at the source leads to `file`, which its copy would replace. None if that is unknown."""


async def require_both_sides(source: PassSource, destination: Destination) -> None:
    """Pauses the job if the disk of either side is no longer there. Call this when something is not found."""
    await destination.known_folder.require_marker()
    await source.require_present()
