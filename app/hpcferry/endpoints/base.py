"""What every endpoint can do. Paths are absolute bytes, and a link at the end of a path is never followed.

An operation that fails raises `FileError`, or `LinkLost` if the connection is lost.
"""

import abc
import asyncio
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from typing import Protocol

from hpcferry.endpoints.abilities import (
    BatchReading,
    BatchWriting,
    Folders,
    Groups,
    HardLinks,
    Hashing,
    Renaming,
    ServerCopy,
    SpeedTest,
    SshAccess,
    SymbolicLinks,
    TimesAndModes,
    Trash,
)
from hpcferry.endpoints.presigned import Presigning
from hpcferry.endpoints.upload import Upload, UploadRules
from hpcferry.model.errors import NotFound, Unsupported
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.manners import Clock, Manners


class Reader(Protocol):
    async def read(self, offset: int, size: int) -> bytes:
        """Reads `size` bytes at `offset`, or fewer at the end of the file. Many reads may run at once."""

    def release(self) -> None:
        """Closes the file, without waiting for the result."""


class Compression(Protocol):
    """The site's shell compresses data before it sends it. Uploads compress by themselves, and need no ability."""

    async def open_compressing_reader(
        self, path: bytes, entry: Entry, size: int, shell_sees_same_files: Callable[[], Awaitable[bool]]
    ) -> Reader:
        """Opens the file that was listed as `entry`. Blocks that came compressed are returned as `Unpacked`."""


class Capacity:
    """How many files may be under way at once, over all jobs. Every side has a limit on open files."""

    def __init__(self, files: int, is_far: bool = False) -> None:
        self.files = files
        self.is_far = is_far  # a round trip takes so long that more data should be under way
        self.slots = asyncio.Semaphore(files)


@dataclass(frozen=True)
class Traits:
    """What is known about an endpoint without trying it out. `Manners` holds what must be tried out."""

    has_permission_bits: bool = True
    wraps_times: bool = False  # the endpoint shows a time before 1970 as a time after 2038
    follows_links: bool = True  # a link in the middle of a path leads somewhere else
    implies_folders: bool = False  # a folder can exist only because a file lies in it, and then vanishes with that file
    shows_link_targets: bool = False  # it lists and reads what links lead to, because the user has asked for that
    has_buckets: bool = False  # the top of the site holds no files
    has_exact_versions: bool = False  # a file's version changes whenever its content does


@dataclass(frozen=True)
class TrialResult:
    manners: Manners
    forbidden: tuple[str, ...] = ()  # which of "renaming" and "deleting" turned out not to be allowed


class Readable(abc.ABC):
    """Files that can be listed and read. Every endpoint is readable, and so is a hop's cache."""

    label: str
    hashing: Hashing | None = None
    batch_reading: BatchReading | None = None

    @abc.abstractmethod
    async def capacity(self) -> Capacity:
        """Returns how many files may be transferred at once.

        Call this before moving data, because it also waits until the endpoint is ready for full speed.
        """

    @abc.abstractmethod
    async def stat(self, path: bytes) -> Entry: ...

    @abc.abstractmethod
    async def list_folder(self, path: bytes) -> list[Entry]:
        """Returns the whole listing, or raises. A listing that broke off must never be returned."""

    @abc.abstractmethod
    async def open_reader(self, path: bytes, size: int, version: bytes = b"") -> Reader:
        """Opens a file for reading.

        `size` is a hint of how much will be read. Reading raises `SourceChanged` if `version` is outdated.
        """

    async def read_link(self, path: bytes) -> bytes:
        raise Unsupported(path, f"{self.label} has no links.")

    async def find(self, path: bytes) -> Entry | None:
        """Like `stat`, but returns None if nothing is there."""
        try:
            return await self.stat(path)
        except NotFound:
            return None


