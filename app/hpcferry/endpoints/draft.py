"""Writing under a private temporary name, so that a file under its final name is always complete."""

import contextlib
import random
from collections.abc import Collection, Iterable
from typing import Protocol

from hpcferry.core import paths
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.errors import FileError, NotFound
from hpcferry.core.tasks import all_of
from hpcferry.endpoints.base import Endpoint, Writer


class AsideLog(Protocol):
    """Keeps on disk which old files are out of their place."""

    async def note_aside(self, path: bytes, aside: bytes) -> None: ...

    def clear_aside(self, path: bytes) -> None: ...


def temporary_name(tag: str, ending: bytes = b"part") -> bytes:
    """`tag` is random and belongs to one job, so that the job can find what it left behind.

    The name does not contain the file's own, which may already be as long as a name can be.
    """
    return b".hpcferry-%s-%012x.%s" % (tag.encode(), random.getrandbits(48), ending)


def is_temporary(name: bytes, tag: str) -> bool:
    return name.startswith(b".hpcferry-%s-" % tag.encode()) and name.endswith(b".part")


def is_any_jobs(name: bytes) -> bool:
    """Whether some job, finished or not, keeps something under this name."""
    return name.startswith(b".hpcferry-") or (b".hpcferry-" in name and name.endswith(b".old"))


async def remove_leftovers(
    endpoint: Endpoint, folder: bytes, names: Iterable[bytes], tag: str, keep: Collection[bytes] = ()
) -> None:
    await all_of(
        discard(endpoint, paths.join(folder, name)) for name in names if is_temporary(name, tag) and name not in keep
    )


async def discard(endpoint: Endpoint, path: bytes) -> None:
    """Remove a temporary file of ours. If that fails, the error that led here matters more."""
    with contextlib.suppress(FileError):
        await endpoint.remove(path)


async def write_small(endpoint: Endpoint, path: bytes, content: bytes) -> None:
    """Create a marker or a trial file."""
    writer = await endpoint.open_writer(path, 0, create=True)
    try:
        if content:
            await writer.write(0, content)
        await writer.close()
    finally:
        writer.release()


async def recover_aside(endpoint: Endpoint, path: bytes, aside: bytes) -> None:
    """Finish or undo a replacement that stopped between its two renames."""
    with contextlib.suppress(NotFound):
        if await endpoint.find(path):
            await endpoint.remove(aside)
        else:
            await endpoint.rename(aside, path)


class Draft:
    """One file on its way: begin, write, then commit or abort."""

    def __init__(self, endpoint: Endpoint, target: bytes, tag: str, name: bytes | None = None) -> None:
        self._endpoint, self._target, self._tag = endpoint, target, tag
        self._may_exist = name is not None
        self.name = name or temporary_name(tag)
        self.path = paths.join(paths.parent(target), self.name)

    async def held(self) -> int | None:
        """The size of what an earlier try left, if there is anything."""
        found = await self._endpoint.find(self.path) if self._may_exist else None
        return found.size if found and found.kind is Kind.FILE else None

    async def begin(self, size: int, *, resume: bool) -> Writer:
        if resume:
            with contextlib.suppress(FileError):  # it may have been given the source's read-only mode already
                await self._endpoint.set_attributes(self.path, mode=0o600)
        elif self._may_exist:
            await self.abort()
        self._may_exist = True
        return await self._endpoint.open_writer(self.path, size, create=not resume)

    async def begin_from(self, old: bytes, size: int) -> bool:
        await self.abort()
        self._may_exist = True
        return await self._endpoint.copy_start(old, self.path, size)

    async def commit(self, replacing: Entry | None, log: AsideLog) -> None:
        """Give the draft its final name. Only the very file that the user decided on is replaced."""
        endpoint = self._endpoint
        present = await endpoint.find(self._target) if replacing else None
        if not (present and replacing):
            await endpoint.rename(self.path, self._target)
        elif not present.unchanged_since(replacing):
            raise FileError(self._target, "It changed while its replacement was on the way.", "Retry to decide anew.")
        elif endpoint.replaces_atomically:
            await endpoint.replace(self.path, self._target)
        else:
            await self._replace_in_two_steps(log)

    async def _replace_in_two_steps(self, log: AsideLog) -> None:
        aside = paths.join(paths.parent(self._target), temporary_name(self._tag, b"old"))
        await log.note_aside(self._target, aside)
        failure = None
        try:
            await self._endpoint.rename(self._target, aside)
            await self._endpoint.rename(self.path, self._target)
        except FileError as error:
            failure = error
        try:
            await recover_aside(self._endpoint, self._target, aside)
        except FileError as error:
            raise FileError(aside, "The old file is kept under this name.", "Retry to put it in order.") from error
        log.clear_aside(self._target)
        if failure:
            raise failure

    async def abort(self) -> None:
        if self._may_exist:
            await discard(self._endpoint, self.path)
