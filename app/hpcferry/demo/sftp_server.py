"""An SFTP server that shows one folder as the whole file system."""

import contextlib
import itertools
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from hpcferry.ssh import sftp_packets
from hpcferry.ssh.sftp_packets import Attributes, Malformed, Packet, PacketType, Status, header, string, u32, u64

Reply = tuple[PacketType, bytes]

_LARGEST_READ = 255 << 10
_OK: Reply = PacketType.STATUS, u32(Status.OK) + string(b"") * 2


class SftpServer:
    """One session. Requests are answered in order."""

    def __init__(self, root: Path, home: bytes) -> None:
        self._root, self._home = root.resolve(), home
        self._numbers = itertools.count()
        self._files: dict[bytes, int] = {}
        self._listings: dict[bytes, Iterator[Path]] = {}
        self._requests: dict[int, Callable[[Packet], Reply | None]] = {
            PacketType.OPEN: self._open,
            PacketType.CLOSE: self._close,
            PacketType.READ: self._read,
            PacketType.WRITE: self._write,
            PacketType.LSTAT: lambda request: (PacketType.ATTRS, _attributes(self._place(request).lstat())),
            PacketType.STAT: lambda request: (PacketType.ATTRS, _attributes(self._target(request).stat())),
            PacketType.FSTAT: lambda request: (PacketType.ATTRS, _attributes(os.fstat(self._files[request.string()]))),
            PacketType.SETSTAT: self._set_attributes,
            PacketType.OPENDIR: self._open_folder,
            PacketType.READDIR: self._read_folder,
            PacketType.REMOVE: lambda request: self._place(request).unlink(),
            PacketType.MKDIR: lambda request: self._place(request).mkdir((request.attributes().mode or 0o777) & 0o777),
            PacketType.RMDIR: lambda request: self._place(request).rmdir(),
            PacketType.REALPATH: self._real_path,
            PacketType.RENAME: self._rename,
            PacketType.READLINK: lambda request: _one_name(os.fsencode(os.readlink(self._place(request)))),
            PacketType.SYMLINK: lambda request: os.symlink(os.fsdecode(request.string()), self._place(request)),
            PacketType.EXTENDED: lambda request: self._extensions[request.string()](request),
        }
        self._extensions: dict[bytes, Callable[[Packet], Reply | None]] = {
            b"posix-rename@openssh.com": lambda request: os.replace(self._place(request), self._place(request)),
            b"fsync@openssh.com": self._flush,
            b"statvfs@openssh.com": self._free_space,
            b"limits@openssh.com": lambda _: (
                PacketType.EXTENDED_REPLY,
                u64(256 << 10) + u64(_LARGEST_READ) * 2 + u64(48),
            ),
        }

    def answer(self, request: Packet) -> bytes:
        if request.kind == PacketType.INIT:
            body = b"".join(string(name) + string(b"2" if b"vfs" in name else b"1") for name in self._extensions)
            return header(PacketType.VERSION, 3, len(body)) + body
        try:
            kind, body = self._requests[request.kind](request) or _OK
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, OverflowError, Malformed) as error:
            kind, body = PacketType.STATUS, u32(_status_of(error)) + string(b"") * 2
        return header(kind, request.number, len(body)) + body

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def _named(self, request: Packet) -> Path:
        path = request.string()
        return self._root / os.fsdecode(path if path.startswith(b"/") else self._home + b"/" + path).lstrip("/")

    def _inside(self, path: Path) -> Path:
        if not path.is_relative_to(self._root):
            raise PermissionError
        return path

    def _target(self, request: Packet) -> Path:
        """What the request's next path leads to."""
        return self._inside(self._named(request).resolve())

    def _place(self, request: Packet) -> Path:
        """The same, except that a link at its end is not followed."""
        path = self._named(request)
        return self._inside(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)

    def _real_path(self, request: Packet) -> Reply:
        return _one_name(os.fsencode("/" + "/".join(self._target(request).relative_to(self._root).parts)))

    def _open(self, request: Packet) -> Reply:
        path, wanted, mode = self._target(request), request.u32(), request.attributes().mode
        flags = getattr(os, "O_BINARY", 0) | (os.O_RDWR if wanted & sftp_packets.OPEN_WRITE else os.O_RDONLY)
        flags |= os.O_CREAT if wanted & sftp_packets.OPEN_CREATE else 0
        flags |= os.O_EXCL if wanted & sftp_packets.OPEN_EXCLUSIVE else 0
        handle = u64(next(self._numbers))
        self._files[handle] = os.open(path, flags, (mode or 0o666) & 0o777)
        return PacketType.HANDLE, string(handle)

    def _close(self, request: Packet) -> None:
        if self._listings.pop(handle := request.string(), None) is None:
            os.close(self._files.pop(handle))

    def _seek(self, request: Packet) -> int:
        descriptor = self._files[request.string()]
        os.lseek(descriptor, request.u64(), os.SEEK_SET)
        return descriptor

    def _read(self, request: Packet) -> Reply:
        if not (data := os.read(self._seek(request), min(request.u32(), _LARGEST_READ))):
            raise EOFError
        return PacketType.DATA, string(data)

    def _write(self, request: Packet) -> None:
        descriptor, rest = self._seek(request), request.view()
        while rest:
            rest = rest[os.write(descriptor, rest) :]

    def _flush(self, request: Packet) -> None:
        descriptor = self._files[request.string()]
        if sys.platform != "win32":  # there it fails on a file that is open for reading, as a move's copy is
            os.fsync(descriptor)

    def _set_attributes(self, request: Packet) -> None:
        path, wanted = self._target(request), request.attributes()
        if wanted.mtime is not None:
            os.utime(path, (wanted.mtime, wanted.mtime))
        if wanted.mode is not None:
            path.chmod(wanted.mode & ~stat.S_ISUID & 0o7777)

    def _rename(self, request: Packet) -> None:
        old, new = self._place(request), self._place(request)
        if os.path.lexists(new):
            raise FileExistsError
        old.rename(new)

    def _open_folder(self, request: Packet) -> Reply:
        handle = u64(next(self._numbers))
        self._listings[handle] = iter(list(self._target(request).iterdir()))
        return PacketType.HANDLE, string(handle)

    def _read_folder(self, request: Packet) -> Reply:
        rows = []
        for path in self._listings[request.string()]:
            with contextlib.suppress(FileNotFoundError):  # gone since
                rows.append(string(os.fsencode(path.name)) * 2 + _attributes(path.lstat()))
            if len(rows) == 100:
                break
        if not rows:
            raise EOFError
        return PacketType.NAME, u32(len(rows)) + b"".join(rows)

    def _free_space(self, request: Packet) -> Reply:
        total, _, free = (size // 4096 for size in shutil.disk_usage(self._target(request)))
        return PacketType.EXTENDED_REPLY, b"".join(map(u64, (4096, 4096, total, free, free, 0, 0, 0, 0, 0, 255)))


def _attributes(status: os.stat_result) -> bytes:
    return Attributes(status.st_size, status.st_mode, max(0, int(status.st_mtime))).encode()


def _one_name(name: bytes) -> Reply:
    return PacketType.NAME, u32(1) + string(name) * 2 + Attributes().encode()


def _status_of(error: Exception) -> Status:
    for kinds, status in (
        (EOFError, Status.EOF),
        ((FileNotFoundError, NotADirectoryError), Status.NO_SUCH_FILE),
        (PermissionError, Status.PERMISSION_DENIED),
        (KeyError, Status.UNSUPPORTED),
        ((Malformed, ValueError), Status.BAD_MESSAGE),
    ):
        if isinstance(error, kinds):
            return status
    return Status.FAILURE
