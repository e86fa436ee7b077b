"""Which of the things at the source a job is about."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import is_disposable_name, is_marker
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs import outcomes
from hpcferry.model.jobs.filters import Filter


@dataclass
class Differing:
    """What a sync has found to send, by its paths at the source."""

    whole: set[bytes] = field(default_factory=set)  # with all that is below
    on_the_way: set[bytes] = field(default_factory=set)
    look_alikes: set[bytes] = field(default_factory=set)  # of equal size and time, but another checksum
    copies: dict[bytes, Entry] = field(default_factory=dict)  # as they were shown; nothing else is replaced

    def add(self, path: bytes) -> None:
        self.whole.add(path)
        while (path := paths.parent(path)) not in self.on_the_way:
            self.on_the_way.add(path)

    def lies_in_whole(self, path: bytes) -> bool:
        return not self.whole.isdisjoint(paths.lineage(path))

    def holds(self, path: bytes) -> bool:
        return path in self.on_the_way or self.lies_in_whole(path)

    def has_shown(self, source: bytes, existing: Entry) -> bool:
        copy = self.copies.get(source)
        return copy is not None and (copy.matches(existing) or copy.kind is existing.kind is Kind.FOLDER)


@dataclass
class Scope:
    filter: Filter
    moving: bool = False
    differing: Differing | None = None
    may_delete: frozenset[bytes] = frozenset()  # the sources for which the user agreed to delete what is in the way
    # Deletes what is in the way of a source at the destination. False where that was not agreed to.
    make_room: Callable[[Endpoint, bytes], Awaitable[bool]] | None = None

    def concerns(self, folder: bytes, entry: Entry) -> bool:
        """False for what gets no outcome in a pass: what a sync need not send, and other jobs' empty markers.

        A move does tell of a marker, since its folder then stays.
        """
        if self.differing and not self.differing.holds(paths.join(folder, entry.name)):
            return False
        return self.moving or not is_marker(entry)

    def rule_against(self, relative: bytes, entry: Entry) -> str:
        """The rule that leaves an entry out, if any. `relative` is its path below the named source."""
        return outcomes.TEMPORARY if is_disposable_name(entry.name) else self.filter.rule_for(relative, entry)

    def known_to_differ(self, source: bytes) -> bool:
        return self.differing is not None and source in self.differing.look_alikes
