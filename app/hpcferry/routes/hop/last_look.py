"""The last look at a move's copies before the destination goes out of reach. Their sources go on the next visit."""

from hpcferry.copy.gate.receipts import CopyInspector, Moment, Receipt
from hpcferry.copy.one_file import TRIES
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError
from hpcferry.routes.hop.hop_log import MoveState, SurveyedEntry
from hpcferry.routes.hop.trip import Trip
from hpcferry.system.tasks import for_each

_AT_ONCE = 128


def receipt_for(file: SurveyedEntry, seen: Moment | None) -> Receipt:
    return Receipt(file.path, file, file.target, file.copy_mtime, file.sent, file.link, seen)


async def changed_copies(trip: Trip, destination: Endpoint, *, shell_proven: bool = False) -> list[SurveyedEntry]:
    """The caller has watched the destination since the copies were checked, so size and time are enough."""
    copies, changed = CopyInspector(destination, trip.services.budget, shell_proven=shell_proven), []

    async def look(file: SurveyedEntry) -> None:
        try:
            await copies.confirm(receipt_for(file, Moment.now()))
        except FileError:
            changed.append(file)

    await for_each(trip.hop.to_delete(), look, min(_AT_ONCE, (await destination.capacity()).files))
    return changed


def carry_again(trip: Trip, file: SurveyedEntry) -> bool:
    """False if that has happened too often, and the file has failed."""
    trip.tally.counts.files_done -= 1
    trip.log.outcomes.forget(file.path)
    if file.setbacks + 1 < TRIES:
        trip.hop.update(file.path, fate=MoveState.OPEN, setbacks=file.setbacks + 1, wanted=trip.hop.record.passes + 1)
        return True
    error = FileError(
        file.path,
        "It had arrived, but keeps being removed or changed at the destination.",
        "Retry when nothing else works on it there.",
    )
    trip.hop.update(file.path, fate=MoveState.OPEN, error=error.words)
    trip.tally.failed(file.path, 0, error, file)
    return False
