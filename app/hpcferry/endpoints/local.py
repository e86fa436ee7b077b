"""This computer as an endpoint. Every call to the disk runs on a thread."""

import asyncio
import contextlib
import errno
import hashlib
import itertools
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
from hpcferry.model.errors import Denied, FileError, NameTaken, NotFound, WriteFailed
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.locations import THIS_COMPUTER
from hpcferry.model.files.manners import Clock
from hpcferry.model.files.segments import BLOCK, Digests, Segment
from hpcferry.model.text import shown
from hpcferry.system.tasks import in_batches

T = TypeVar("T")

# O_NONBLOCK: a file that was swapped for a FIFO after the scan must not hang the open.
_OPEN_FLAGS = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_NO_ROOM = (errno.ENOSPC, getattr(errno, "EDQUOT", errno.ENOSPC))
_HASHES_AT_ONCE = 2  # more would make a spinning disk seek all the time


class LocalEndpoint(FileSystemEndpoint):
    label = THIS_COMPUTER
    traits = Traits(has_permission_bits=sys.platform != "win32")
    replaces_atomically = True
    sees_same_files = True

    def __init__(self) -> None:
        super().__init__()
        self.trash = self
        self._capacity = Capacity(_open_file_limit() // 4)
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
            raise _file_error(path, error) from error

    async def capacity(self) -> Capacity:
        return self._capacity

    async def settle(self) -> None:
        for future in self._running.copy():
            while not future.done():  # noqa: ASYNC110 - with await, a cancel could stop another job's call
                await asyncio.sleep(0.01)

    def name_problem(self, name: bytes) -> str | None:
        return paths.windows_name_problem(name) if sys.platform == "win32" else None

    async def clock(self) -> Clock:
        return Clock.showing(time.time())

    async def resolve(self, path: bytes) -> bytes:
        real = await self.call(path, lambda: os.path.realpath(os.path.expanduser(path), strict=True))
        return real.replace(os.sep.encode(), b"/")

    async def stat(self, path: bytes) -> Entry:
        return _entry(paths.basename(path), await self.call(path, lambda: os.lstat(path)))

    async def list_folder(self, path: bytes) -> list[Entry]:
        return await self.call(path, lambda: _scan(path, None))

    async def list_completely(self, path: bytes) -> list[Entry]:
        return await self.call(path, lambda: _scan_completely(path))

    async def first_entries(self, path: bytes) -> list[Entry]:
        return await self.call(path, lambda: _scan(path, 400))

    async def identities(self, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
        with contextlib.suppress(FileError):
            found = await self.call(folder, lambda: [os.lstat(paths.join(folder, name)) for name in names])
            return [b"%d %d" % (status.st_dev, status.st_ino) for status in found]
        return None

    async def make_hard_link(self, path: bytes, existing: bytes) -> None:
        await self.call(path, lambda: os.link(existing, path))

    async def free_space(self, path: bytes) -> int | None:
        with contextlib.suppress(FileError):
            return (await self.call(path, lambda: shutil.disk_usage(os.fsdecode(path)))).free
        return None

    async def read_link(self, path: bytes) -> bytes:
        return await self.call(path, lambda: os.readlink(path))

    async def make_link(self, path: bytes, target: bytes) -> None:
        await self.call(path, lambda: os.symlink(target, path))

    async def make_folder(self, path: bytes, mode: int = 0o777) -> None:
        await self.call(path, lambda: os.mkdir(path, mode))

    async def remove(self, path: bytes, version: bytes = b"") -> None:
        await self.call(path, lambda: _remove(path))

    async def remove_folder(self, path: bytes) -> None:
        await self.call(path, lambda: os.rmdir(path))

    async def move_to_trash(self, path: bytes) -> None:
        def send() -> None:
            from send2trash import send2trash

            send2trash(os.fsdecode(os.path.normpath(path)))

        try:
            await self.call(path, send)
        except FileError as error:
            raise FileError(path, f"It cannot be moved to the trash. {error.reason}", "It was not deleted.") from error

    async def rename(self, old: bytes, new: bytes) -> None:
        await self.call(new, lambda: _rename_to_free_name(old, new))

    async def replace(self, old: bytes, new: bytes) -> None:
        await self.call(new, lambda: os.replace(old, new))

    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
        def apply() -> None:
            if mtime is not None:
                os.utime(path, (mtime, mtime))
            if mode is not None:
                os.chmod(path, mode)

        await self.call(path, apply)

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
            os.close(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _OPEN_FLAGS, 0o600))
            shutil.copyfile(old, new)
            os.truncate(new, size)

        with contextlib.suppress(FileError):
            await self.call(new, copy)
            return True
        return False

    async def flush(self, path: bytes) -> bool:
        # Windows can flush only a file that is open for writing. Our files were flushed before they were closed.
        if sys.platform == "win32":
            return True
        return await self.call(path, lambda: all([_force_to_disk(path), _force_to_disk(paths.parent(path))]))

    async def digests_at_site(self, path: bytes, segments: Sequence[Segment], size: int) -> list[bytes] | None:
        digests: Digests = {}

        async def compute(segment: Segment) -> None:
            digests[segment] = await self.call(path, lambda: _digest(path, segment))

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
                self._descriptor = os.open(self._path, flags | _OPEN_FLAGS, 0o600)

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


def _digest(path: bytes, segment: Segment) -> bytes:
    hasher = hashlib.sha256()
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _OPEN_FLAGS)) as file:
        file.seek(segment.start)
        for offset in range(segment.start, segment.end, BLOCK):
            hasher.update(file.read(min(BLOCK, segment.end - offset)))
    return hasher.digest()


