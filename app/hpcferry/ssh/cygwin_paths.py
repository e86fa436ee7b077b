"""The `ssh` of Git Bash, MSYS2 and Cygwin, which writes paths on Windows as if it ran on Linux."""

import os
import re
from pathlib import Path

_LIBRARIES = ("msys-2.0.dll", "cygwin1.dll")


def root_of(ssh: str) -> Path | None:
    """Returns the folder that this `ssh` calls `/`, or None if it is an ordinary program. This call blocks."""
    folder = Path(ssh).parent
    if not any((folder / library).exists() for library in _LIBRARIES):
        return None
    return folder.parents[1] if folder.parent.name == "usr" else folder.parent


def windows_path(path: str, root: Path) -> str:
    if path == "/dev/null":
        return os.devnull
    if found := re.match(r"(?:/cygdrive)?/([A-Za-z])(?:/|$)", path):
        return f"{found[1].upper()}:/{path[found.end() :]}"
    return root.as_posix() + path if re.match(r"/(?!/)", path) else path
