"""Narrowing a job to the differences that a comparison has found."""

from hpcferry.copy.scope import SyncSelection
from hpcferry.copy.source.known_folders import note_listing
from hpcferry.journal.job_log import JobLog
from hpcferry.model.files import paths
from hpcferry.model.jobs.comparison import Change, Comparison
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.wanted import NOT_AT_SOURCE
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import SyncLog


def select(comparison: Comparison, roots: SyncRoots, only: frozenset[bytes] | None = None) -> SyncSelection:
    selection = SyncSelection(only=only)
    for difference in comparison.of(Change.NEW, Change.CHANGED, Change.UNREADABLE):
        path, source, copy = roots.path(Side.SOURCE, difference.path), difference.source, difference.copy
        selection.add(path)
        if copy:
            selection.copies[path] = copy
        if source and copy and (source.matches(copy) or (source.content and copy.content)):
            selection.look_alikes.add(path)
    return selection


async def paths_compared(log: SyncLog, roots: SyncRoots) -> frozenset[bytes]:
    """Returns the path of each entry that the recorded comparison has found at the source."""
    found: set[bytes] = set()
    async for folder, listing, _ in log.folders(Side.SOURCE):
        found.update(roots.path(Side.SOURCE, paths.join(folder, name)) for name in listing)
    return frozenset(found)


async def note_selection(selection: SyncSelection, roots: SyncRoots, log: SyncLog, job_log: JobLog) -> None:
    """Records in the journal the source folders that the sync will send from, and the entries to send.

    The pass may run much later. With this record, it notices entries that have vanished, and a disk that was unmounted.
    """
    if not selection.to_send:
        return
    # These copies have wrong contents. If their earlier outcomes remained, the pass would accept them by size and time.
    for path in selection.look_alikes:
        job_log.outcomes.forget(path)
    async for relative, listing, _ in log.folders(Side.SOURCE):
        if relative and selection.holds(folder := roots.path(Side.SOURCE, relative)):
            entries = [entry for entry in listing.values() if entry.problem != NOT_AT_SOURCE]
            to_send = [
                entry for entry in entries if not entry.filtered and selection.holds(paths.join(folder, entry.name))
            ]
            note_listing(job_log.known, folder, entries, to_send)
