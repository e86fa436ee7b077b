"""Checks again the copies that matched their sources, if the comparison was before an interruption or long ago."""

from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.comparison import Change, ComparedEntry, Comparison
from hpcferry.model.jobs.hop import Side
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import ComparedListing, SyncLog
from hpcferry.system.tasks import for_each

_FOLDERS_AT_ONCE = 32


async def fail_copies_that_changed(
    destination: Endpoint, log: SyncLog, roots: SyncRoots, comparison: Comparison, tally: Tally, *, edits_count: bool
) -> None:
    """Reports a failure for each file whose copy was removed or changed since the comparison.

    If `edits_count` is false, only a missing copy is a failure.
    """
    not_alike = {
        difference.path
        for difference in comparison.differences
        if difference.change not in (Change.SAME, Change.ATTRIBUTES)
    }

    def still_holds(source: ComparedEntry, copy: ComparedEntry, now: Entry | None) -> bool:
        return now is not None and (not edits_count or now.matches(copy) or now.matches(source))

    async def look(row: tuple[bytes, ComparedListing, ComparedListing | None]) -> None:
        folder = row[0]
        sources = row[1]
        copies = row[2] or {}
        alike = [
            source
            for name, source in sources.items()
            if name in copies and source.kind is not Kind.FOLDER and paths.join(folder, name) not in not_alike
        ]
        if not alike:
            return
        try:
            present = {
                entry.name: entry for entry in await destination.list_folder(roots.path(Side.DESTINATION, folder))
            }
        except FileError:
            present = {}
        for source in alike:
            if not still_holds(source, copies[source.name], present.get(source.name)):
                path = roots.path(Side.SOURCE, paths.join(folder, source.name))
                reason = "Its copy was there at the comparison, but has been removed or changed since."
                tally.failed_after_all(path, FileError(path, reason, "Sync again."), source)

    await for_each(log.folders(Side.SOURCE), look, _FOLDERS_AT_ONCE)
