"""Watches a copy that streams, and offers the direct route if the copy is long and that route is clearly faster."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import cast

from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.jobs.direct_rates import known_rate
from hpcferry.jobs.rates import RateMeter
from hpcferry.jobs.services import Services
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FerryError
from hpcferry.model.jobs import faster_route
from hpcferry.model.jobs.direct import FILE_WEIGHT
from hpcferry.model.jobs.faster_route import DirectPath, DirectRate, FasterRoute
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.sites.site import Site
from hpcferry.routes.direct.pair import Center
from hpcferry.routes.direct.prospect import path_between_centers
from hpcferry.routes.presigned.pair import CenterAndStore
from hpcferry.routes.presigned.prospect import path_to_store
from hpcferry.routes.rounds.starter import Unsuitable
from hpcferry.routes.sides import Sides
from hpcferry.ssh.direct.starter import ShellGone

LOOK_SECONDS = 5.0
LOOKS_BEFORE_JUDGING = 4  # a stream needs some seconds to reach its speed
_AVERAGE_SECONDS = 120


def can_switch(request: Request) -> bool:
    """Whether the job is a copy between two sites whose route the user has left open."""
    is_between_sites = None not in (request.source_site, request.destination.site)
    is_plain_copy = request.action is Action.COPY and not (request.dry_run or request.in_place)
    is_within_one_site = request.source_site == request.destination.site
    return request.route is Route.AUTO and is_plain_copy and is_between_sites and not is_within_one_site


class RouteOffer:
    """`standing` is the offer, while there is one. `status` returns the job's latest status."""

    def __init__(
        self,
        job: StoredJob,
        sides: Sides,
        steps: PassSteps,
        tally: Tally,
        services: Services,
        status: Callable[[], JobStatus],
    ) -> None:
        self._job = job
        self._sides = sides
        self._steps = steps
        self._tally = tally
        self._services = services
        self._status = status
        self._meter = RateMeter(_AVERAGE_SECONDS)
        self._looks = 0
        self._is_declined = False
        self.standing: FasterRoute | None = None

    def decline(self) -> None:
        self._is_declined = True
        self.standing = None

    async def watch(self) -> None:
        """Makes the offer at most once, and keeps its times up to date. Then waits until cancelled."""
        request = self._job.request
        is_watched = self._services.offers_routes and not (request.saved_as or request.migration)
        if request.offer_route and is_watched and can_switch(request):
            # The transfer must not suffer from a failed look. It deals with a lost connection by itself.
            with contextlib.suppress(FerryError, ShellGone, Unsuitable):
                await self._offer()
            self.standing = None
        await asyncio.Event().wait()

    async def _offer(self) -> None:
        source, destination = [cast(Site, await self._sides.site(side)) for side in Side]
        rate = await known_rate(source, destination, self._services.lasting_database, self._services.presets)
        while not (faster_route.is_worth_offering(*await self._next_times(rate)) and (ends := self._open_endpoints())):
            pass
        path = await self._find_path((source, destination), ends)
        if not path:
            self._job.store_answer(offer_route=False)  # a center's firewall may take repeated probes for an attack
            return
        rate = faster_route.rate_along(path, rate)
        while not faster_route.is_worth_offering(*(times := await self._next_times(rate))):
            pass
        self._job.store_answer(offer_route=False)
        # Once the offer stands, a small change of the speed must not take it away under the user's mouse.
        while times[1] < times[0] and not self._is_declined:
            self.standing = FasterRoute(path, rate, *times, is_scanning=self._tally.are_totals_growing)
            times = await self._next_times(rate)

    async def _next_times(self, rate: DirectRate) -> tuple[float, float]:
        """Waits for the next measurement. Returns the seconds that are left on the stream and on the direct route."""
        tally = self._tally
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            status = self._status()
            if status.hop or not can_switch(self._job.request):
                raise Unsuitable("The job no longer uses the stream route.")
            if status.state is not JobState.RUNNING or status.stands_back:
                self._meter, self._looks, self.standing = RateMeter(_AVERAGE_SECONDS), 0, None
                continue
            work_rate = self._meter.update(time.monotonic(), tally.bytes_carried + FILE_WEIGHT * tally.files_copied)
            if work_rate:
                self._looks += 1
            if work_rate and self._looks >= LOOKS_BEFORE_JUDGING:
                progress = status.progress
                size, files = progress.bytes_total - progress.bytes_done, progress.files_total - progress.files_done
                # The offer should agree with the time left that the job shows. There is none while it scans.
                streaming = status.seconds_left or (size + FILE_WEIGHT * files) / work_rate
                return streaming, rate.seconds_for(size, files, self._steps.speed_limit)

    def _open_endpoints(self) -> tuple[Endpoint, Endpoint] | None:
        """Returns the job's endpoints, or None if looking around there would take a new login."""
        source, destination = (self._sides.last_connected.get(side) for side in Side)
        if not (source and destination and all(map(self._sides.is_connected, Side))):
            return None
        for ssh in filter(None, (source.ssh, destination.ssh)):
            if ssh.shell_is_elsewhere and ssh.shell_connection is ssh.connection:
                return None
        return source, destination

    async def _find_path(self, sites: tuple[Site, Site], ends: tuple[Endpoint, Endpoint]) -> DirectPath | None:
        request = self._job.request
        if store := next((site for site in sites if site.presigns), None):
            return await path_to_store(CenterAndStore.of(*ends), store, request)
        source, destination = map(Center.of, sites, ends)
        asked_for_codes = {
            site.name for site, side in zip(sites, Side, strict=True) if self._sides.asked_for_code(side)
        }
        return await path_between_centers(source, destination, request, self._job.tag, asked_for_codes=asked_for_codes)
