"""Records the outcomes that follow from a comparison alone. Entries that must be sent get theirs from a pass."""

import dataclasses

from hpcferry.copy.scope import Scope
from hpcferry.copy.tally import Tally
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.comparison import Change, Comparison, Difference
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.outcomes import TEMPORARY
from hpcferry.model.jobs.request import Action
from hpcferry.sync.compare import below
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import SyncLog

ALIKE = (Change.SAME, Change.ATTRIBUTES)


class ComparisonOutcomes:
    def __init__(self, job: StoredJob, log: SyncLog, tally: Tally) -> None:
        self._job = job
        self._log = log
        self._tally = tally
        self._roots = SyncRoots(job.request)
        self._scope = Scope.of(job)

    def note_if_settled(self, difference: Difference) -> None:
        """Records an entry that is there already, or that a rule leaves out."""
        source = difference.source
        if not source or difference.change not in (*ALIKE, Change.LEFT_OUT):
            return
        path = self._roots.path(Side.SOURCE, difference.path)
        if difference.change is Change.LEFT_OUT:
            below_named = difference.path.partition(b"/")[2] or difference.path
            is_named_folder = difference.is_folder and b"/" not in difference.path
            rule = "" if is_named_folder else self._scope.rule_against(below_named, source)
            if not rule and difference.is_folder:
                rule = self._scope.filter.wanted.rule_for_folder_without_match
            self._tally.left_out(path, source, rule or TEMPORARY)
        else:
            folder, name = paths.split(path)
            entry = source if name == source.name else dataclasses.replace(source, name=name)
            self._job.log.outcomes.note_already_there(folder, entry)

    def count_alike(self, comparison: Comparison) -> None:
        files = sum(comparison.files[change] for change in ALIKE)
        self._tally.found_already_there(files, sum(comparison.sizes[change] for change in ALIKE))

    async def report_without_sending(self, comparison: Comparison) -> None:
        """Records the results of a job that only compares.

        Unreadable entries are recorded as failures. For the action `verify`, so are files whose copy is missing or
        different.
        """
        self._tally.summary = comparison.summary
        is_verify = self._job.request.action is Action.VERIFY
        failing = [Change.UNREADABLE, Change.NEW, Change.CHANGED] if is_verify else [Change.UNREADABLE]
        for difference in comparison.of(*failing):
            assert difference.source
            entries = [(difference.path, difference.source)]
            if difference.change is Change.NEW and difference.files:
                inside = below(self._log, Side.SOURCE, difference.path, difference.source)
                entries = [(path, entry) async for path, entry in inside if entry.kind is not Kind.FOLDER]
            for relative, entry in entries:
                path = self._roots.path(Side.SOURCE, relative)
                self._tally.found_failed(path, FileError(path, _reason(difference)), entry)
        self.count_alike(comparison)


def _reason(difference: Difference) -> str:
    if difference.change is Change.UNREADABLE:
        return difference.remark
    if difference.change is Change.NEW:
        return "It is missing at the destination."
    remark = f" ({difference.remark})" if difference.remark else ""
    return f"The destination holds something else{remark}."
