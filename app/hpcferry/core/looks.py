"""What looking through a tree, or into a file, gives."""

import fnmatch
import re
from collections.abc import Callable
from dataclasses import dataclass

from hpcferry.core.entries import Entry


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
