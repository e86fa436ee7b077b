"""Paths on this computer: as users type them, and as its system and its other programs need them."""

import os
import re
import sys
from pathlib import Path

from hpcferry.model.errors import Refused
from hpcferry.model.files import paths, windows_names
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown


def expand_local(path: bytes) -> bytes:
    """Expands a leading `~`, `~user` or `$VARIABLE` in a local path, unless a file has exactly that name."""
    if path == b"~" or path.startswith(b"~/"):
        word = b"~"
    elif not (word := paths.shorthand_in(path)) or os.path.lexists(word):
        return path
    if not os.path.isabs(folder := os.path.expanduser(os.path.expandvars(word))):
        raise Refused(
            f"The path begins with {shown(word)}, but this computer does not know it.",
            f"Give the whole path. For a new folder with exactly that name, write ./{shown(word)}.",
        )
    start, rest = Location.local(os.fsdecode(folder)).path, path[len(word) :]
    return start.rstrip(b"/") + rest if rest else start


if sys.platform == "win32":
    _LITERAL = b"\\\\?\\"  # after this, Windows changes nothing in a path, and allows more than 260 characters

    def on_disk(path: bytes) -> bytes:
        """Returns the path to give to the system: absolute, with substitutes for the names that need them.

        This call may block.
        """
        if re.match(rb"[A-Za-z]:\\|\\\\", path):  # the path is written in Windows' own way
            path = windows_names.restored_path(path)
        drive, rest = os.path.splitdrive(path)
        start = os.path.abspath(drive + (b"/" if rest.startswith(b"/") or len(drive) > 2 else b"."))
        found = _LITERAL + (b"UNC" + start[1:] if start.startswith(b"\\\\") else start)
        for name in rest.split(b"/"):
            if name == b"..":
                found = os.path.dirname(found)
            elif name not in (b"", b"."):
                found = os.path.join(found, _stored_name(found, name))
        return found

    def _stored_name(folder: bytes, name: bytes) -> bytes:
        """Returns the substitute, unless another program has stored a name such as `aux.h` as it is."""
        substitute = windows_names.substitute(name)
        if substitute == name or windows_names.has_forbidden_character(name):
            return substitute
        return name if os.path.lexists(os.path.join(folder, name)) else substitute

    def for_other_programs(path: bytes) -> Path:
        literal = on_disk(path).removeprefix(_LITERAL)
        return Path(os.fsdecode(re.sub(rb"\AUNC", rb"\\", literal)))

else:

    def on_disk(path: bytes) -> bytes:
        return path

    def for_other_programs(path: bytes) -> Path:
        return Path(os.fsdecode(path))
