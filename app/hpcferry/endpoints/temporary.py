"""Our temporary files. Data is written under a private name, so that a file under its final name is complete."""

import asyncio
import contextlib
import random
from collections.abc import Collection, Iterable

from hpcferry.endpoints.base import Endpoint, Writer
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.system.tasks import all_of

_PREFIX = b".hpcferry-"
_HOLD_NO_ORIGINAL = (b".part", b".probe")  # unlike ".old", which is a user's file that is being replaced


def temporary_name(tag: str, ending: bytes = b"part") -> bytes:
    """`tag` is random and belongs to one job, so that the job can find what it left behind.

    The name does not contain the file's own, which may already be as long as a name can be.
    """
    return b"%s%s-%012x.%s" % (_PREFIX, tag.encode(), random.getrandbits(48), ending)


def is_temporary_of_job(name: bytes, tag: str) -> bool:
    """Whether it is a draft, a marker or a trial file of the job with this tag."""
    return name.startswith(b"%s%s-" % (_PREFIX, tag.encode())) and name.endswith(_HOLD_NO_ORIGINAL)


def is_disposable_name(name: bytes) -> bool:
    return name.startswith(_PREFIX) and name.endswith(_HOLD_NO_ORIGINAL)


def is_marker(entry: Entry) -> bool:
    """Whether it is a temporary file of some job, and holds no data of a user's."""
    return is_disposable_name(entry.name) and (not entry.size or entry.name.endswith(b".probe"))


def is_temporary_name(name: bytes) -> bool:
    """Whether some job, finished or not, keeps something under this name."""
    return name.startswith(_PREFIX) or (_PREFIX in name and name.endswith(b".old"))


async def remove_leftovers(
    endpoint: Endpoint, folder: bytes, names: Iterable[bytes], tag: str, keep: Collection[bytes] = ()
) -> None:
    await all_of(
        discard(endpoint, paths.join(folder, name))
        for name in names
        if is_temporary_of_job(name, tag) and name not in keep
    )


async def discard(endpoint: Endpoint, path: bytes) -> None:
    """Removes a temporary file of ours. If that fails, the error that led here matters more."""
    with contextlib.suppress(FileError):
        await remove_temporary(endpoint, path)


async def remove_temporary(endpoint: Endpoint, path: bytes) -> None:
    """Everything else is a user's data, and goes through the gate."""
    if b"/" + _PREFIX not in path:
        raise ValueError(f"{path!r} is no temporary file")
    await endpoint.remove(path)


async def write_small(endpoint: Endpoint, path: bytes, content: bytes) -> None:
    """Creates a marker or a trial file."""
    writer = await endpoint.open_writer(path, 0, create=True)
    try:
        if content:
            await writer.write(0, content)
        await writer.close()
    finally:
        writer.release()


class Draft:
    """One file on its way, until the gate gives it its name. With `in_order`, it is written from start to end."""

    def __init__(
        self, endpoint: Endpoint, target: bytes, tag: str, name: bytes | None = None, *, in_order: bool = False
    ) -> None:
        self._endpoint, self._in_order = endpoint, in_order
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
            return await self._endpoint.open_writer(self.path, size, create=False)
        await self.abort()
        if self._in_order:
            return _InOrderWriter(await self._create(0))  # with no size to go by, it is opened only once
        return await self._create(size)

    async def _create(self, size: int) -> Writer:
        self._may_exist = True
        return await self._endpoint.open_writer(self.path, size, create=True)

    async def begin_from(self, old: bytes, size: int) -> bool:
        await self.abort()
        self._may_exist = True
        return await self._endpoint.copy_start(old, self.path, size)

    async def abort(self) -> None:
        if self._may_exist:
            await discard(self._endpoint, self.path)


class _InOrderWriter:
    """Holds each write back until the one before it has been sent. It does not wait for the answer."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._next = writer, 0
        self._turns: dict[int, asyncio.Event] = {}  # by offset

    async def write(self, offset: int, data: bytes) -> None:
        if offset != self._next:
            await self._turns.setdefault(offset, asyncio.Event()).wait()
        self._next = offset + len(data)
        if following := self._turns.pop(self._next, None):
            following.set()
        await self._writer.write(offset, data)

    async def close(self) -> None:
        await self._writer.close()

    def release(self) -> None:
        self._writer.release()
