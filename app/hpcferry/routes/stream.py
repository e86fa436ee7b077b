"""The stream route: both sides are connected, and the bytes go through this computer's memory."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence

from hpcferry.copy.batches import BatchSender
from hpcferry.copy.scope import SyncSelection
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Action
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

    @property
    def can_begin_to_follow_links(self) -> bool:
        """A sync has compared the links as links, and a move may have deleted what they lead to."""
        is_plain_copy = self.request.action is Action.COPY and not self.request.follow_links
        return is_plain_copy and self.source.files.traits.follows_links

    async def warm_up(self, named: Mapping[bytes, Entry]) -> None:
        await self.source.prepare_for(named.values())

    async def prepare(self) -> None:
        await super().prepare()
        self.batches = BatchSender.if_possible(self.request, self.source, self.destination, self.tally)
