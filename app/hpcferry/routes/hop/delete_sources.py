"""The part of a move that happens back at the source: deleting what has arrived and is still unchanged."""

from hpcferry.copy.checksums import shell_sees
from hpcferry.copy.gate.receipts import CopyChanged, CopyInspector
from hpcferry.copy.gate.sources import ReceiptTooOld, SourceDiffers
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.outcome_log import Deletion
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.hop_log import MoveState, SurveyedEntry
from hpcferry.routes.hop.last_look import receipt_for
from hpcferry.routes.hop.trip import Trip
from hpcferry.system.tasks import SharedLookup, all_of, for_each, in_batches

_AT_ONCE = 128


async def delete_arrived(trip: Trip, source: Endpoint, destination: Endpoint | None) -> None:
    """`destination` is given if it happens to be in reach too. Sources whose receipts are too old stay for now."""
    hop, gate, folders = trip.hop, trip.gate_at(source), trip.folders_at(source)
    parents = {paths.parent(path) for path in trip.request.sources}
    shell_proven = all(await all_of(shell_sees(source, parent, trip.record.tag) for parent in parents))
    copies = CopyInspector(destination, trip.services.budget, shell_proven=False) if destination else None
    link_free = LinkCheck(source)
    is_marked = SharedLookup[bytes, bool](lambda folder: markers.still_in(source, folder, trip.record.tag))

    async def require_proof(file: SurveyedEntry) -> None:
        try:
            await link_free.require(file.folder)
        except NotFound:
            await folders.require_named()
            raise FileError(file.path, "Its copy has arrived, but its folder at the source has gone.") from None
        # A file in a folder that took no marker was only copied if its name was free, and so is another file.
        if not (file.unproven or await is_marked(file.folder)):
            await folders.require_named()
            reason = "It was not deleted: the marker that proves the two sides to be different disks is gone."
            raise FileError(file.path, reason, "Retry to prove that anew.")

    def fail(file: SurveyedEntry, error: FileError) -> None:
        hop.update(file.path, fate=MoveState.OPEN, error=error.words)
        trip.tally.counts.files_done -= 1
        trip.tally.failed(file.path, 0, error, file)

    async def delete(file: SurveyedEntry) -> None:
        try:
            await require_proof(file)
            await gate.delete(receipt_for(file, trip.last_look), copies, shell_proven=shell_proven)
        except NotFound:  # deleted just before a crash, or by someone else
            trip.log.outcomes.note_deletion(file.path, Deletion.DONE)
        except (ReceiptTooOld, CopyChanged):
            trip.last_look = None
            return
        except SourceDiffers as error:
            if file.fate is MoveState.LOOK_ALIKE and file.sent:  # it only looked as if it had arrived
                trip.log.outcomes.forget(file.path)
                hop.update(file.path, fate=MoveState.DIFFERS, wanted=hop.record.passes)
            else:
                fail(file, error)
            return
        except FileError as error:
            fail(file, error)
            return
        hop.drop(file.path)

    at_once = min(_AT_ONCE, (await source.capacity()).files)
    await for_each(hop.to_delete(), delete, at_once, until=lambda: not trip.has_current_look)


async def remove_folders(trip: Trip, source: Endpoint) -> None:
    """Level by level, deepest first."""
    hop, gate = trip.hop, trip.gate_at(source)
    await markers.remove_all(source, gate, trip.record, hop)
    levels: dict[int, list[bytes]] = {}
    async for folder in hop.folders():
        if folder.fate is MoveState.COPIED:
            levels.setdefault(folder.path.count(b"/"), []).append(folder.path)

    async def remove(path: bytes) -> None:
        try:
            if not await hop.holds_anything(path):
                await gate.remove_emptied(path)
                hop.drop(path)
        except FileError as error:
            trip.tally.found(0)
            trip.tally.failed(path, 0, error)

    for _, level in sorted(levels.items(), reverse=True):
        await in_batches(remove, level, _AT_ONCE)
