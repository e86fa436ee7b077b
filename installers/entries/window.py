"""The frozen `hpcferry-window` of Windows, which has no console. The installer also runs it to change the PATH."""

import ctypes
import io
import os
import sys

from hpcferry.__main__ import main

assert sys.platform == "win32"

_EVERY_WINDOW = 0xFFFF
_SETTING_CHANGED = 0x1A
_UNLESS_HUNG = 0x2
_ERROR_ICON = 0x10


def _put_on_path(folder: str, *, wanted: bool) -> None:
    """Adds `folder` to the user's PATH, or removes it.

    NSIS cannot do this safely: it cuts a long PATH off at 1,024 characters.
    """
    import winreg

    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        try:
            path, kind = winreg.QueryValueEx(key, "Path")
        except FileNotFoundError:
            path = ""
            kind = winreg.REG_EXPAND_SZ
        folders = [entry for entry in path.split(";") if entry and os.path.normcase(entry) != os.path.normcase(folder)]
        if wanted:
            folders.append(folder)
        winreg.SetValueEx(key, "Path", 0, kind, ";".join(folders))
    ctypes.windll.user32.SendMessageTimeoutW(
        _EVERY_WINDOW, _SETTING_CHANGED, 0, "Environment", _UNLESS_HUNG, 2000, None
    )


def _run_and_show_failure() -> None:
    """Runs the program, and shows its output in a message box if it fails.

    Without the box, a program that cannot start would say nothing at all.
    """
    sys.stdout = sys.stderr = output = io.StringIO()
    try:
        main()
    except SystemExit as exit_request:
        if exit_request.code and output.getvalue():
            ctypes.windll.user32.MessageBoxW(None, output.getvalue()[-2000:], "HPC Ferry", _ERROR_ICON)
        raise


if sys.argv[1:] in (["--add-to-path"], ["--remove-from-path"]):
    _put_on_path(os.path.dirname(sys.executable), wanted=sys.argv[1] == "--add-to-path")
else:
    _run_and_show_failure()
