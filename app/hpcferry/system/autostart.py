"""Makes the system start HPC Ferry at login, to continue interrupted jobs. Every function blocks."""

import contextlib
import os
import plistlib
import re
import subprocess
import sys
from pathlib import Path

from hpcferry.model.errors import Refused
from hpcferry.model.text import shown
from hpcferry.system.programs import own_command

_RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
_NAME = "HPC Ferry"


def _command() -> list[str]:
    home = os.environ.get("HPCFERRY_HOME", "").strip()
    set_home = ["/usr/bin/env", f"HPCFERRY_HOME={os.path.abspath(os.path.expanduser(home))}"]
    prefix = set_home if home and sys.platform != "win32" else []
    return [*prefix, *own_command(), "--at-login"]


def _file() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/LaunchAgents/hpcferry.plist"
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "autostart/hpcferry.desktop"


def _content() -> bytes:
    if sys.platform == "darwin":
        return plistlib.dumps({"Label": "hpcferry", "ProgramArguments": _command(), "RunAtLoad": True})
    # Each word is escaped twice: once for the command line, and once as a value in the desktop file.
    words = (re.sub(r'(["`$\\])', r"\\\1", word).replace("\\", "\\\\").replace("%", "%%") for word in _command())
    line = " ".join(f'"{word}"' for word in words).replace("\n", "\\n")
    return os.fsencode(f"[Desktop Entry]\nType=Application\nName={_NAME}\nIcon=hpcferry\nExec={line}\n")


def is_on() -> bool:
    if sys.platform == "win32":
        import winreg

        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
            return bool(winreg.QueryValueEx(key, _NAME))
        return False
    return _file().exists()


def turn(*, on: bool) -> None:
    try:
        if sys.platform == "win32":
            import winreg

            with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
                if on:
                    winreg.SetValueEx(key, _NAME, 0, winreg.REG_SZ, subprocess.list2cmdline(_command()))
                elif is_on():
                    winreg.DeleteValue(key, _NAME)
        elif on:
            _file().parent.mkdir(parents=True, exist_ok=True)
            _file().write_bytes(_content())
        else:
            _file().unlink(missing_ok=True)
    except OSError as error:
        raise Refused(
            f"The start at login cannot be changed: {shown(str(error))}.", "Check the permissions."
        ) from error
