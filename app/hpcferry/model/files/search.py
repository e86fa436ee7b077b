"""The results of searching a tree or reading part of a file, and how names are matched and sorted."""

import fnmatch
import heapq
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hpcferry.model.files.entries import Entry
from hpcferry.model.text import shown

_NUMBER = re.compile(r"[0-9]+")
_SORT_PIECE_SIZE = 20_000


@dataclass(frozen=True)
class Found:
    path: bytes  # relative to the folder that was searched
    entry: Entry
    size: int  # for a folder that a filter leaves out, the total size of its contents


@dataclass
class Totals:
    files: int = 0
    size: int = 0
    unreadable: int = 0  # the number of folders and other entries that could not be read

    def add(self, other: "Totals") -> None:
        self.files += other.files
        self.size += other.size
        self.unreadable += other.unreadable

    @staticmethod
    def sum_of(parts: Iterable["Totals"]) -> "Totals":
        whole = Totals()
        for part in parts:
            whole.add(part)
        return whole


@dataclass(frozen=True)
class Excerpt:
    entry: Entry
    offset: int
    data: bytes


def name_test(pattern: str) -> Callable[[str], bool]:
    """Returns a function that tests whether a name matches `pattern`, ignoring case.

    A pattern with `*` or `?` must match the whole name. Any other pattern may match any part of the name.
    """
    pattern = pattern.strip().casefold()
    if "*" not in pattern and "?" not in pattern:
        return lambda name: pattern in name.casefold()
    whole = re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
    return lambda name: whole.match(name.casefold()) is not None


def in_natural_order(entries: list[Entry]) -> list[Entry]:
    """Sorts entries by name so that run9 comes before run10.

    A sort holds the interpreter's lock, so a long list is sorted in pieces.
    """

    def key(entry: Entry) -> str:
        name = entry.name.decode(errors="replace").casefold()
        return f"{_NUMBER.sub(lambda number: number[0].zfill(20), name)}\0{entry.name.decode('latin-1')}"

    pieces = (
        sorted(entries[first : first + _SORT_PIECE_SIZE], key=key) for first in range(0, len(entries), _SORT_PIECE_SIZE)
    )
    return list(heapq.merge(*pieces, key=key))


def named_like(pattern: str, entries: list[Entry]) -> list[Entry]:
    matches = name_test(pattern)
    # Most names of a huge folder are ruled out without being decoded.
    needle = max(re.split(r"[*?]", pattern.strip().lower()), key=len).encode(errors="replace")
    if needle.isalnum():
        entries = [entry for entry in entries if needle in entry.name.lower() or not entry.name.isascii()]
    return [entry for entry in entries if matches(shown(entry.name))]
