"""The stream route: both sides are connected, and the bytes go through this computer's memory."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence

from hpcferry.copy.batches import BatchSender
from hpcferry.copy.scope import SyncSelection
from hpcferry.endpoints.abilities import Batches
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs.hop import Side
from hpcferry.routes.base import BaseRoute
from hpcferry.routes.live_pass import LiveDelivery, LivePass
from hpcferry.routes.sides import Sides
from hpcferry.routes.waiting import Waiting


class StreamRoute(BaseRoute):
    def __init__(self, sides: Sides, live_pass: LivePass, waiting: Waiting) -> None:
        self._sides = sides
        self._live_pass = live_pass
        self._waiting = waiting

    async def send(self, selection: SyncSelection | None) -> None:
        source, destination = await self._sides.connect_both()
        await self._live_pass.run(source, destination, selection, StreamDelivery)

    @contextlib.asynccontextmanager
    async def reach(self, sides: Sequence[Side], why: str) -> AsyncIterator[dict[Side, Endpoint]]:
        source, destination = await self._sides.connect_both()
        self._waiting.end()
        yield {Side.SOURCE: source, Side.DESTINATION: destination}


class StreamDelivery(LiveDelivery):
    keeps_hard_links = True

    def _batch_abilities(self) -> tuple[Batches, Batches] | None:
        """Returns the batch abilities of the source and the destination, or None if the job cannot use batches.

        Batches are only for a plain copy between two sites. Within one site, the server copies faster by itself.
        """
        reader, writer = self.source.files.batches, self.destination.endpoint.batches
        if not (reader and writer) or self.request.is_move or self.source.is_at(self.destination.endpoint):
            return None
        return reader, writer

    async def warm_up(self, named: Mapping[bytes, Entry]) -> None:
        await self.source.prepare_for(named.values())

    async def prepare(self) -> None:
        await super().prepare()
        abilities, rules = self._batch_abilities(), self.destination.rules
        if abilities and rules.manners.writes_anywhere and rules.manners.time_step == 1 and not rules.in_place:
            self.batches = BatchSender(
                *abilities, self.source, self.destination, self.tally, checksums=self.request.checksums
            )
