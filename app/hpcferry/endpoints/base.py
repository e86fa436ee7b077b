"""What every endpoint can do. Paths are absolute bytes, and a link at the end of one is never followed."""

import abc
import asyncio
from collections.abc import Sequence
from typing import Protocol

from hpcferry.model.errors import NotFound
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.manners import Clock
from hpcferry.model.files.segments import Segment


class Reader(Protocol):
    async def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes only at the end of the file. Many reads may run at once."""

    def release(self) -> None:
        """Let go of the file without waiting."""


class Writer(Protocol):
    async def write(self, offset: int, data: bytes) -> None:
        """Many writes may run at once, in any order."""

    async def close(self) -> None:
        """Some file systems report a failed write only here."""

    def release(self) -> None:
        """Let go of the file without waiting. Does nothing after `close`."""


class Capacity:
    """How many files may be under way at once, over all jobs. There is a limit on open files on every side."""

    def __init__(self, files: int, is_far: bool = False) -> None:
        self.files, self.is_far = files, is_far
        self.slots = asyncio.Semaphore(files)


class Source(abc.ABC):
    """What a copy reads from. Failures raise `FileError`, or `LinkLost`."""

    label: str

    async def find(self, path: bytes) -> Entry | None:
        try:
            return await self.stat(path)
        except NotFound:
            return None

    @abc.abstractmethod
    async def capacity(self) -> Capacity:
        """Call it before moving data: it also waits until the endpoint can do so at full speed."""

    @abc.abstractmethod
    async def stat(self, path: bytes) -> Entry: ...

    @abc.abstractmethod
    async def list_folder(self, path: bytes) -> list[Entry]: ...

    @abc.abstractmethod
    async def read_link(self, path: bytes) -> bytes: ...

    @abc.abstractmethod
    async def open_reader(self, path: bytes, size: int) -> Reader:
        """`size` is how much will be read, as a hint."""

    @abc.abstractmethod
    async def digests_in_place(self, path: bytes, segments: Sequence[Segment], size: int) -> list[bytes] | None:
        """SHA-256 of segments of a file of `size` bytes, without carrying them. None where that cannot be done.

        At a site this is the shell's view, which may show other files than SFTP does.
        """


class Endpoint(Source):
    replaces_atomically: bool
    has_permission_bits = True
    has_one_view = False  # whether `digests_in_place` surely sees the files that the other methods see
    wraps_times = False  # whether it shows a time before 1970 as one after 2038

    def name_problem(self, name: bytes) -> str | None:
        """Why a file here cannot have this name, where that is known beforehand."""
        return None

    async def expand(self, path: bytes) -> bytes:
        """Replaces a leading `$VARIABLE` or `~user`, unless something has that very name. Raises `Refused`."""
        return path

    async def list_completely(self, path: bytes) -> list[Entry]:
        """Like `list_folder`, but with each name that cannot be examined as `Unreadable`, if that can be checked."""
        return await self.list_folder(path)

    async def can_check_listings(self) -> bool:
        return True

    async def inode_of(self, folder: bytes) -> bytes | None:
        """It tells a folder from another one under the same path. None where it cannot be seen."""
        found = await self.identities(folder, [b"."])
        return found[0].rpartition(b" ")[2] if found else None  # the device's number changes with each mount

    @abc.abstractmethod
    async def clock(self) -> Clock:
        """Reads the clock that gives files their times here."""

    @abc.abstractmethod
    async def resolve(self, path: bytes) -> bytes:
        """The absolute path, free of links, of something that exists. Takes `~` and relative paths."""

    @abc.abstractmethod
    async def free_space(self, path: bytes) -> int | None: ...

    @abc.abstractmethod
    async def make_link(self, path: bytes, target: bytes) -> None: ...

    @abc.abstractmethod
    async def make_hard_link(self, path: bytes, existing: bytes) -> None: ...

    @abc.abstractmethod
    async def identities(self, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
        """Equal for the names of one file. None where that cannot be seen; at a site it is the shell's view."""

    @abc.abstractmethod
    async def first_entries(self, path: bytes) -> list[Entry]:
        """Some hundreds, to show while a huge folder is being listed."""

    @abc.abstractmethod
    async def make_folder(self, path: bytes, mode: int = 0o777) -> None: ...

    @abc.abstractmethod
    async def remove(self, path: bytes) -> None: ...

    @abc.abstractmethod
    async def remove_folder(self, path: bytes) -> None:
        """Only an empty one."""

    @abc.abstractmethod
    async def rename(self, old: bytes, new: bytes) -> None:
        """Most sites refuse a name that is taken, but some replace the file. The gate makes up for that."""

    @abc.abstractmethod
    async def replace(self, old: bytes, new: bytes) -> None:
        """Only where `replaces_atomically`."""

    @abc.abstractmethod
    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
        """For files and folders."""

    @abc.abstractmethod
    async def set_link_time(self, path: bytes, mtime: int) -> None: ...

    @abc.abstractmethod
    async def open_writer(self, path: bytes, size: int, *, create: bool) -> Writer:
        """A created file must not exist yet, and only its owner can read it."""

    @abc.abstractmethod
    async def copy_start(self, old: bytes, new: bytes, size: int) -> bool:
        """Make a private file of the first bytes of another, without carrying them. False if that cannot be done."""

    @abc.abstractmethod
    async def flush(self, path: bytes) -> bool:
        """Force a file and its name onto the disk. False if there is no way to."""

    @abc.abstractmethod
    async def settle(self) -> None:
        """Wait until requests that were abandoned by a cancel can have no further effect."""