def _force_to_disk(path: bytes) -> bool:
    """Flushes a file or folder to the disk. Returns False if the data has only reached the drive's own cache.

    On macOS, a plain `fsync` goes no further than that cache.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":
            import fcntl

            try:
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            except OSError as error:
                # These errors mean that the disk has no full flush. A network disk is an example.
                if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                    raise
                return False
    finally:
        os.close(descriptor)
    return True


def _scan(path: bytes, limit: int | None) -> list[Entry]:
    entries = []
    with os.scandir(path) as found:
        for item in itertools.islice(found, limit):
            with contextlib.suppress(FileNotFoundError):  # it was deleted after it was listed
                entries.append(_entry(item.name, os.lstat(item.path)))
    return entries


def _scan_completely(path: bytes) -> list[Entry]:
    entries: list[Entry] = []
    errors: dict[bytes, OSError] = {}
    for name in os.listdir(path):
        try:
            entries.append(_entry(name, os.lstat(paths.join(path, name))))
        except PermissionError:
            raise  # the folder may be read, but not entered
        except OSError as error:
            errors[name] = error
    # A file that was just deleted is gone from a second listing. A file whose data is lost is still listed.
    still_listed = errors.keys() & os.listdir(path) if errors else ()
    for name in still_listed:
        reason = f"Its folder holds it, but it cannot be examined: {errors[name].strerror}. Check this disk."
        entries.append(Unreadable.named(name, reason))
    return entries


def _entry(name: bytes, status: os.stat_result) -> Entry:
    seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
    kind = Kind.of(status.st_mode)
    mode = status.st_mode & 0o7777
    if sys.platform == "win32":
        if status.st_reparse_tag == 0xA0000003:  # a junction is a link to a folder
            kind = Kind.LINK
        mode &= 0o755  # Windows reports every file as writable by everyone
    return Entry(name, kind, status.st_size, seconds, mode, nanoseconds, links=status.st_nlink)


def _remove(path: bytes) -> None:
    try:
        os.unlink(path)
    except PermissionError:
        if sys.platform != "win32":
            raise
        os.chmod(path, 0o600)  # Windows refuses to delete a read-only file
        os.unlink(path)


def _rename_to_free_name(old: bytes, new: bytes) -> None:
    if sys.platform != "win32":  # on Windows, a rename never overwrites
        try:
            os.link(old, new, follow_symlinks=False)
        except (OSError, NotImplementedError):
            # The link fails if `old` is a folder, if the disk has no hard links, or if the new name exists.
            if os.path.lexists(new):
                raise FileExistsError from None
        else:
            try:
                os.unlink(old)
            except OSError:
                os.unlink(new)
                raise
            return
    os.rename(old, new)


def _file_error(path: bytes, error: OSError) -> FileError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return NotFound(path)
    if isinstance(error, PermissionError):
        return Denied(path)
    if isinstance(error, FileExistsError):
        return NameTaken(path)
    reason = f"{shown(error.strerror or str(error))}."
    if error.errno in _NO_ROOM:
        return WriteFailed(path, reason, "Make room on this disk.")
    if error.errno in (errno.EINVAL, errno.EILSEQ, errno.ENAMETOOLONG):
        return FileError(path, f"This disk cannot hold that name. {reason}", "Rename it, or use another disk.")
    return FileError(path, reason)


def _open_file_limit() -> int:
    if sys.platform == "win32":
        return 2048
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 4096:  # the default on macOS is 256
        soft = 4096 if hard < 0 else min(hard, 4096)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return soft if soft > 0 else 4096
