"""Narrowing a job to the files that match an include pattern, or that a list names."""

from collections.abc import Sequence

from hpcferry.model.errors import BadInput
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.jobs.patterns import Patterns
from hpcferry.model.text import shown

# These reasons follow the words "left out".
NOT_INCLUDED = "as not included"
NOT_LISTED = "as not on the list"

NOT_AT_SOURCE = "The list names it, but the source does not have it. A path in the list starts below the source folder."
_NOT_A_FOLDER = "The list names something inside it, but it is a {kind}, not a folder."


class Wanted:
    """Decides which entries were asked for. With both patterns and a list, an entry must fit both.

    In all methods, `relative` is a path below the named source. The constructor raises `BadInput` for a bad pattern.
    """

    def __init__(self, includes: Sequence[str] = (), listed: Sequence[bytes] = ()) -> None:
        if not all(pattern.strip() for pattern in includes):
            raise BadInput("An include pattern is empty.", "Give one such as '*.nc'.")
        if includes and all(pattern.startswith("!") for pattern in includes):
            raise BadInput(f"“{shown(includes[0][:100])}” includes nothing.", "To leave files out, exclude them.")
        lines = [pattern[1:] if pattern.startswith("./") else pattern for pattern in map(str.lstrip, includes)]
        self._patterns = Patterns(lines) if lines else None
        self._listed = frozenset(listed)
        self._names_in: dict[bytes, set[bytes]] = {}  # for each folder on the way to a listed path, the names to take
        for path in listed:
            for step in paths.lineage(path):
                folder, name = paths.split(step)
                self._names_in.setdefault(folder, set()).add(name)
        self.is_everything = not (includes or listed)
        self.rule_for_folder_without_match = NOT_INCLUDED if includes else NOT_LISTED

    def rule_for(self, relative: bytes, entry: Entry) -> str:
        """Returns why an entry is left out, or "". A folder is taken as long as it may hold something wanted."""
        if self.is_everything:
            return ""
        could_not_be_examined = entry.kind is Kind.SPECIAL and not entry.has_time
        may_be_folder = entry.kind is Kind.FOLDER or could_not_be_examined
        if not (self._fits_list(relative) or (may_be_folder and relative in self._names_in)):
            return NOT_LISTED
        if not self._patterns or self._fits_patterns(relative, is_folder=entry.kind is Kind.FOLDER):
            return ""
        return "" if may_be_folder and self._patterns.may_match_within(relative) else NOT_INCLUDED

    def names_folder(self, relative: bytes) -> bool:
        """Whether a folder was itself asked for, and does not merely lie on the way. A move removes no other folder."""
        return self._fits_list(relative) and self._fits_patterns(relative, is_folder=True)

    def takes_even_if_empty(self, relative: bytes) -> bool:
        """Whether a folder is copied even if it holds no wanted file."""
        return not self._patterns and self._fits_list(relative)

    def unmet(self, folder: bytes, entries: Sequence[Entry]) -> list[Unreadable]:
        """Returns a failing entry for each name that the list needs in a folder, and that the folder does not offer."""
        if not (needed := self._names_in.get(folder)):
            return []
        kinds = {entry.name: entry.kind for entry in entries if entry.name in needed}
        unmet = [Unreadable.named(name, NOT_AT_SOURCE) for name in sorted(needed - kinds.keys())]
        for name, kind in kinds.items():
            if kind in (Kind.FILE, Kind.LINK) and paths.join(folder, name) in self._names_in:
                unmet.append(Unreadable.named(name, _NOT_A_FOLDER.format(kind=kind.value)))
        return unmet

    def _fits_list(self, relative: bytes) -> bool:
        return not self._listed or not self._listed.isdisjoint(paths.lineage(relative))

    def _fits_patterns(self, relative: bytes, *, is_folder: bool) -> bool:
        """A pattern that matches a folder applies to all in it, unless a pattern matches further down."""
        if not self._patterns:
            return True
        for path in reversed(paths.lineage(relative) if relative else []):
            if line := self._patterns.last_match(path, is_folder=is_folder or path != relative):
                return not line.startswith("!")
        return False


def with_unmet(entries: list[Entry], unmet: Sequence[Unreadable]) -> list[Entry]:
    """Returns a listing with the result of `Wanted.unmet` in it."""
    if not unmet:
        return entries
    names = {entry.name for entry in unmet}
    return [*(entry for entry in entries if entry.name not in names), *unmet]
