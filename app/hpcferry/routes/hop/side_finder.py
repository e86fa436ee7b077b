"""Finds out which sides of a hop answer. A probe is a login, so the job can use a successful probe's connection."""

import contextlib
import time
from collections.abc import Sequence

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sites import QUICK_PROBE_SECONDS
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import ConnectError, TurnedAway, Unreachable, WrongNetwork
from hpcferry.model.jobs.hop import Side
from hpcferry.model.sites.checks import Step
from hpcferry.routes.sides import Sides
from hpcferry.system.tasks import all_settled
from hpcferry.vpn.switch import network_hint

# Most probes are short, because a probe that began before a network switch cannot succeed.
# A few probes are long, for slow sites.
LONG_PROBE_SECONDS = 15.0
_LONG_PROBE_EVERY = 20
RARELY_SECONDS = 60.0  # between probes that reach a wrong host or a jump host, which may count the attempts
AFTER_REFUSAL_SECONDS = 15.0  # the shortest time for which sshd turns an address away


class SideFinder:
    def __init__(self, job: StoredJob, sides: Sides) -> None:
        self._job = job
        self._sides = sides
        self.errors: dict[Side, Unreachable] = {}  # why each side has not answered
        self._unattended = False
        self._tries = 0
        self._resting: dict[Side, tuple[float, object]] = {}  # until when a side is not probed, and on which network

    def hurry(self) -> None:
        """Lets the next probe run at once, even after a failed login, because the user has asked for another try."""
        self._resting.clear()
        self._unattended = False

    async def answering(self, sides: Sequence[Side]) -> dict[Side, Endpoint]:
        """Probes the sides once, and returns the endpoints of those that answer. Raises `LoginFailed`."""
        self._tries += 1
        try:
            found = await all_settled(map(self._probe, sides))
        finally:
            self._unattended = True
        return {side: endpoint for side, endpoint in zip(sides, found, strict=True) if endpoint}

    async def if_in_reach(self, side: Side, *, log_in: bool) -> Endpoint | None:
        """Probes a side that is not needed now. Returns None after any connection error, so the job continues."""
        if log_in or self._sides.is_connected(side):
            with contextlib.suppress(ConnectError):
                return await self._probe(side)
        return None

    async def _probe(self, side: Side) -> Endpoint | None:
        network = network_hint()
        rests_until, network_then = self._resting.get(side, (0.0, None))
        if time.monotonic() < rests_until and network == network_then and not self._sides.is_connected(side):
            return None
        timeout = QUICK_PROBE_SECONDS if self._tries % _LONG_PROBE_EVERY else LONG_PROBE_SECONDS
        try:
            endpoint = await self._sides.connect(side, unattended=self._unattended, probe_timeout=timeout)
        except Unreachable as error:
            self.errors[side] = error
            if isinstance(error, WrongNetwork) or error.step is Step.JUMP:
                self._resting[side] = time.monotonic() + RARELY_SECONDS, network
            elif isinstance(error, TurnedAway):
                self._resting[side] = time.monotonic() + AFTER_REFUSAL_SECONDS, network
            return None
        self.errors.pop(side, None)
        self._job.store_addresses()
        return endpoint
