"""Finding out which sides of a hop answer. A probe is a login, so none that gets through is wasted."""

import contextlib
import time
from collections.abc import Sequence

from hpcferry.core.checks import Step
from hpcferry.core.errors import ConnectError, Unreachable, WrongNetwork
from hpcferry.core.hop import Side
from hpcferry.core.tasks import all_to_their_end
from hpcferry.endpoints.base import Endpoint
from hpcferry.transfer.hop.trip import Trip
from hpcferry.vpn.switch import network_hint

QUICK_SECONDS = 3.0  # a try that began before the switch can never succeed, so each is short
PATIENT_SECONDS = 15.0
RARELY_SECONDS = 60.0
_PATIENT_EVERY = 20


class Finder:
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
        patience = QUICK_SECONDS if self._tries % _PATIENT_EVERY else PATIENT_SECONDS
        known = record.source_address if side is Side.SOURCE else record.destination_address
        try:
            endpoint, address = await trip.services.sites.for_job(
                site, record.ssh_config, known, unattended=self.unattended, patience=patience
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
