"""Which of the things at the source a job is about."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from hpcferry.core import paths
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.filters import Filter
from hpcferry.endpoints.base import Endpoint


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
    differing: Differing | None = None
    # Deletes what is in the way of a source at the destination. False where that was not agreed to.
    make_room: Callable[[Endpoint, bytes], Awaitable[bool]] | None = None

    def leaves_out(self, folder: bytes, relative: bytes, entry: Entry) -> bool:
        """`relative` is the entry's path below the named source."""
        if self.differing and not self.differing.holds(paths.join(folder, entry.name)):
            return True
        return self.filter.covers(relative, entry)

    def known_to_differ(self, source: bytes) -> bool:
        return self.differing is not None and source in self.differing.look_alikes
