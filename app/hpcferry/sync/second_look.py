"""Looking again at the copies that a comparison found alike, when that was before an interruption or long ago."""

from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.comparison import Change, ComparedEntry, Comparison
from hpcferry.model.jobs.hop import Side
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import Listing, SyncLog
from hpcferry.system.tasks import for_each

_FOLDERS_AT_ONCE = 32


async def fail_copies_that_changed(
    destination: Endpoint, log: SyncLog, roots: SyncRoots, comparison: Comparison, tally: Tally, *, edits_count: bool
) -> None:
    """Without `edits_count`, only a copy that is missing fails."""
    not_alike = {one.path for one in comparison.differences if one.change not in (Change.SAME, Change.ATTRIBUTES)}

    def still_holds(source: ComparedEntry, copy: ComparedEntry, now: Entry | None) -> bool:
        return now is not None and (not edits_count or now.matches(copy) or now.matches(source))

    async def look(row: tuple[bytes, Listing, Listing | None]) -> None:
        folder, sources, copies = row[0], row[1], row[2] or {}
        alike = [
            source
            for name, source in sources.items()
            if name in copies and source.kind is not Kind.FOLDER and paths.join(folder, name) not in not_alike
        ]
        if not alike:
            return
        try:
            present = {one.name: one for one in await destination.list_folder(roots.path(Side.DESTINATION, folder))}
        except FileError:
            present = {}
        for source in alike:
            if not still_holds(source, copies[source.name], present.get(source.name)):
                path = roots.path(Side.SOURCE, paths.join(folder, source.name))
                reason = "Its copy was there at the comparison, but has been removed or changed since."
                tally.failed_after_all(path, FileError(path, reason, "Sync again."), source)

    await for_each(log.folders(Side.SOURCE), look, _FOLDERS_AT_ONCE)
