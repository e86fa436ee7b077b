"""Paths on this computer as users type them."""

import os

from hpcferry.model.errors import Refused
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown


def expand_local(path: bytes) -> bytes:
    """Expands a leading `~`, `~user` or `$VARIABLE` in a local path, unless a file has exactly that name."""
    if not (word := paths.shorthand_in(path)):
        return os.path.expanduser(path)
    if os.path.lexists(word):
        return path
    if not os.path.isabs(folder := os.path.expanduser(os.path.expandvars(word))):
        raise Refused(
            f"The path begins with {shown(word)}, but this computer does not know it.",
            f"Give the whole path. For a new folder of that very name, write ./{shown(word)}.",
        )
    return Location.local(os.fsdecode(folder)).path + path[len(word) :]
