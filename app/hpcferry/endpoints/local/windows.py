"""What Windows needs on top of the plain calls to a disk. Paths are in the form that `on_disk` returns."""

import contextlib
import os
import stat
from collections.abc import Callable, Collection, Iterator

from hpcferry.model.files import windows_names
from hpcferry.system.busy_files import when_free

IN_USE = 32
NO_RIGHT_TO_LINK = 1314
NO_LINKS_ON_THIS_DISK = 1
NO_REAL_PATH = (1, 234, 1005)  # some virtual disks cannot tell the real path of a file, nor can Wine if it is long


def code_of(error: OSError) -> int | None:
    return getattr(error, "winerror", None)


def change(call: Callable[[], None], target: bytes) -> None:
    """Runs a call that removes, replaces or changes `target`.

    Windows refuses that while the target is read-only, or while any program has a file open. Virus scanners open each
    new file for a moment, so the call is tried again, unless the other program has written to the target.
    """
    with contextlib.suppress(PermissionError):
        call()
        return
    before = _size_and_time(target)
    with made_writable(target):
        when_free(call, lambda: _size_and_time(target) == before)


def _size_and_time(path: bytes) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        return status.st_size, status.st_mtime_ns
    return None


@contextlib.contextmanager
def made_writable(path: bytes) -> Iterator[None]:
    """Lifts the read-only mark during the block. It comes back if the same file is still there afterwards."""
    try:
        before = os.lstat(path)
    except FileNotFoundError:
        before = None
    if not before or before.st_mode & stat.S_IWRITE:
        yield
        return
    os.chmod(path, before.st_mode | stat.S_IWRITE)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if os.path.samestat(before, os.lstat(path)):
                os.chmod(path, before.st_mode)


def true_name(stored: bytes, siblings: Collection[bytes]) -> bytes:
    """Returns the name that a stored name stands for, unless another entry in the folder has that very name."""
    name = windows_names.restored(stored)
    return stored if name in siblings else name


def link_text(target: bytes) -> bytes:
    """Returns the text to store in a link. Windows does not follow a link that has forward slashes."""
    drive, rest = os.path.splitdrive(target)
    return drive.replace(b"/", b"\\") + b"\\".join(map(windows_names.substitute, rest.split(b"/")))
