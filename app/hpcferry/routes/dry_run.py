"""The route of a dry run. It decides as a real pass does, and reports what would be sent. It writes nothing."""

from hpcferry.copy.delivery import Delivery, Result
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.destination.folders import list_copy
from hpcferry.copy.destination.preparation import list_destination_folder
from hpcferry.copy.gate.receipts import Receipt
from hpcferry.copy.items import Arrival, Folder, Item
from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.scope import SyncSelection
from hpcferry.copy.source.base import PassSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.upload import UploadRules
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.events import Emit, WouldCopy, WouldLeaveOut
from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs.request import Request
from hpcferry.routes.live_pass import LivePass
from hpcferry.routes.sides import Sides
from hpcferry.routes.stream import StreamRoute
from hpcferry.routes.waiting import Waiting


class DryRunRoute(StreamRoute):
    def __init__(
        self,
        sides: Sides,
        live_pass: LivePass,
        waiting: Waiting,
        job: StoredJob,
        steps: PassSteps,
        tally: Tally,
        emit: Emit,
    ) -> None:
        super().__init__(sides, live_pass, waiting)
        self._job = job
        self._steps = steps
        self._tally = tally
        self._emit = emit

    async def send(self, selection: SyncSelection | None) -> None:
        opened = await self._live_pass.open(*await self._sides.connect_both(), selection)
        request, source, destination = self._job.request, opened.source, opened.destination
        # A dry run must not write trial files, so it uses the manners that earlier jobs have found.
        destination.rules = UploadRules(destination.tag, await destination.times.manners_at(request.destination.path))
        present = {} if opened.missing else await list_destination_folder(request, opened.named, source, destination)
        delivery = _DryRunDelivery(request, source, destination, self._tally, self._emit)
        await self._steps.walk(delivery, opened.named, present, selection)


class _DryRunDelivery(Delivery):
    def __init__(
        self, request: Request, source: PassSource, destination: Destination, tally: Tally, emit: Emit
    ) -> None:
        super().__init__(request, source, destination, tally)
        self._emit = emit

    async def send_file(self, item: Item) -> Arrival:
        self._emit(WouldCopy(item.source, item.target, item.entry.data_size, item.replace))
        return Arrival(item.entry, item.target, item.entry.mtime, checked="")

    async def send_link(self, item: Item) -> Arrival:
        return await self.send_file(item)

    async def compare_file(self, item: Item, existing: Entry) -> Result:
        return Arrival(item.entry, item.target, existing.mtime, checked="", was_there=True)

    async def open_folder(self, folder: Folder, item: Item) -> dict[bytes, Entry]:
        is_there = item.existing and not item.replace
        return await list_copy(folder.target, self.source, self.destination) if is_there else {}

    def note_left_out(self, path: bytes) -> None:
        self._emit(WouldLeaveOut(path))

    async def require_folder(self, folder: Folder) -> None:
        """Checks nothing, because a dry run does not create the folders at the destination."""

    async def finish_folder(self, folder: Folder, item: Item) -> None:
        """Does nothing, because a dry run changes no folder."""

    async def hand_over_for_deletion(self, item: Item, arrival: Arrival) -> None:
        """Does nothing, because a dry run deletes nothing."""

    async def delete_source_file(self, receipt: Receipt, *, was_compared: bool) -> None:
        """Does nothing, because a dry run deletes nothing."""

    async def delete_source_folder(self, folder: Folder, item: Item) -> None:
        """Does nothing, because a dry run deletes nothing."""
