"""The part of a move that happens back at the source: deleting what has arrived and is still unchanged."""

import contextlib

from hpcferry.core import paths
from hpcferry.core.entries import Kind
from hpcferry.core.errors import FileError, NotFound
from hpcferry.core.tasks import Shared, all_of, each
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkFree
from hpcferry.state.hop_log import Fate, Surveyed
from hpcferry.transfer.deliver import delete_source
from hpcferry.transfer.folders import remove_emptied
from hpcferry.transfer.hop import markers
from hpcferry.transfer.hop.trip import Trip
from hpcferry.transfer.verify import Checksums, shell_sees


async def delete_arrived(trip: Trip, source: Endpoint) -> None:
    """A file that only looked as if it had arrived becomes wanted again."""
    hop, sums = trip.hop, Checksums(source, trip.services.budget)
    if not (await hop.handed_over())[0]:
        return
    parents = {paths.parent(path) for path in trip.request.sources}
    in_place = all(await all_of(shell_sees(source, parent, trip.record.tag) for parent in parents))

    real = LinkFree(source)
    marked: dict[bytes, Shared[bool]] = {}

    async def require_proof(file: Surveyed) -> None:
        await real.require(file.folder)
        if file.folder not in marked:
            marked[file.folder] = Shared(markers.still_in(source, file.folder, trip.record.tag))
        # A file in a folder that took no marker was only copied if its name was free, and so is another file.
        if not (file.unproven or await marked[file.folder].result()):
            reason = "It was not deleted: the marker that proves the two sides to be different disks is gone."
            raise FileError(file.path, reason, "Retry to prove that anew.")

    async def delete(file: Surveyed) -> None:
        sent = file.sent
        try:
            await require_proof(file)
            if file.kind is Kind.LINK and await source.read_link(file.path) != file.link:
                raise FileError(file.path, "It changed after it was copied, so it was not deleted.")
            if (
                file.fate is Fate.LOOK_ALIKE
                and sent
                and await sums.differing(file.path, sent, file.size, in_place=in_place)
            ):
                hop.update(file.path, fate=Fate.DIFFERS, wanted=hop.record.passes)
                return
            await delete_source(source, sums, file.path, file, sent if file.fate is Fate.COPIED else None, in_place)
        except NotFound:
            pass  # deleted just before a crash, or by someone else
        except FileError as error:
            hop.update(file.path, fate=Fate.OPEN, error=error.words)
            trip.tally.counts.files_done -= 1
            trip.tally.failed(file.path, 0, error)
            return
        trip.log.note_arrival(file.folder, file, file.mtime, moved=True)
        hop.drop(file.path)

    await each(hop.to_delete(), delete, min(128, (await source.capacity()).files))


async def remove_folders(trip: Trip, source: Endpoint) -> None:
    """Level by level, deepest first."""
    hop, real = trip.hop, LinkFree(source)
    await markers.remove_all(source, trip.record, hop)
    levels: dict[int, list[bytes]] = {}
    async for folder in hop.folders():
        if folder.fate is Fate.COPIED:
            levels.setdefault(folder.path.count(b"/"), []).append(folder.path)

    async def remove(path: bytes) -> None:
        try:
            if not await hop.holds_anything(path):
                with contextlib.suppress(NotFound):
                    await real.require(path)
                    await remove_emptied(source, path)
                hop.drop(path)
        except FileError as error:
            trip.tally.found(0)
            trip.tally.failed(path, 0, error)

    for _, level in sorted(levels.items(), reverse=True):
        for first in range(0, len(level), 128):
            await all_of(map(remove, level[first : first + 128]))
