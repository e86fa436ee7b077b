"""What looking through a tree, or into a file, gives."""

import fnmatch
import heapq
import re
from collections.abc import Callable
from dataclasses import dataclass

from hpcferry.model.files.entries import Entry
from hpcferry.model.text import shown

_NUMBER = re.compile(r"[0-9]+")
_PIECE = 20_000


@dataclass(frozen=True)
class Found:
    path: bytes  # below the folder that was looked through
    entry: Entry
    size: int  # for a folder that a filter leaves out: of all in it


@dataclass
class Totals:
    files: int = 0
    size: int = 0
    unreadable: int = 0  # folders


@dataclass(frozen=True)
class Excerpt:
    entry: Entry
    offset: int
    data: bytes


def name_test(pattern: str) -> Callable[[str], bool]:
    """Any part of a name; with `*` or `?`, the whole name. Case does not count."""
    pattern = pattern.strip().casefold()
    if "*" not in pattern and "?" not in pattern:
        return lambda name: pattern in name.casefold()
    whole = re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
    return lambda name: whole.match(name.casefold()) is not None


def in_natural_order(entries: list[Entry]) -> list[Entry]:
    """run9 comes before run10. A sort holds the interpreter's lock, so a long list is sorted in pieces."""

    def key(entry: Entry) -> str:
        name = entry.name.decode(errors="replace").casefold()
        return f"{_NUMBER.sub(lambda number: number[0].zfill(20), name)}\0{entry.name.decode('latin-1')}"

    pieces = (sorted(entries[first : first + _PIECE], key=key) for first in range(0, len(entries), _PIECE))
    return list(heapq.merge(*pieces, key=key))


def named_like(pattern: str, entries: list[Entry]) -> list[Entry]:
    matches = name_test(pattern)
    # Most names of a huge folder are ruled out without being decoded.
    needle = max(re.split(r"[*?]", pattern.strip().lower()), key=len).encode(errors="replace")
    if needle.isalnum():
        entries = [one for one in entries if needle in one.name.lower() or not one.name.isascii()]
    return [one for one in entries if matches(shown(one.name))]
