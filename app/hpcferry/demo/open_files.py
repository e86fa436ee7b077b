"""Opens files as a center does: an open file can still be renamed or deleted. Windows must be asked for that."""

import ctypes
import os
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

    def open_file(path: Path, flags: int, mode: int) -> int:
        access = _READ | _WRITE if flags & os.O_RDWR else _READ
        how = _CREATE_NEW if flags & os.O_EXCL else _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
        handle = _create_file(str(path), wintypes.DWORD(access), _SHARE_ALL, None, how, 0, None)
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_BINARY | os.O_NOINHERIT)

else:

    def open_file(path: Path, flags: int, mode: int) -> int:
        return os.open(path, flags, mode)
