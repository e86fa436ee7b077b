"""The plain calls of a POSIX file system, and the safe renames that are built from them."""

import abc
import asyncio
import contextlib
import weakref
from collections.abc import Sequence
from typing import Protocol

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, is_disposable_name, temporary_name
from hpcferry.endpoints.upload import UploadRules
from hpcferry.model.errors import CannotReplace, ChangedMeanwhile, FileError, NameTaken, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import Segment

_names_in_use: weakref.WeakValueDictionary[tuple[object, str, str], asyncio.Lock] = weakref.WeakValueDictionary()


class Writer(Protocol):
    async def write(self, offset: int, data: bytes) -> None:
        """Writes `data` at `offset`. Many writes may run at once, in any order."""

    async def close(self) -> None:
        """Closes the file. Some file systems report a failed write only here."""

    def release(self) -> None:
        """Closes the file, without waiting for the result. It does nothing after `close`."""


class FileSystem(Endpoint):
    """A subclass provides the abstract calls, and thereby gets the abilities of a file system."""

    replaces_atomically: bool
    sees_same_files: bool

    def __init__(self) -> None:
        self.folders = self
        self.links = self
        self.hard_links = self
        self.attributes = self
        self.renaming = self
        self.hashing = self

    # The plain calls

    @abc.abstractmethod
    async def open_writer(self, path: bytes, size: int, *, create: bool) -> Writer:
        """Opens a file for writing. `size` is a hint.

        With `create`, the file must not exist yet, and only its owner can read the new file.
        """

    @abc.abstractmethod
    async def rename(self, old: bytes, new: bytes) -> None:
        """Renames `old` to `new`. If `new` exists, most servers refuse, but some replace that file."""

    @abc.abstractmethod
    async def replace(self, old: bytes, new: bytes) -> None: ...

    @abc.abstractmethod
    async def copy_start(self, old: bytes, new: bytes, size: int) -> bool:
        """Makes the site copy the first `size` bytes of `old` into a new private file. Returns False if it cannot."""

    @abc.abstractmethod
    async def make_folder(self, path: bytes, mode: int = 0o777) -> None: ...

    @abc.abstractmethod
    async def remove_folder(self, path: bytes) -> None: ...

    @abc.abstractmethod
    async def make_link(self, path: bytes, target: bytes) -> None: ...

    @abc.abstractmethod
    async def set_link_time(self, path: bytes, mtime: int) -> None: ...

    @abc.abstractmethod
    async def make_hard_link(self, path: bytes, existing: bytes) -> None: ...

    @abc.abstractmethod
    async def identities(self, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
        """Returns the identity of each name: a device number, a space, and an inode number."""

    @abc.abstractmethod
    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None: ...

    @abc.abstractmethod
    async def digests_at_site(self, path: bytes, segments: Sequence[Segment], size: int) -> list[bytes] | None: ...

    # Operations that are built from the plain calls

    async def write_small(self, path: bytes, content: bytes) -> None:
        writer = await self.open_writer(path, 0, create=True)
        try:
            if content:
                await writer.write(0, content)
            await writer.close()
        finally:
            writer.release()

    async def discard_upload(self, target: bytes, token: bytes) -> None:
        if is_disposable_name(token):  # an upload in place has the file's own path as its token
            await discard(self, paths.join(paths.parent(target), token))

    async def inode_of(self, folder: bytes) -> bytes | None:
        found = await self.identities(folder, [b"."])
        return found[0].rpartition(b" ")[2] if found else None  # the device's number changes with each mount

    async def rename_to_free_name(self, old: bytes, new: bytes, *, rename_refuses: bool = False) -> None:
        """Renames `old` to `new`. Raises `NameTaken` if `new` exists already.

        With `rename_refuses`, a trial has shown that the server itself refuses a name that is taken.

        On a disk without hard links, the check and the rename are two steps. So renames run one at a time if the disk
        may treat their new names as equal, such as `Run.log` and `run.log`.
        """
        key = asyncio.get_running_loop(), self.label, paths.folded(new)
        async with _names_in_use.setdefault(key, asyncio.Lock()):
            if not rename_refuses and await self.find(new):
                raise NameTaken(new)
            await self.rename(old, new)

    async def put_in_place(self, draft: bytes, target: bytes, replacing: Entry | None, rules: UploadRules) -> None:
        present = await self.find(target) if replacing else None
        if not (present and replacing):
            await self.rename_to_free_name(draft, target, rename_refuses=rules.manners.rename_refuses)
        elif not present.unchanged_since(replacing):
            raise ChangedMeanwhile(target)
        elif self.replaces_atomically:
            await self.replace(draft, target)
        else:
            await self._replace_in_two_steps(draft, target, rules)

    async def _replace_in_two_steps(self, draft: bytes, target: bytes, rules: UploadRules) -> None:
        """Renames the old file aside, gives the draft its name, and then removes the old file or puts it back."""
        if not rules.asides:
            raise CannotReplace(target)
        aside = paths.join(paths.parent(target), temporary_name(rules.tag, b"old"))
        await rules.asides.note_aside(target, aside)
        failure = None
        try:
            await self.rename(target, aside)
            await self.rename_to_free_name(draft, target, rename_refuses=rules.manners.rename_refuses)
        except FileError as error:
            failure = error
        try:
            await self.recover_aside(target, aside)
        except FileError as error:
            raise FileError(aside, "The old file is kept under this name.", "Retry the job to repair this.") from error
        rules.asides.clear_aside(target)
        if failure:
            raise failure

    async def recover_aside(self, path: bytes, aside: bytes) -> None:
        with contextlib.suppress(NotFound):
            if await self.find(path):
                await self.remove(aside)
            else:
                await self.rename(aside, path)
