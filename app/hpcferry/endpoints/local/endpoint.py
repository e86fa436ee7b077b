"""This computer as an endpoint. Every call to the disk runs on a thread."""

import asyncio
import contextlib
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from hpcferry.endpoints.base import Capacity, Reader, Traits
from hpcferry.endpoints.file_system.calls import Writer
from hpcferry.endpoints.file_system.endpoint import FileSystemEndpoint
from hpcferry.endpoints.local import disk, owners
from hpcferry.endpoints.local.batches import LocalBatches
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths, windows_names
from hpcferry.model.files.entries import Entry, Group
from hpcferry.model.files.locations import THIS_COMPUTER
from hpcferry.model.files.manners import Clock
from hpcferry.model.files.segments import BLOCK, Digests, Segment
from hpcferry.system.local_paths import expand_local, for_other_programs, on_disk
from hpcferry.system.tasks import in_batches

T = TypeVar("T")

_HASHES_AT_ONCE = 2  # more would make a spinning disk seek all the time


class LocalEndpoint(FileSystemEndpoint):
    label = THIS_COMPUTER
    traits = Traits(has_permission_bits=sys.platform != "win32")
    replaces_atomically = True
    sees_same_files = True

    def __init__(self) -> None:
        super().__init__()
        self.trash = self
        self.groups = None if sys.platform == "win32" else self
        self.batch_reading = self.batch_writing = LocalBatches(self, self.call)
        self._capacity = Capacity(disk.open_file_limit() // 4)
        self._threads = ThreadPoolExecutor(8, "disk")
        self._running: dict[Future[Any], float] = {}  # each call, with the time when it was submitted

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def start(self, call: Callable[[], T]) -> Future[T]:
        future = self._threads.submit(call)
        self._running[future] = time.monotonic()
        future.add_done_callback(self._running.pop)
        return future

    @property
    def silent_seconds(self) -> float:
        """How long the oldest call to a disk has been waiting for its answer."""
        now = time.monotonic()
        return now - min(self._running.copy().values(), default=now)

    async def call(self, path: bytes, call: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(self.start(call))
        except OSError as error:
            raise disk.file_error(path, error) from error

    async def capacity(self) -> Capacity:
        return self._capacity

    async def settle(self) -> None:
        for future in self._running.copy():
            while not future.done():  # noqa: ASYNC110 - with await, a cancel could stop another job's call
                await asyncio.sleep(0.01)

    def name_problem(self, name: bytes) -> str | None:
        return windows_names.problem_with(name) if sys.platform == "win32" else None

    def can_substitute(self, name: bytes) -> bool:
        return windows_names.can_substitute(name)

    async def clock(self) -> Clock:
        return Clock.showing(time.time())

    async def resolve(self, path: bytes) -> bytes:
        return await self.call(path, lambda: disk.real_path(expand_local(path)))

    async def stat(self, path: bytes) -> Entry:
        return await self.call(path, lambda: disk.examine(path))

    async def list_folder(self, path: bytes) -> list[Entry]:
        return await self.call(path, lambda: disk.scan(path, None))

    async def list_completely(self, path: bytes) -> list[Entry]:
        return await self.call(path, lambda: disk.scan_completely(path))

    async def first_entries(self, path: bytes) -> list[Entry]:
        return await self.call(path, lambda: disk.scan(path, 400))

    async def identities(self, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
        with contextlib.suppress(FileError):
            found = await self.call(folder, lambda: [os.lstat(on_disk(paths.join(folder, name))) for name in names])
            return [b"%d %d" % (status.st_dev, status.st_ino) for status in found]
        return None

    async def make_hard_link(self, path: bytes, existing: bytes) -> None:
        await self.call(path, lambda: os.link(on_disk(existing), on_disk(path)))

    async def free_space(self, path: bytes) -> int | None:
        with contextlib.suppress(FileError):
            return (await self.call(path, lambda: shutil.disk_usage(os.fsdecode(on_disk(path))))).free
        return None

    async def read_link(self, path: bytes) -> bytes:
        return await self.call(path, lambda: disk.read_link(path))

    async def make_link(self, path: bytes, target: bytes) -> None:
        await self.call(path, lambda: disk.make_link(path, target))

    async def make_folder(self, path: bytes, mode: int = 0o777) -> None:
        await self.call(path, lambda: os.mkdir(on_disk(path), mode))

    async def remove(self, path: bytes, version: bytes = b"") -> None:
        await self.call(path, lambda: disk.remove(path))

    async def remove_folder(self, path: bytes) -> None:
        await self.call(path, lambda: disk.remove_folder(path))

    async def move_to_trash(self, path: bytes) -> None:
        def send() -> None:
            from send2trash import send2trash

            send2trash(os.path.normpath(for_other_programs(path)))

        try:
            await self.call(path, send)
        except FileError as error:
            raise FileError(path, f"It cannot be moved to the trash. {error.reason}", "It was not deleted.") from error

    async def rename(self, old: bytes, new: bytes) -> None:
        await self.call(new, lambda: disk.rename_to_free_name(old, new))

    async def replace(self, old: bytes, new: bytes) -> None:
        await self.call(new, lambda: disk.replace(old, new))

    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
        await self.call(path, lambda: disk.set_attributes(path, mode, mtime))

    async def known_groups(self) -> list[Group]:
        return await self.call(b"", owners.own_groups)

    async def set_group(self, path: bytes, entry: Entry, group: Group) -> None:
        await self.call(path, lambda: owners.set_group(path, group))

    async def set_link_time(self, path: bytes, mtime: int) -> None:
        if os.utime not in os.supports_follow_symlinks:
            raise FileError(path, "This system cannot set the time of a link.")
        await self.call(path, lambda: os.utime(path, (mtime, mtime), follow_symlinks=False))

    async def open_reader(self, path: bytes, size: int, version: bytes = b"") -> Reader:
        return await _LocalFile(self, path).open(os.O_RDONLY)

    async def open_writer(self, path: bytes, size: int, *, create: bool) -> Writer:
        return await _LocalFile(self, path).open(os.O_WRONLY | (os.O_CREAT | os.O_EXCL if create else 0))

    async def copy_start(self, old: bytes, new: bytes, size: int) -> bool:
        def copy() -> None:
            disk.open_plain_file(new, "xb").close()
            shutil.copyfile(on_disk(old), on_disk(new))
            os.truncate(on_disk(new), size)

        with contextlib.suppress(FileError):
            await self.call(new, copy)
            return True
        return False

    async def flush(self, path: bytes) -> bool:
        return await self.call(path, lambda: all([disk.force_to_disk(path), disk.force_to_disk(paths.parent(path))]))

    async def digests_at_site(self, path: bytes, segments: Sequence[Segment], size: int) -> list[bytes] | None:
        digests: Digests = {}

        async def compute(segment: Segment) -> None:
            digests[segment] = await self.call(path, lambda: disk.digest_of(path, segment))

        await in_batches(compute, segments, _HASHES_AT_ONCE)
        return [digests[segment] for segment in segments]


class _LocalFile:
    """An open file on this computer.

    A call on a thread can go on after its caller was cancelled. The lock keeps such a call from using a descriptor that
    has been closed and reused for another file.
    """

    def __init__(self, endpoint: LocalEndpoint, path: bytes) -> None:
        self._endpoint = endpoint
        self._path = path
        self._lock = threading.Lock()
        self._descriptor = -1
        self._released = False

    async def open(self, flags: int) -> "_LocalFile":
        def start() -> None:
            if not self._released:
                self._descriptor = os.open(on_disk(self._path), flags | disk.OPEN_FLAGS, 0o600)

        try:
            await self._locked(start)
        except BaseException:
            self.release()
            raise
        return self

    async def _locked(self, call: Callable[[], T]) -> T:
        def run() -> T:
            with self._lock:
                return call()

        return await self._endpoint.call(self._path, run)

    def _read(self, offset: int, size: int) -> bytes:
        os.lseek(self._descriptor, offset, os.SEEK_SET)
        data = b""
        while len(data) < size and (more := os.read(self._descriptor, size - len(data))):
            data += more
        return data

    async def read(self, offset: int, size: int) -> bytes:
        return await self._locked(lambda: self._read(offset, size))

    async def write(self, offset: int, data: bytes) -> None:
        def put() -> None:
            os.lseek(self._descriptor, offset, os.SEEK_SET)
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
            if sys.platform == "linux" and len(data) >= BLOCK:
                with contextlib.suppress(OSError):  # this starts the disk's work, which `close` would have to wait for
                    os.posix_fadvise(self._descriptor, offset, len(data), os.POSIX_FADV_DONTNEED)

        await self._locked(put)

    async def close(self) -> None:
        def finish() -> None:
            # Without this, a laptop that loses power can come back with the name but not the bytes.
            os.fsync(self._descriptor)
            self._close()

        await self._locked(finish)

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        self._released = True
        if descriptor >= 0:
            os.close(descriptor)

    def release(self) -> None:
        def finish() -> None:
            with self._lock, contextlib.suppress(OSError):
                self._close()

        if not self._released:
            self._released = True
            self._endpoint.start(finish)
