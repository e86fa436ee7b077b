"""Finding out which sides of a hop answer. A probe is a login, so none that gets through is wasted."""

import contextlib
import time
from collections.abc import Sequence

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import ConnectError, Unreachable, WrongNetwork
from hpcferry.model.jobs.hop import Side
from hpcferry.model.sites.checks import Step
from hpcferry.routes.hop.trip import Trip
from hpcferry.system.tasks import all_to_their_end
from hpcferry.vpn.switch import network_hint

QUICK_PROBE_SECONDS = 3.0  # a try that began before the switch can never succeed, so each is short
LONG_PROBE_SECONDS = 15.0
RARELY_SECONDS = 60.0
_LONG_PROBE_EVERY = 20


class SideFinder:
    def __init__(self, trip: Trip) -> None:
        self._trip = trip
        self.errors: dict[Side, Unreachable] = {}
        self.unattended = False
        self._tries = 0
        self._resting: dict[Side, tuple[float, object]] = {}  # until when, unless the network changes

    def hurry(self) -> None:
        """The user asked for it, so a login that failed may be tried again."""
        self._resting.clear()
        self.unattended = False

    async def answering(self, sides: Sequence[Side]) -> dict[Side, Endpoint]:
        """Raises `LoginFailed`."""
        self._tries += 1
        try:
            found = await all_to_their_end(map(self._probe, sides))
        finally:
            self.unattended = True
        return {side: endpoint for side, endpoint in zip(sides, found, strict=True) if endpoint}

    async def also(self, side: Side, *, log_in: bool) -> Endpoint | None:
        """A side that is not needed now. Nothing that goes wrong there holds the job up."""
        if log_in or self._trip.services.sites.is_connected(self._trip.site(side)):
            with contextlib.suppress(ConnectError):
                return await self._probe(side)
        return None

    async def _probe(self, side: Side) -> Endpoint | None:
        trip, record, hint = self._trip, self._trip.record, network_hint()
        site, (until, then) = trip.site(side), self._resting.get(side, (0.0, None))
        if time.monotonic() < until and hint == then and not trip.services.sites.is_connected(site):
            return None
        probe_timeout = QUICK_PROBE_SECONDS if self._tries % _LONG_PROBE_EVERY else LONG_PROBE_SECONDS
        known = record.source_address if side is Side.SOURCE else record.destination_address
        try:
            endpoint, address = await trip.services.sites.for_job(
                site, record.ssh_config, known, unattended=self.unattended, probe_timeout=probe_timeout
            )
        except Unreachable as error:
            self.errors[side] = error
            if isinstance(error, WrongNetwork) or error.step is Step.JUMP:  # these reach a server, which counts them
                self._resting[side] = time.monotonic() + RARELY_SECONDS, hint
            return None
        self.errors.pop(side, None)
        if side is Side.SOURCE:
            record.source_address = address
        else:
            record.destination_address = address
        trip.journal.save_request(record)
        return endpoint
