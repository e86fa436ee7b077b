"""Checks that a window can open. Without this check, Qt would abort with a message that few users understand."""

import ctypes
import os
import sys

from hpcferry.model.errors import Refused

_NEEDED = ("libEGL.so.1", "libGL.so.1", "libxkbcommon.so.0", "libdbus-1.so.3", "libfontconfig.so.1")
_NEEDED_FOR_X11 = ("libxcb-cursor.so.0", "libxcb-icccm.so.4", "libxcb-keysyms.so.1", "libxkbcommon-x11.so.0")


def require_display() -> None:
    if sys.platform != "linux":
        return
    platform = _qt_platform()
    if not platform:
        raise Refused(
            "There is no display to open the window on.",
            "Start it on your own computer's desktop, or use the commands that “hpcferry --help” lists.",
        )
    libraries = _NEEDED + _NEEDED_FOR_X11 if platform == "xcb" else _NEEDED
    if missing := [name for name in libraries if not _loads(name)]:
        raise Refused(
            f"The window needs system libraries that are not installed: {', '.join(missing)}.",
            "Install them with your package manager; on Debian and Ubuntu, installers/run does it.",
        )


def _qt_platform() -> str:
    """Returns the name of the platform plugin that Qt will use, or "" if there is no display."""
    if platform := os.environ.get("QT_QPA_PLATFORM"):
        return platform
    if os.environ.get("WAYLAND_DISPLAY"):
        return "wayland"
    return "xcb" if os.environ.get("DISPLAY") else ""


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
