"""Waits and retries when a job is interrupted by a lost network, a login that needs the user, or a full disk."""

import contextlib
import math
import random
import time
from collections.abc import Awaitable, Callable

from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.sites import GIVE_UP_SECONDS, LONGEST_RETRY_SECONDS
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import ConnectError, LoginFailed, MustPause, OutOfSpace, TurnedAway, Unanswered, Unreachable
from hpcferry.model.events import Emit, NeedLogin, NeedNetwork, NeedRoom
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Route
from hpcferry.routes.sides import Sides
from hpcferry.routes.waiting import Waiting

ROOM_CHECK_SECONDS = 30


class Retries:
    """Repeats a job's work after each interruption.

    Without `wait_forever`, only a lost network is waited for, and only for a limited time.
    """

    def __init__(
        self, job: StoredJob, sides: Sides, tally: Tally, waiting: Waiting, emit: Emit, *, wait_forever: bool
    ) -> None:
        self._job = job
        self._sides = sides
        self._tally = tally
        self._waiting = waiting
        self._emit = emit
        self._wait_forever = wait_forever
        self._delay = 1.0
        self._last_progress: tuple[int, int] | None = None
        self._stuck_since = 0.0
        self.may_need_loads = False  # the job waits for one site while the other answers

    def could_hop_for(self, error: Unreachable) -> bool:
        """Whether carrying the files in loads would help, if the job's other site answers."""
        request = self._job.request
        sites = {self._sides.name(side) for side in Side}
        is_between_sites = len(sites - {None}) == len(Side) and error.site in sites
        streams = request.route in (Route.AUTO, Route.STREAM) and not request.dry_run
        return is_between_sites and streams and not isinstance(error, TurnedAway)

    async def until_done(self, work: Callable[[], Awaitable[None]], is_under_way: Callable[[], bool]) -> None:
        while True:
            try:
                await work()
                return
            except Unreachable as error:
                # Do not wait for a site before any connection has worked, because its address is probably mistyped.
                if not (self._sides.has_connected or (self._wait_forever and self._job.has_begun)):
                    raise
                try:
                    await self._wait_for_network(error)
                finally:
                    self.may_need_loads = False
            except LoginFailed as error:
                if not (self._wait_forever and (is_under_way() or isinstance(error, Unanswered))):
                    raise
                self._waiting.tell(f"Waiting for you to log in. {error.message}")
                self._emit(NeedLogin(self._job.id, error))
                await self._waiting.rest(math.inf, error.site)
            except OutOfSpace as error:
                if not self._wait_forever:
                    raise
                await self._wait_for_room(error)

    async def _wait_for_network(self, error: Unreachable) -> None:
        progress = self._tally.files_copied, self._tally.bytes_carried
        if progress != self._last_progress:
            self._last_progress = progress
            self._stuck_since = time.monotonic()
            self._delay = 1.0
        may_give_up = not (self._wait_forever or self._job.request.watch)
        if may_give_up and time.monotonic() - self._stuck_since > GIVE_UP_SECONDS:
            raise MustPause(error.message, "Resume the job when the network is back.") from error
        self._waiting.tell(f"{error.message} Trying again automatically.")
        # The first error may be that of a network which has gone for both sites.
        other_answers = self._delay > 1 and any(
            self._sides.name(side) != error.site and self._sides.is_connected(side) for side in Side
        )
        self.may_need_loads = other_answers and self.could_hop_for(error)
        refusal = error.message if isinstance(error, TurnedAway) else ""
        self._emit(NeedNetwork(self._job.id, error.site, refusal=refusal, may_need_loads=self.may_need_loads))
        await self._waiting.rest(self._delay * random.uniform(1, 1.2), error.site)  # centers block bursts of logins
        self._delay = min(2 * self._delay, LONGEST_RETRY_SECONDS)

    async def _wait_for_room(self, error: OutOfSpace) -> None:
        message = f"{error.message} Free some space there. The transfer then continues automatically."
        self._waiting.tell(message)
        self._emit(NeedRoom(self._job.id, message))
        while True:
            await self._waiting.rest(ROOM_CHECK_SECONDS)
            with contextlib.suppress(OutOfSpace):
                with contextlib.suppress(ConnectError):  # the next pass handles a failed connection
                    destination = await self._sides.connect(Side.DESTINATION, unattended=True)
                    await SpaceCheck(destination, self._job.tag).require_room(error.folder)
                return
