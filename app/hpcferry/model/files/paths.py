"""Paths as bytes with forward slashes, on every side and every system."""

import re
import unicodedata
from collections.abc import Callable, Collection

_DRIVE = re.compile(rb"[A-Za-z]:")


def join(folder: bytes, name: bytes) -> bytes:
    return folder + name if not folder or folder.endswith(b"/") else folder + b"/" + name


def split(path: bytes) -> tuple[bytes, bytes]:
    """Returns the parent and the last name of a path. A root is its own parent and has no name."""
    trimmed = path.rstrip(b"/")
    if not trimmed or (trimmed != path and _DRIVE.fullmatch(trimmed)):
        return path, b""
    head, slash, name = trimmed.rpartition(b"/")
    head = head.rstrip(b"/")
    return (head + slash if not head or _DRIVE.fullmatch(head) else head), name


def is_absolute(path: bytes) -> bool:
    return path.startswith(b"/") or bool(_DRIVE.fullmatch(path.partition(b"/")[0]))


def parent(path: bytes) -> bytes:
    return split(path)[0]


def basename(path: bytes) -> bytes:
    return split(path)[1]


def lineage(path: bytes) -> list[bytes]:
    """Returns the folders from the root down to `path`, including `path` itself."""
    line = [path]
    while (above := parent(line[-1])) and above != line[-1]:
        line.append(above)
    return line[::-1]


def overlap_test(among: Collection[bytes]) -> Callable[[bytes], bool]:
    """Returns a function that tests whether a path equals, lies inside, or contains any path in `among`."""
    named = set(among)
    above = {folder for path in among for folder in lineage(path)}
    return lambda path: path in above or not named.isdisjoint(lineage(path))


def is_plain_name(name: bytes) -> bool:
    """Whether joining `name` to a folder stays directly inside that folder."""
    return name not in (b"", b".", b"..") and b"/" not in name and b"\0" not in name


def has_wildcards(path: bytes) -> bool:
    return re.search(rb"[*?]|\[[^/]+\]", path) is not None


def folded(path: bytes) -> str:
    """Returns a key that is equal for all spellings that some disk treats as the same name.

    Such spellings differ, for example, in case or in how accents are encoded.
    """
    return unicodedata.normalize("NFC", path.decode("utf-8", "surrogateescape").upper()).rstrip(". ")


def shorthand_in(path: bytes) -> bytes:
    """Returns the `$VARIABLE`, `${VARIABLE}` or `~user` that a path begins with, or empty bytes."""
    found = re.match(rb"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\}|~\w[\w.-]*)(?:/|$)", path)
    return found[1] if found else b""
