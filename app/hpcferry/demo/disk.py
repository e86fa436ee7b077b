"""Lets this computer's disk behave like that of a center, also on Windows.

At a center, each file has permissions, and an open file can be renamed or deleted.
"""

import ctypes
import os
import stat
import sys
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
    from ctypes import wintypes

    _READ, _WRITE = 0x80000000, 0x40000000
    _SHARE_ALL = 7
    _CREATE_NEW, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 3, 4
    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.restype = wintypes.HANDLE
    _modes: dict[int, int] = {}  # by inode number

    def open_file(path: Path, flags: int, mode: int) -> int:
        access = _READ | _WRITE if flags & os.O_RDWR else _READ
        how = _CREATE_NEW if flags & os.O_EXCL else _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
        handle = _create_file(str(path), wintypes.DWORD(access), _SHARE_ALL, None, how, 0, None)
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_BINARY | os.O_NOINHERIT)

    def set_mode(path: Path, mode: int) -> None:
        _modes[path.stat().st_ino] = mode

    def mode_of(status: os.stat_result) -> int:
        usual = 0o755 if stat.S_ISDIR(status.st_mode) else 0o644
        return stat.S_IFMT(status.st_mode) | _modes.get(status.st_ino, usual)

else:

    def open_file(path: Path, flags: int, mode: int) -> int:
        return os.open(path, flags, mode)

    def set_mode(path: Path, mode: int) -> None:
        path.chmod(mode)

    def mode_of(status: os.stat_result) -> int:
        return status.st_mode
