"""Lists the disks of this computer that a user may want to open, such as a USB disk."""

import contextlib
import ctypes
import os
import string
import sys
from pathlib import Path


def disks() -> dict[str, str]:
    """Returns the top folder of each disk by its name. No disk is touched, because a network disk may hang."""
    if sys.platform == "win32":
        in_use = ctypes.windll.kernel32.GetLogicalDrives()
        letters = [letter for bit, letter in enumerate(string.ascii_uppercase) if in_use >> bit & 1]
        return {f"Drive {letter}:": f"{letter}:/" for letter in letters}
    found: dict[str, str] = {}
    for folder in mount_folders():
        with contextlib.suppress(OSError):
            found |= {name: str(folder / name) for name in sorted(os.listdir(folder)) if not name.startswith(".")}
    return found


def mount_folders() -> list[Path]:
    """Returns the folders in which macOS and the desktops of Linux mount removable disks."""
    user = Path.home().name
    return [Path("/Volumes"), Path("/media", user), Path("/run/media", user)]
