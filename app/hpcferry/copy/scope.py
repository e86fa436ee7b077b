"""Which entries of the source a job is about."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hpcferry.endpoints.temporary import is_disposable_name, is_marker
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs import outcomes
from hpcferry.model.jobs.filters import Filter


@dataclass(frozen=True)
class SyncSelection:
    """What a sync has found to send. All keys are paths at the source."""

    to_send: set[bytes] = field(default_factory=set)  # a folder is sent with all its contents
    folders_above: set[bytes] = field(default_factory=set)  # the folders on the way to the paths in `to_send`
    look_alikes: set[bytes] = field(default_factory=set)  # their copies have equal size and time, but other contents
    copies: dict[bytes, Entry] = field(default_factory=dict)  # the copies to replace, as the comparison saw them
    # What the user has agreed to delete at the destination to make room, each entry with its path there.
    in_the_way: dict[bytes, Sequence[tuple[bytes, Entry]]] = field(default_factory=dict)
    only: frozenset[bytes] | None = None  # if given, a new folder is sent with only these of its contents

    def add(self, path: bytes) -> None:
        if not self._is_sent_whole(path):
            self.to_send.add(path)
            while (path := paths.parent(path)) not in self.folders_above:
                self.folders_above.add(path)

    def _is_sent_whole(self, path: bytes) -> bool:
        return not self.to_send.isdisjoint(paths.lineage(path))

    def holds(self, path: bytes) -> bool:
        return path in self.folders_above or (self._is_sent_whole(path) and (self.only is None or path in self.only))

    def has_shown(self, source: bytes, existing: Entry) -> bool:
        copy = self.copies.get(source)
        return copy is not None and (copy.matches(existing) or copy.kind is existing.kind is Kind.FOLDER)


@dataclass(frozen=True)
class Scope:
    filter: Filter
    moving: bool
    selection: SyncSelection | None
    without_match: frozenset[bytes] = frozenset()  # the source folders that hold nothing wanted

    @staticmethod
    def of(
        job: StoredJob, selection: SyncSelection | None = None, without_match: frozenset[bytes] = frozenset()
    ) -> "Scope":
        """Returns the job's scope. The sources must be resolved first, because age rules need the source's clock."""
        return Scope(job.request.filter(job.created), job.request.is_move, selection, without_match)

    def concerns(self, folder: bytes, entry: Entry) -> bool:
        """Returns whether the pass must give this entry an outcome.

        Returns False for entries that a sync need not send, and for the empty markers of other jobs. A move does report
        a marker, because the marker prevents the removal of its folder.
        """
        if self.selection and not self.selection.holds(paths.join(folder, entry.name)):
            return False
        return self.moving or not is_marker(entry)

    def rule_against(self, relative: bytes, entry: Entry) -> str:
        """Returns the rule that leaves an entry out, if any. `relative` is its path below the named source."""
        return outcomes.TEMPORARY if is_disposable_name(entry.name) else self.filter.rule_for(relative, entry)

    def rule_at(self, folder: bytes, relative: bytes, entry: Entry) -> str:
        """Like `rule_against`, for an entry of the source's `folder`. It also knows the folders without a match."""
        if rule := self.rule_against(relative, entry):
            return rule
        has_no_match = entry.kind is Kind.FOLDER and paths.join(folder, entry.name) in self.without_match
        return self.filter.wanted.rule_for_folder_without_match if has_no_match else ""

    def known_to_differ(self, folder: bytes, entry: Entry) -> bool:
        return self.selection is not None and paths.join(folder, entry.name) in self.selection.look_alikes
