"""What only some endpoints can do. Each protocol here is the type of one attribute of `Endpoint`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from hpcferry.endpoints.upload import Upload, UploadRules
from hpcferry.model.files.entries import Entry, Group
from hpcferry.model.files.segments import Segment
from hpcferry.model.sites.speed import SpeedResults
from hpcferry.ssh.connection import Connection
from hpcferry.ssh.shell import Shell

BatchFile = tuple[bytes, Entry]  # a path, and the source file as it was listed


class Folders(Protocol):
    """The site has real folders, which exist even when they are empty."""

    async def make_folder(self, path: bytes, mode: int = 0o777) -> None: ...

    async def remove_folder(self, path: bytes) -> None:
        """Removes a folder. Fails if the folder is not empty."""


class SymbolicLinks(Protocol):
    async def make_link(self, path: bytes, target: bytes) -> None: ...

    async def set_link_time(self, path: bytes, mtime: int) -> None: ...


class HardLinks(Protocol):
    async def identities(self, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
        """Returns an id for each name, or None if the site cannot provide ids.

        Hard links to one file have equal ids.
        """

    async def make_hard_link(self, path: bytes, existing: bytes) -> None: ...


class TimesAndModes(Protocol):
    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
        """Sets the mode or the time of an existing file or folder."""


class Groups(Protocol):
    async def known_groups(self) -> list[Group]:
        """Returns the user's groups. Where the site does not tell them, returns the groups that listings have shown."""

    async def set_group(self, path: bytes, entry: Entry, group: Group) -> None:
        """Gives a file or folder, which was listed as `entry`, to another group. Never call it for a link."""


class Renaming(Protocol):
    replaces_atomically: bool

    async def rename_to_free_name(self, old: bytes, new: bytes) -> None:
        """Renames `old` to `new`. Raises `NameTaken` if `new` exists already."""

    async def replace(self, old: bytes, new: bytes) -> None:
        """Renames `old` to `new`, and replaces any file there. It works only where `replaces_atomically` is true."""

    async def put_in_place(self, draft: bytes, target: bytes, replacing: Entry | None, rules: UploadRules) -> None:
        """Renames a draft to its target. It replaces nothing but `replacing`, and only if that is unchanged."""

    async def recover_aside(self, path: bytes, aside: bytes) -> None:
        """Finishes or undoes a replacement that stopped after the old file at `path` was renamed to `aside`."""


class Hashing(Protocol):
    """The site computes checksums, so that the data need not be read back."""

    # False where a shell does the hashing. In a chroot, SFTP may show other files under the same paths.
    sees_same_files: bool

    async def digests_at_site(self, path: bytes, segments: Sequence[Segment], size: int) -> list[bytes] | None:
        """Returns the SHA-256 of each segment of a file of `size` bytes, or None if that cannot be done now."""


class ServerCopy(Protocol):
    """The site copies between its own files."""

    async def can_copy(self) -> bool: ...

    async def copy_parts(
        self, source: bytes, parts: Sequence[Segment], upload: Upload, *, trust_shell: bool
    ) -> list[bytes]:
        """Copies parts of a file into an upload, and returns the token of each part."""


class BatchReading(Protocol):
    """Many small files are read in one request."""

    async def can_batch(self) -> bool: ...

    async def read_batch(self, files: Sequence[BatchFile]) -> list[memoryview] | None:
        """Returns the contents of the files, or None unless all of them are still as they were listed."""


class BatchWriting(Protocol):
    """Many small files are written in one request."""

    async def can_batch(self) -> bool: ...

    def fits_into_batch(self, folder: bytes, entry: Entry) -> bool:
        """Whether a batch can write this file into this folder."""

    async def write_batch(
        self,
        files: Sequence[BatchFile],
        contents: Sequence[memoryview],
        tag: str,
        may_commit: Callable[[], Awaitable[bool]],
        *,
        checksums: bool,
    ) -> list[bool]:
        """Writes and checks new files, and returns for each whether it has arrived. Failed files leave nothing.

        `may_commit` is asked just before the files get their names. No existing file is replaced.
        """


class Trash(Protocol):
    async def move_to_trash(self, path: bytes) -> None: ...


class SshAccess(Protocol):
    """The SSH login behind an endpoint."""

    address: str  # user@host:port
    connection: Connection
    shell_connection: Connection  # the same as `connection`, unless the site has a shell host
    shell_is_elsewhere: bool

    @property
    def is_openssh(self) -> bool: ...

    @property
    def shell_costs_nothing(self) -> bool:
        """A server that is not OpenSSH may hang up when it is asked for a shell, and a shell host may cost a code."""

    async def shell(self) -> Shell | None:
        """Returns the site's shell, or None if it offers none."""

    def close(self) -> None: ...


class SpeedTest(Protocol):
    async def measure(self, folder: bytes, speeds: SpeedResults, changed: Callable[[], None], *, short: bool) -> None:
        """Runs the test, and adds the results to `speeds`. A `short` test measures only what a transfer does."""
