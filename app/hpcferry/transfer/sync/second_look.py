"""Looking again at the copies that a comparison found alike, when that was before an interruption or long ago."""

from hpcferry.core import paths
from hpcferry.core.comparison import Change, Comparison, Seen
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.errors import FileError
from hpcferry.core.hop import Side
from hpcferry.core.tasks import each
from hpcferry.endpoints.base import Endpoint
from hpcferry.state.sync_log import Listing, SyncLog
from hpcferry.transfer.sync.survey import Tops
from hpcferry.transfer.tally import Tally

_FOLDERS_AT_ONCE = 32


async def fail_copies_that_changed(
    destination: Endpoint, log: SyncLog, tops: Tops, comparison: Comparison, tally: Tally, *, edits_count: bool
) -> None:
    """Without `edits_count`, only a copy that is missing fails."""
    not_alike = {one.path for one in comparison.differences if one.change not in (Change.SAME, Change.ATTRIBUTES)}

    def still_holds(source: Seen, copy: Seen, now: Entry | None) -> bool:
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
            present = {one.name: one for one in await destination.list_folder(tops.path(Side.DESTINATION, folder))}
        except FileError:
            present = {}
        for source in alike:
            if not still_holds(source, copies[source.name], present.get(source.name)):
                path = tops.path(Side.SOURCE, paths.join(folder, source.name))
                reason = "Its copy was there at the comparison, but has been removed or changed since."
                tally.failed(path, 0, FileError(path, reason, "Sync again."), source)

    await each(log.folders(Side.SOURCE), look, _FOLDERS_AT_ONCE)
