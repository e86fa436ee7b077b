"""An SFTP server that shows one folder as the whole file system."""

import contextlib
import itertools
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from hpcferry.demo.disk import mode_of, open_file, set_mode
from hpcferry.ssh import sftp_packets
from hpcferry.ssh.sftp_packets import Attributes, Malformed, Packet, PacketType, Status, header, string, u32, u64

_Response = tuple[PacketType, bytes]

_LARGEST_READ = 255 << 10
_OK: _Response = PacketType.STATUS, u32(Status.OK) + string(b"") * 2


class SftpServer:
    """Serves one SFTP session, and answers its requests in the order in which they arrive."""

    def __init__(self, root: Path, home: bytes) -> None:
        self._root = root.resolve()
        self._home = home
        self._numbers = itertools.count()
        self._files: dict[bytes, int] = {}
        self._listings: dict[bytes, Iterator[Path]] = {}
        self._requests: dict[int, Callable[[Packet], _Response | None]] = {
            PacketType.OPEN: self._open,
            PacketType.CLOSE: self._close,
            PacketType.READ: self._read,
            PacketType.WRITE: self._write,
            PacketType.LSTAT: lambda request: (PacketType.ATTRS, _attributes(self._entry_path(request).lstat())),
            PacketType.STAT: lambda request: (PacketType.ATTRS, _attributes(self._resolved_path(request).stat())),
            PacketType.FSTAT: lambda request: (PacketType.ATTRS, _attributes(os.fstat(self._files[request.string()]))),
            PacketType.SETSTAT: self._set_attributes,
            PacketType.OPENDIR: self._open_folder,
            PacketType.READDIR: self._read_folder,
            PacketType.REMOVE: lambda request: self._entry_path(request).unlink(),
            PacketType.MKDIR: lambda request: self._entry_path(request).mkdir(
                (request.attributes().mode or 0o777) & 0o777
            ),
            PacketType.RMDIR: lambda request: self._entry_path(request).rmdir(),
            PacketType.REALPATH: self._real_path,
            PacketType.RENAME: self._rename,
            PacketType.READLINK: lambda request: _name_response(os.fsencode(os.readlink(self._entry_path(request)))),
            PacketType.SYMLINK: lambda request: os.symlink(os.fsdecode(request.string()), self._entry_path(request)),
            PacketType.EXTENDED: lambda request: self._extensions[request.string()](request),
        }
        self._extensions: dict[bytes, Callable[[Packet], _Response | None]] = {
            b"posix-rename@openssh.com": lambda request: os.replace(
                self._entry_path(request), self._entry_path(request)
            ),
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
            kind = PacketType.STATUS
            body = u32(_status_of(error)) + string(b"") * 2
        return header(kind, request.number, len(body)) + body

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def _local_path(self, request: Packet) -> Path:
        path = request.string()
        return self._root / os.fsdecode(path if path.startswith(b"/") else self._home + b"/" + path).lstrip("/")

    def _checked_inside_root(self, path: Path) -> Path:
        if not path.is_relative_to(self._root):
            raise PermissionError
        return path

    def _resolved_path(self, request: Packet) -> Path:
        """Reads the next path from the request, and returns the local path with all links followed."""
        return self._checked_inside_root(self._local_path(request).resolve())

    def _entry_path(self, request: Packet) -> Path:
        """Reads the next path from the request, and returns the local path. A link at its end is not followed."""
        path = self._local_path(request)
        return self._checked_inside_root(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)

    def _real_path(self, request: Packet) -> _Response:
        return _name_response(os.fsencode("/" + "/".join(self._resolved_path(request).relative_to(self._root).parts)))

    def _open(self, request: Packet) -> _Response:
        path = self._resolved_path(request)
        wanted = request.u32()
        mode = request.attributes().mode
        flags = os.O_RDWR if wanted & sftp_packets.OPEN_WRITE else os.O_RDONLY
        flags |= os.O_CREAT if wanted & sftp_packets.OPEN_CREATE else 0
        flags |= os.O_EXCL if wanted & sftp_packets.OPEN_EXCLUSIVE else 0
        handle = u64(next(self._numbers))
        self._files[handle] = open_file(path, flags, (mode or 0o666) & 0o777)
        return PacketType.HANDLE, string(handle)

    def _close(self, request: Packet) -> None:
        handle = request.string()
        if self._listings.pop(handle, None) is None:
            os.close(self._files.pop(handle))

    def _seek(self, request: Packet) -> int:
        descriptor = self._files[request.string()]
        os.lseek(descriptor, request.u64(), os.SEEK_SET)
        return descriptor

    def _read(self, request: Packet) -> _Response:
        descriptor = self._seek(request)
        data = os.read(descriptor, min(request.u32(), _LARGEST_READ))
        if not data:
            raise EOFError
        return PacketType.DATA, string(data)

    def _write(self, request: Packet) -> None:
        descriptor = self._seek(request)
        rest = request.view()
        while rest:
            rest = rest[os.write(descriptor, rest) :]

    def _flush(self, request: Packet) -> None:
        descriptor = self._files[request.string()]
        # On Windows, fsync fails on a file that is open only for reading. A move opens its copy that way to flush it.
        if sys.platform != "win32":
            os.fsync(descriptor)

    def _set_attributes(self, request: Packet) -> None:
        path = self._resolved_path(request)
        wanted = request.attributes()
        if wanted.mtime is not None:
            os.utime(path, (wanted.mtime, wanted.mtime))
        if wanted.mode is not None:
            set_mode(path, wanted.mode & ~stat.S_ISUID & 0o7777)

    def _rename(self, request: Packet) -> None:
        old = self._entry_path(request)
        new = self._entry_path(request)
        if os.path.lexists(new):
            raise FileExistsError
        old.rename(new)

    def _open_folder(self, request: Packet) -> _Response:
        handle = u64(next(self._numbers))
        self._listings[handle] = iter(list(self._resolved_path(request).iterdir()))
        return PacketType.HANDLE, string(handle)

    def _read_folder(self, request: Packet) -> _Response:
        rows = []
        for path in self._listings[request.string()]:
            with contextlib.suppress(FileNotFoundError):  # the file was deleted after the folder was opened
                rows.append(string(os.fsencode(path.name)) * 2 + _attributes(path.lstat()))
            if len(rows) == 100:
                break
        if not rows:
            raise EOFError
        return PacketType.NAME, u32(len(rows)) + b"".join(rows)

    def _free_space(self, request: Packet) -> _Response:
        total, _, free = (size // 4096 for size in shutil.disk_usage(self._resolved_path(request)))
        return PacketType.EXTENDED_REPLY, b"".join(map(u64, (4096, 4096, total, free, free, 0, 0, 0, 0, 0, 255)))


def _attributes(status: os.stat_result) -> bytes:
    return Attributes(status.st_size, mode_of(status), max(0, int(status.st_mtime))).encode()


def _name_response(name: bytes) -> _Response:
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