class Endpoint(Readable):
    traits = Traits()

    # Each ability is None where the site lacks it.
    folders: Folders | None = None  # without this, a folder exists while it contains a file, and has UNKNOWN_TIME
    links: SymbolicLinks | None = None
    hard_links: HardLinks | None = None
    attributes: TimesAndModes | None = None
    groups: Groups | None = None
    renaming: Renaming | None = None
    server_copy: ServerCopy | None = None
    batch_writing: BatchWriting | None = None
    compression: Compression | None = None
    trash: Trash | None = None
    ssh: SshAccess | None = None
    speed_test: SpeedTest | None = None
    presigning: Presigning | None = None

    # Each kind must provide these, and the abstract methods of `Readable`.

    @abc.abstractmethod
    async def resolve(self, path: bytes) -> bytes:
        """Returns the absolute path, free of links, of something that exists. `path` may be relative or use `~`."""

    @abc.abstractmethod
    def begin(self, target: bytes, rules: UploadRules, token: bytes | None = None) -> Upload:
        """Returns an upload that has not touched the site yet. With the `token` of an earlier upload, it resumes."""

    @abc.abstractmethod
    async def discard_upload(self, target: bytes, token: bytes) -> None:
        """Deletes the data of an unfinished upload. It never removes a file that has its final name."""

    @abc.abstractmethod
    async def write_small(self, path: bytes, content: bytes) -> None:
        """Creates a small file of our own, such as a marker. It fails if the name is taken."""

    @abc.abstractmethod
    async def remove(self, path: bytes, version: bytes = b"") -> None:
        """Removes a file or a link. It fails if `version` is outdated."""

    @abc.abstractmethod
    async def clock(self) -> Clock:
        """Reads the clock that gives files their times at this site."""

    @abc.abstractmethod
    async def try_out(self, folder: bytes, tag: str) -> TrialResult | None:
        """Finds out how the site treats files in a folder. Returns None if no file can be made there."""

    # A kind may override these defaults.

    def temporary_name_in(self, token: bytes) -> bytes:
        """Returns the name of the temporary file that belongs to an upload's token, so that no clean-up removes it."""
        return token

    def name_problem(self, name: bytes) -> str | None:
        """Returns why no file here can have this name, where that is known beforehand."""
        return None

    def can_substitute(self, name: bytes) -> bool:
        """Whether a name that has a problem can be stored under a substitute, and is then listed as it was given."""
        return False

    async def expand(self, path: bytes) -> bytes:
        """Expands a leading `$VARIABLE` or `~user`, unless a file or folder has exactly that name.

        Raises `Refused` if the value is not known.
        """
        return path

    async def forbidden_in(self, folder: bytes, tag: str) -> list[str]:
        """Returns which of "renaming" and "deleting" an upload needs but is not allowed. It writes nothing."""
        return []

    async def list_completely(self, path: bytes) -> list[Entry]:
        """Like `list_folder`, but also returns the names that cannot be examined, as `Unreadable`."""
        return await self.list_folder(path)

    async def list_for_reading(self, path: bytes) -> list[Entry]:
        """Like `list_completely`, for a caller that will soon read the files. A site may fetch some of them ahead."""
        return await self.list_completely(path)

    async def list_roughly(self, path: bytes, exact: Container[bytes] = ()) -> list[Entry]:
        """Like `list_folder`, but only the names in `exact` need their true time and mode.

        Some sites need one more request for each entry to tell those.
        """
        return await self.list_folder(path)

    async def require_unambiguous(self, path: bytes) -> None:
        """Raises `FileError` if a file at this path hides a folder of the same name."""
        return

    async def can_check_listings(self) -> bool:
        """Returns False if `list_completely` may leave out names that cannot be examined."""
        return True

    async def first_entries(self, path: bytes) -> list[Entry]:
        """Returns the first few hundred entries of a folder, or more, without waiting for all of a huge listing."""
        return await self.list_folder(path)

    async def inode_of(self, folder: bytes) -> bytes | None:
        """Returns the folder's inode, or None if it is unknown.

        The inode shows whether another folder has taken the same path.
        """
        return None

    async def free_space(self, path: bytes) -> int | None:
        return None

    async def flush(self, path: bytes) -> bool:
        """Forces a file and its name onto the disk. Returns False if there is no way to do so."""
        return False

    async def settle(self) -> None:
        """Waits until requests that were abandoned by a cancel can have no further effect."""
        return

    def overtaking(self) -> "Endpoint":
        """Returns the same site, for small requests that should not wait behind file data."""
        return self

    async def is_data_queueing(self) -> bool | None:
        """Tests whether data is waiting on the way to or from the site. Returns None if there is no way to tell."""
        return None

    async def favor_browsing(self) -> None:
        """Slows down transfers so that browsing is quick, for a few seconds or until this call is cancelled."""
        return
