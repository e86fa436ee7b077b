"""Filters and sorts a folder's rows in many short steps, so that a million rows do not hold the window."""

import heapq
import itertools
import operator
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.search import named_like

ROWS_IN_A_STEP = 5000
# Looking up an enum member takes longer than all the other work on a row, so it is looked up only once.
_FOLDER = Kind.FOLDER
_UNCOMPARED_FIELDS = operator.attrgetter("owners", "version")  # entries that differ only in these count as equal


@dataclass(frozen=True)
class Arrangement:
    shows_hidden: bool
    filter: str
    key: Callable[[Entry], Any] | None  # None keeps the order of the names
    descending: bool
    links_to_folders: frozenset[bytes]  # the names of the links that are listed among the folders


def arranged(entries: list[Entry], how: Arrangement, shown: list[Entry]) -> Generator[None, None, list[Entry]]:
    """Yields after each step. Returns the rows with the folders first, or `shown` itself if it has the same rows."""
    folders: list[list[Entry]] = []
    others: list[list[Entry]] = []
    links = how.links_to_folders
    for piece in _pieces(iter(entries) if how.key or not how.descending else reversed(entries)):
        rows = piece if how.shows_hidden else [entry for entry in piece if not entry.name.startswith(b".")]
        if how.filter:
            rows = named_like(how.filter, rows)
        if how.key:
            rows.sort(key=how.key, reverse=how.descending)
        folders.append([entry for entry in rows if entry.kind is _FOLDER or (links and entry.name in links)])
        others.append([entry for entry in rows if entry.kind is not _FOLDER and not (links and entry.name in links)])
        yield
    rows = []
    is_as_shown = True
    for piece in _pieces(itertools.chain(_joined(folders, how), _joined(others, how))):
        is_as_shown = is_as_shown and _are_alike(piece, shown[len(rows) : len(rows) + len(piece)])
        rows += piece
        yield
    return shown if is_as_shown and len(rows) == len(shown) else rows


def _are_alike(new: list[Entry], old: list[Entry]) -> bool:
    return new == old and list(map(_UNCOMPARED_FIELDS, new)) == list(map(_UNCOMPARED_FIELDS, old))


def _pieces(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    while piece := list(itertools.islice(entries, ROWS_IN_A_STEP)):
        yield piece


def _joined(pieces: list[list[Entry]], how: Arrangement) -> Iterator[Entry]:
    if how.key:
        return iter(heapq.merge(*pieces, key=how.key, reverse=how.descending))
    return itertools.chain.from_iterable(pieces)
