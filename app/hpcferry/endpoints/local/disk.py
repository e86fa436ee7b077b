"""The calls to this computer's disks. They block, so the endpoint runs them on threads."""

import contextlib
import errno
import hashlib
import itertools
import os
import stat
import sys
from collections.abc import Callable, Collection
from typing import IO

from hpcferry.endpoints.local import windows
from hpcferry.endpoints.local.owners import owners_of
from hpcferry.model.errors import Denied, FileError, NameTaken, NoLinks, NotFound, WriteFailed
from hpcferry.model.files import paths, windows_names
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.locations import THIS_COMPUTER, Location
from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.model.text import shown
from hpcferry.system.busy_files import when_free
from hpcferry.system.local_paths import for_other_programs, on_disk

# O_NONBLOCK: a file that was swapped for a FIFO after the scan must not hang the open.
OPEN_FLAGS = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_NO_ROOM = (errno.ENOSPC, getattr(errno, "EDQUOT", errno.ENOSPC))
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)  # FAT and exFAT answer with these
_ADVICE_IF_DENIED = {
    "win32": "Close any program that has it open, and check its permissions and those of its folder.",
    "darwin": "Check its permissions, and allow HPC Ferry in System Settings > Privacy & Security > Files & Folders.",
}


def open_plain_file(path: bytes, mode: str) -> IO[bytes]:
    """Opens a file without following a link. Only its owner can read a new file."""
    return open(on_disk(path), mode, opener=lambda name, flags: os.open(name, flags | OPEN_FLAGS, 0o600))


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
    if sys.platform == "win32":  # it flushes only a file that is open for writing, and no folder or link
        if stat.S_ISREG(os.lstat(stored := on_disk(path)).st_mode):
            with windows.made_writable(stored), open(stored, "r+b") as file:
                os.fsync(file.fileno())
        return True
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
    with os.scandir(on_disk(path)) as found:
        listed = {item.name: item.path for item in itertools.islice(found, limit)}
    entries = []
    for name, item_path in listed.items():
        with contextlib.suppress(FileNotFoundError):  # it was deleted after it was listed
            entries.append(entry_of(_true_name(name, listed), os.lstat(item_path)))
    return entries


def _true_name(stored: bytes, siblings: Collection[bytes]) -> bytes:
    return windows.true_name(stored, siblings) if sys.platform == "win32" else stored


def examine(path: bytes) -> Entry:
    return entry_of(paths.basename(path), os.lstat(on_disk(path)))


def real_path(path: bytes) -> bytes:
    try:
        return Location.local(os.fsdecode(os.path.realpath(on_disk(path), strict=True))).path
    except OSError as error:
        if windows.code_of(error) not in windows.NO_REAL_PATH or examine(path).kind is Kind.LINK:
            raise
    parent, name = paths.split(Location.local(for_other_programs(path)).path)
    return paths.join(real_path(parent), name) if name else parent


def scan_completely(path: bytes) -> list[Entry]:
    entries: list[Entry] = []
    errors: dict[bytes, OSError] = {}
    folder = on_disk(path)
    start = os.path.join(folder, b"")
    listed = dict.fromkeys(os.listdir(folder))
    for name in listed:
        try:
            entries.append(entry_of(_true_name(name, listed), os.lstat(start + name)))
        except PermissionError:
            raise  # the folder may be read, but not entered
        except OSError as error:
            errors[name] = error
    # A file that was just deleted is gone from a second listing. A file whose data is lost is still listed.
    still_listed = errors.keys() & os.listdir(folder) if errors else ()
    for name in still_listed:
        reason = f"It is listed in its folder, but cannot be examined: {errors[name].strerror}. Check this disk."
        entries.append(Unreadable.named(_true_name(name, listed), reason))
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


def read_link(path: bytes) -> bytes:
    text = os.readlink(on_disk(path))
    return windows_names.restored_path(text) if sys.platform == "win32" else text


def make_link(path: bytes, target: bytes) -> None:
    try:
        os.symlink(windows.link_text(target) if sys.platform == "win32" else target, on_disk(path))
    except OSError as error:
        if windows.code_of(error) == windows.NO_RIGHT_TO_LINK:
            raise NoLinks(path, THIS_COMPUTER, "Windows allows links only in Developer Mode.") from error
        if error.errno in _NO_LINKS or windows.code_of(error) == windows.NO_LINKS_ON_THIS_DISK:
            raise NoLinks(path, "this disk") from error
        raise
    if not os.path.lexists(on_disk(path)):  # Wine reports success, and makes nothing
        raise NoLinks(path, "this disk")


def set_attributes(path: bytes, mode: int | None, mtime: int | None) -> None:
    if mtime is not None:
        _change(lambda stored: os.utime(stored, (mtime, mtime)), path)
    if mode is not None:
        os.chmod(on_disk(path), mode)


def remove(path: bytes) -> None:
    _change(os.unlink, path)


def remove_folder(path: bytes) -> None:
    _change(os.rmdir, path)


def replace(old: bytes, new: bytes) -> None:
    _change(lambda target: os.replace(on_disk(old), target), new)


def _change(call: Callable[[bytes], None], path: bytes) -> None:
    if sys.platform == "win32":
        stored = on_disk(path)
        windows.change(lambda: call(stored), stored)
    else:
        call(path)


def rename_to_free_name(old: bytes, new: bytes) -> None:
    if sys.platform == "win32":  # there, a rename never overwrites
        when_free(lambda: os.rename(on_disk(old), on_disk(new)))
        return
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
    if windows.code_of(error) == windows.IN_USE:
        return FileError(path, "Another program has it open.", "Close it in that program, and retry.")
    if isinstance(error, PermissionError):
        return Denied(path, _ADVICE_IF_DENIED[sys.platform]) if sys.platform in _ADVICE_IF_DENIED else Denied(path)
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
