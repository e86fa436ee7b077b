"""One hop from start to end: go to whichever side is needed and answers, do what is due there, and ask for the next."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from hpcferry.copy.gate.receipts import Moment
from hpcferry.copy.gate.sources import lock_again
from hpcferry.copy.items import Declined
from hpcferry.copy.one_pass import job_in_the_way, run_pass, take_turn
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import CacheAway, MustPause, Unreachable, WrongNetwork
from hpcferry.model.events import NeedNetwork, NeedRoom
from hpcferry.model.files.locations import site_label
from hpcferry.model.jobs.hop import SIDES, HopEvent, HopStatus, Phase, Side
from hpcferry.model.jobs.request import Route
from hpcferry.model.questions import ConfirmHop
from hpcferry.routes.hop import delete_sources, forecast, markers
from hpcferry.routes.hop.cache.packs import Damaged
from hpcferry.routes.hop.deliver import unload
from hpcferry.routes.hop.fetch import Fill
from hpcferry.routes.hop.last_look import changed_copies
from hpcferry.routes.hop.side_finder import SideFinder
from hpcferry.routes.hop.survey import survey_destination, survey_source
from hpcferry.routes.hop.trip import Trip
from hpcferry.routes.hop.visits import Activity, Member, Visits

PAUSE_SECONDS = 1.0  # between probes
WATCH_SECONDS = 60.0  # between looks at a move's copies, while the user has not switched yet
_MOST_LOADS_IN_VAIN = 4

Rest = Callable[[float, str | None], Awaitable[None]]  # ends early when the user or a login to that site hurries it


class Hop:
    def __init__(self, trip: Trip, visits: Visits, vpns: dict[Side, str], rest: Rest) -> None:
        self._trip, self._visits, self._vpns, self._rest = trip, visits, vpns, rest
        self.finder = SideFinder(trip)
        self._working_at: Side | None = None
        self._carried_before = 0
        self._wanted_before, self._loads_in_vain = (0, 0), 0
        self._asked: str | None = None
        self._watch_seconds = WATCH_SECONDS
        self._streaming = self._may_stream = trip.request.route is Route.AUTO

    def status(self, rate: float) -> HopStatus | None:
        """None while the job streams, or may yet."""
        carried = self._trip.tally.bytes_carried - self._carried_before
        if self._streaming:
            return None
        status = forecast.status_of(self._trip, self._working_at, carried, rate)
        return dataclasses.replace(status, asks_for_switch=self._trip.record.message == self._asked)

    @property
    def _phase(self) -> Phase:
        return self._trip.hop.record.phase

    async def run(self) -> None:
        """It waits for its turn as no member, so that it keeps neither the cache nor room in it from the job ahead."""
        while True:
            await take_turn(self._trip.journal, self._trip.record, self._trip.waiting)
            if await self._run_in_turn():
                return

    async def _run_in_turn(self) -> bool:
        """False if another job has come to be in the way, now that more is known of the paths."""
        trip = self._trip
        with self._visits.joined(trip.record.id) as member:
            member.vpns = set(filter(None, self._vpns.values()))
            await trip.hop.load()
            await trip.count_wanted()
            trip.tally.scanning = False
            while self._phase is not Phase.DONE:
                if await job_in_the_way(trip.journal, trip.record):
                    return False
                try:
                    if await self._next_visit(member):
                        return True
                except Unreachable:
                    trip.last_look = None
                    await self._rest(PAUSE_SECONDS, None)
                except CacheAway as error:
                    await self._wait_for_cache(member, error)
                except Damaged:  # a pack vanished while it was being filled
                    await trip.cache.drop(trip.record.id)
                finally:
                    self._working_at = None
            await self._visits.free(trip.record.id)
            await trip.hop.clear()
        return True

    async def _next_visit(self, member: Member) -> bool:
        """True if the job came to its end by streaming."""
        member.stage = Activity.TRYING
        if await self._must_look_again():
            self._trip.last_look = None
            await self._trip.hop.note(HopEvent.LOOK_TOO_OLD)
        if self._phase is not Phase.NEW or not self._may_stream:
            await self._take_cache(member)
        if not (found := await self._wait_for_a_side(member, SIDES[self._phase])):
            return False
        if self._may_stream and self._phase in (Phase.NEW, Phase.FETCH):
            other = next((side for side in Side if side not in SIDES[self._phase]), None)
            if other and (endpoint := await self.finder.also(other, log_in=True)):
                found[other] = endpoint
            if len(found) == len(Side):
                await self._stream(member, found[Side.SOURCE], found[Side.DESTINATION])
                return True
        self._streaming = False
        await self._take_cache(member)
        if side := next((side for side in SIDES[self._phase] if side in found), None):
            await self._visit(member, side, found[side])
        return False

    async def _must_look_again(self) -> bool:
        """Whether only deleting is left to do, but the copies were last seen before an interruption or long ago."""
        trip = self._trip
        return self._phase is Phase.CLEAR and not trip.has_current_look and bool((await trip.hop.handed_over())[0])

    async def _keep_watching_copies(self) -> None:
        """A user may switch hours after being asked. Until then the destination answers, and the look stays new."""
        trip = self._trip
        if not (trip.moving and trip.last_look and trip.has_current_look) or trip.last_look.age < self._watch_seconds:
            return
        with contextlib.suppress(Unreachable):  # the user is switching
            if destination := await self.finder.also(Side.DESTINATION, log_in=False):
                began = Moment.now()
                trip.last_look = None if await changed_copies(trip, destination) else began
                self._watch_seconds = min(max(WATCH_SECONDS, 10 * began.age), 15 * WATCH_SECONDS)

    async def _take_cache(self, member: Member) -> None:
        trip, record, stage = self._trip, self._trip.hop.record, member.stage
        while not trip.cache.try_to_own():
            member.stage = Activity.ASIDE
            trip.waiting("Waiting for another window or command, which is using the cache.")
            await asyncio.sleep(PAUSE_SECONDS)
        member.stage = stage
        await trip.cache.open()
        trip.limit = await trip.cache.limit(trip.request.cache_limit)
        if not record.has_load:
            await trip.cache.drop(trip.record.id)
        elif not trip.cache.used_by(trip.record.id):
            await trip.cache.drop(trip.record.id)
            record.has_load, record.load_size = False, 0
            await trip.hop.note(HopEvent.CACHE_LOST)
        member.has_load_for = trip.site(Side.DESTINATION) if self._phase is Phase.DELIVER else None

    async def _wait_for_cache(self, member: Member, error: CacheAway) -> None:
        member.stage = Activity.ASIDE
        self._trip.waiting(str(error))
        self._trip.services.emit(NeedRoom(self._trip.record.id, str(error)))
        while True:
            await self._rest(PAUSE_SECONDS, None)
            try:
                return await self._trip.cache.open()
            except CacheAway:
                continue

    @contextlib.asynccontextmanager
    async def reach(self, sides: Sequence[Side], why: str) -> AsyncIterator[dict[Side, Endpoint]]:
        """A visit that carries nothing. `why` holds {site}."""
        with self._visits.joined(self._trip.record.id) as member:
            member.vpns = set(filter(None, self._vpns.values()))
            found = await self._wait_for_a_side(member, sides, why)
            for other in set(Side) - set(sides):
                if endpoint := await self.finder.also(other, log_in=False):
                    found[other] = endpoint
            yield found

    async def _wait_for_a_side(self, member: Member, sides: Sequence[Side], why: str = "") -> dict[Side, Endpoint]:
        """Returns nothing if the job has come to need the other side meanwhile."""
        trip = self._trip
        member.stage = Activity.TRYING
        while not (found := await self.finder.answering(sides)):
            await self._keep_watching_copies()
            if not why and await self._must_look_again():
                return {}
            member.stage, self._streaming = Activity.WAITING, False
            need = self._need(Side.SOURCE if Side.SOURCE in sides else Side.DESTINATION, why)
            self._asked = need.message
            trip.waiting(need.message)
            await self._visits.ask_for(member, need)
            await self._rest(PAUSE_SECONDS, need.site)
        self._visits.begin_work(member)
        trip.waiting(None)
        return found

    def _need(self, side: Side, why: str) -> NeedNetwork:
        trip, status = self._trip, forecast.status_of(self._trip, None, 0, 0)
        site, vpn, load = site_label(trip.site(side)), self._vpns[side], status.load_text
        error, scanned = self.finder.errors.get(side), trip.hop.record.scanned
        why = (
            why.format(site=site)
            or {
                Phase.NEW: error.message if error and not vpn else f"{site} does not answer.",
                Phase.FETCH: f"{load.capitalize() if scanned else 'The first load'} is next, from {site}.",
                Phase.PART: f"{site} stopped answering during {load}.",
                Phase.DELIVER: f"The copies on {site} must be checked before any original is deleted."
                if trip.moving and trip.hop.record.passes and not trip.hop.record.has_load
                else f"{load.capitalize()} is on this computer, for {site}.",
                Phase.CLEAR: f"Everything has arrived. The originals on {site} can now be deleted.",
            }[self._phase]
        )
        other = next((name for name in self._vpns.values() if name and name != vpn), "")
        action = (
            f"Switch to the {vpn} VPN."
            if vpn
            else f"Leave the {other} VPN."
            if other
            else f"Switch to a network that reaches {site}."
        )
        message = f"{error.message} {action}" if isinstance(error, WrongNetwork) else f"{why} {action}"
        stops = (site_label(trip.site(Side.SOURCE)), site_label(trip.site(Side.DESTINATION)))
        return NeedNetwork(trip.record.id, site, message, vpn, dataclasses.replace(status, cached=0), stops)

    async def _stream(self, member: Member, source: Endpoint, destination: Endpoint) -> None:
        trip = self._trip
        member.stage, self._streaming = Activity.ASIDE, True
        await markers.remove_all(source, trip.gate_at(source), trip.record, trip.hop)
        await trip.hop.clear()
        await run_pass(trip.run(source, destination), trip.waiting)

    async def _visit(self, member: Member, side: Side, endpoint: Endpoint) -> None:
        trip = self._trip
        forecast.note_login(trip, side)
        self._working_at, self._carried_before, began = side, trip.tally.bytes_carried, time.monotonic()
        if side is Side.SOURCE:
            began = await self._at_source(member, endpoint)
        elif self._phase is Phase.NEW:
            await survey_destination(trip, endpoint)
            await trip.hop.note(HopEvent.SURVEYED)
        else:
            at_once = not (trip.moving or trip.hop.record.passes)
            await unload(trip, endpoint, await self.finder.also(Side.SOURCE, log_in=False) if at_once else None)
            member.has_load_for = None
            self._require_progress(await trip.count_wanted())
            await forecast.check_room(trip)
        forecast.note_rate(trip, side, trip.tally.bytes_carried - self._carried_before, time.monotonic() - began)

    def _require_progress(self, files_wanted: int) -> None:
        """Whatever the cause may be, the user is not sent back and forth for nothing."""
        wanted = (files_wanted, self._trip.bytes_wanted)
        self._loads_in_vain = self._loads_in_vain + 1 if files_wanted and wanted == self._wanted_before else 0
        self._wanted_before = wanted
        if self._loads_in_vain >= _MOST_LOADS_IN_VAIN:
            raise MustPause(
                f"The last {_MOST_LOADS_IN_VAIN} loads have brought no file closer to its destination.",
                "Cancel this job and start it again. Files that have arrived are not sent twice.",
            )

    async def _at_source(self, member: Member, source: Endpoint) -> float:
        """Returns when it began to fetch."""
        trip, hop = self._trip, self._trip.hop
        await lock_again(source, trip.log)
        if hop.record.scanned:
            await trip.folders_at(source).require_named()
        else:
            await survey_source(trip, source)
        if trip.has_current_look and (await hop.handed_over())[0]:
            await delete_sources.delete_arrived(trip, source, await self.finder.also(Side.DESTINATION, log_in=False))
        await lock_again(source, trip.log)
        if self._phase is Phase.CLEAR:
            if (await hop.wanted_totals(trip.request.on_conflict))[0]:
                await hop.note(HopEvent.MORE_WANTED)
            elif (await hop.handed_over())[0]:
                await hop.note(HopEvent.LOOK_TOO_OLD)
                return 0
            else:
                await delete_sources.remove_folders(trip, source)
                await lock_again(source, trip.log)
                await hop.note(HopEvent.CLEARED)
                return 0
        files = await trip.count_wanted()
        await forecast.check_room(trip)
        await self._confirm(member, files)
        await self._visits.let_deliveries_go_first(trip.site(Side.SOURCE))
        began = time.monotonic()
        while not (complete := await Fill(trip, source).run()) and await self._visits.evict_one():
            pass
        if complete or hop.record.has_load:
            await hop.note(HopEvent.LOADED)
        else:
            await self._wait_for_room(member)
        return began

    async def _confirm(self, member: Member, files: int) -> None:
        trip = self._trip
        if files and not trip.hop.record.confirmed:
            question = ConfirmHop(trip.record.id, trip.request, await forecast.plan_for(trip, files))
            if not await trip.services.asker.ask(question):
                raise Declined
            trip.hop.record.confirmed = True
            await trip.hop.save()

    async def _wait_for_room(self, member: Member) -> None:
        trip = self._trip
        member.stage, self._working_at = Activity.ASIDE, None
        others = bool(trip.cache.holders)
        trip.waiting(
            "Waiting until another transfer has delivered its load." if others else "The cache's disk is full."
        )
        while True:
            await self._rest(PAUSE_SECONDS, None)
            trip.limit = await trip.cache.limit(trip.request.cache_limit)
            if trip.cache.has_room(trip.limit) or await self._visits.evict_one():
                return
