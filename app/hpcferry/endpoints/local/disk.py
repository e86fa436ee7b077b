"""The calls to this computer's disks. They block, so the endpoint runs them on threads."""

import contextlib
import errno
import hashlib
import itertools
import os
import sys
from typing import IO

from hpcferry.endpoints.local.owners import owners_of
from hpcferry.model.errors import Denied, FileError, NameTaken, NotFound, WriteFailed
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.model.text import shown

# O_NONBLOCK: a file that was swapped for a FIFO after the scan must not hang the open.
OPEN_FLAGS = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_NO_ROOM = (errno.ENOSPC, getattr(errno, "EDQUOT", errno.ENOSPC))


def open_plain_file(path: bytes, mode: str) -> IO[bytes]:
    """Opens a file without following a link. Only its owner can read a new file."""
    return open(path, mode, opener=lambda name, flags: os.open(name, flags | OPEN_FLAGS, 0o600))


def digest_of(path: bytes, segment: Segment) -> bytes:
    hasher = hashlib.sha256()
    with open_plain_file(path, "rb") as file:
        file.seek(segment.start)
        for offset in range(segment.start, segment.end, BLOCK):
            hasher.update(file.read(min(BLOCK, segment.end - offset)))
    return hasher.digest()


def force_to_disk(path: bytes) -> bool:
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


def scan(path: bytes, limit: int | None) -> list[Entry]:
    entries = []
    with os.scandir(path) as found:
        for item in itertools.islice(found, limit):
            with contextlib.suppress(FileNotFoundError):  # it was deleted after it was listed
                entries.append(entry_of(item.name, os.lstat(item.path)))
    return entries


def scan_completely(path: bytes) -> list[Entry]:
    entries: list[Entry] = []
    errors: dict[bytes, OSError] = {}
    for name in os.listdir(path):
        try:
            entries.append(entry_of(name, os.lstat(paths.join(path, name))))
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


def entry_of(name: bytes, status: os.stat_result) -> Entry:
    seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
    kind = Kind.of(status.st_mode)
    mode = status.st_mode & 0o7777
    if sys.platform == "win32":
        if status.st_reparse_tag == 0xA0000003:  # a junction is a link to a folder
            kind = Kind.LINK
        mode &= 0o755  # Windows reports every file as writable by everyone
    owners = owners_of(status.st_uid, status.st_gid)
    return Entry(name, kind, status.st_size, seconds, mode, nanoseconds, links=status.st_nlink, owners=owners)


def remove(path: bytes) -> None:
    try:
        os.unlink(path)
    except PermissionError:
        if sys.platform != "win32":
            raise
        os.chmod(path, 0o600)  # Windows refuses to delete a read-only file
        os.unlink(path)


def rename_to_free_name(old: bytes, new: bytes) -> None:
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


def file_error(path: bytes, error: OSError) -> FileError:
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


def open_file_limit() -> int:
    if sys.platform == "win32":
        return 2048
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 4096:  # the default on macOS is 256
        soft = 4096 if hard < 0 else min(hard, 4096)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return soft if soft > 0 else 4096
