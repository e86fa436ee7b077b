"""Reads and writes many small files on this computer, so that a site can send or take them as one archive."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeVar

from hpcferry.endpoints.abilities import BatchFile
from hpcferry.endpoints.file_system.calls import FileSystem
from hpcferry.endpoints.local.disk import entry_of, examine, open_plain_file, set_attributes
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.system.tasks import all_of, in_batches

T = TypeVar("T")

# Each file is flushed, which is slow. These limits leave threads free for other work, such as listing a folder.
_FILES_IN_ONE_CALL = 16
_CALLS_AT_ONCE = 6


class DiskThreads(Protocol):
    async def __call__(self, path: bytes, call: Callable[[], T]) -> T: ...


class LocalBatches:
    def __init__(self, files: FileSystem, call: DiskThreads) -> None:
        self._files = files
        self._call = call
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def can_batch(self) -> bool:
        return True

    async def read_batch(self, files: Sequence[BatchFile]) -> list[memoryview] | None:
        with contextlib.suppress(FileError):
            return await self._call(files[0][0], lambda: _read_if_unchanged(files))
        return None

    def fits_into_batch(self, folder: bytes, entry: Entry) -> bool:
        return True

    async def write_batch(
        self,
        files: Sequence[BatchFile],
        contents: Sequence[memoryview],
        tag: str,
        may_commit: Callable[[], Awaitable[bool]],
        *,
        checksums: bool,
    ) -> list[bool]:
        drafts = [paths.join(paths.parent(path), temporary_name(tag)) for path, _ in files]
        work = list(zip(drafts, (entry for _, entry in files), contents, strict=True))
        compares_modes = self._files.traits.has_permission_bits

        async def write(some: list[tuple[bytes, Entry, memoryview]]) -> bool:
            async with self._slots:
                with contextlib.suppress(FileError):
                    return await self._call(
                        some[0][0],
                        lambda: all(
                            _write(*file, reads_back=checksums, compares_modes=compares_modes) for file in some
                        ),
                    )
            return False

        starts = range(0, len(work), _FILES_IN_ONE_CALL)
        if all(await all_of(write(work[at : at + _FILES_IN_ONE_CALL]) for at in starts)) and await may_commit():
            return await all_of(self._name(draft, path) for draft, (path, _) in zip(drafts, files, strict=True))
        await in_batches(lambda draft: discard(self._files, draft), drafts)
        return [False] * len(files)

    async def _name(self, draft: bytes, path: bytes) -> bool:
        try:
            await self._files.rename_to_free_name(draft, path, rename_refuses=True)  # this computer's rename does
        except FileError:
            await discard(self._files, draft)
            return False
        return True


def _read_if_unchanged(files: Sequence[BatchFile]) -> list[memoryview] | None:
    contents = []
    for path, listed in files:
        with open_plain_file(path, "rb") as file:
            data = file.read(listed.size + 1) or b""
            if len(data) != listed.size or not entry_of(listed.name, os.fstat(file.fileno())).unchanged_since(listed):
                return None
        contents.append(memoryview(data))
    return contents


def _write(path: bytes, entry: Entry, data: memoryview, *, reads_back: bool, compares_modes: bool) -> bool:
    """Writes a new file and flushes it. Returns whether the file is then as it should be."""
    with open_plain_file(path, "xb+") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        file.seek(0)
        if reads_back and file.read() != data:
            return False
    set_attributes(path, entry.mode & 0o777, entry.mtime)
    copy = examine(path)
    return copy.matches(entry) and (not compares_modes or copy.mode == entry.mode & 0o777)
