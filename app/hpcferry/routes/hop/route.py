"""One hop from start to end: go to the side that is needed, do what is due there, and ask for the next side."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator, Sequence

from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.scope import SyncSelection
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import CacheAway, Declined, MustPause, Unreachable
from hpcferry.model.events import Emit, NeedRoom
from hpcferry.model.jobs.hop import SIDES, HopEvent, HopStage, Phase, Side
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobStatus, Progress
from hpcferry.model.questions import Asker, ConfirmHop
from hpcferry.routes.base import BaseRoute
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.cache.packs import Damaged
from hpcferry.routes.hop.destination_visit import DestinationVisit
from hpcferry.routes.hop.forecast import Forecast
from hpcferry.routes.hop.hop_log import HopLog
from hpcferry.routes.hop.last_look import LastLook
from hpcferry.routes.hop.side_finder import SideFinder
from hpcferry.routes.hop.source_visit import SourceVisit
from hpcferry.routes.hop.switch_request import switch_request
from hpcferry.routes.hop.vpn_switching import Activity, HoppingJobs, Member
from hpcferry.routes.live_pass import LivePass
from hpcferry.routes.sides import Sides
from hpcferry.routes.stream import StreamDelivery
from hpcferry.routes.waiting import Waiting

PAUSE_SECONDS = 1.0  # between probes
_MOST_LOADS_WITHOUT_PROGRESS = 4


class HopRoute(BaseRoute):
    """The hop route. If the requested route is "auto", the job streams instead whenever both sides answer at once."""

    expects_absent_sites = True

    def __init__(
        self,
        *,
        job: StoredJob,
        sides: Sides,
        vpns: dict[Side, str],
        steps: PassSteps,
        live_pass: LivePass,
        hopping: HoppingJobs,
        tally: Tally,
        waiting: Waiting,
        asker: Asker,
        emit: Emit,
    ) -> None:
        self._job = job
        self._sides = sides
        self._vpns = vpns
        self._steps = steps
        self._live_pass = live_pass
        self._hopping = hopping
        self._cache = hopping.cache
        self._tally = tally
        self._waiting = waiting
        self._asker = asker
        self._emit = emit
        self._log = HopLog(job.database, job.id)
        self._finder = SideFinder(job, sides)
        self._forecast = Forecast(job, self._log, self._cache)
        self._last_look = LastLook(self._log, steps)
        self._source_visit = SourceVisit(job, self._log, steps, self._last_look, self._cache, tally)
        self._destination_visit = DestinationVisit(job, self._log, steps, self._last_look, self._cache, tally)
        self._may_stream = job.request.route is Route.AUTO
        self._is_streaming = self._may_stream  # until it is known that the job must hop
        self._working_at: Side | None = None
        self._stage = HopStage.PREPARING
        self._carried_before_visit = 0
        self._carried_before_delivery = 0
        self._progress_before_visit = tally.progress
        self._switch_message: str | None = None
        self._wanted_before = (0, 0)
        self._loads_without_progress = 0

    def describe(self, status: JobStatus) -> JobStatus:
        if self._is_streaming:
            return status
        delivered = 0 if self._working_at is Side.SOURCE else self._tally.bytes_carried - self._carried_before_delivery
        stage = self._stage if self._working_at else HopStage.PREPARING
        hop = self._forecast.status(self._working_at, delivered, status.rate)
        hop = dataclasses.replace(hop, stage=stage, asks_for_switch=self._waiting.reason == self._switch_message)
        progress = status.progress
        if stage is HopStage.DELIVERING and (status.scanning or not self._carried_in_visit):
            progress = self._not_behind_last_visit(progress)
        in_cache = min(self._log.record.load_size - delivered, progress.bytes_total - progress.bytes_done)
        progress = dataclasses.replace(progress, bytes_in_cache=max(0, in_cache))
        return dataclasses.replace(status, hop=hop, progress=progress, seconds_left=None)

    def _not_behind_last_visit(self, progress: Progress) -> Progress:
        """A delivery may count all files afresh. Until it has found them again, the earlier counts are the better."""
        before = self._progress_before_visit
        total = max(progress.bytes_total, before.bytes_total)
        return dataclasses.replace(
            progress,
            bytes_done=min(total, max(progress.bytes_done, before.bytes_done + self._carried_in_visit)),
            bytes_total=total,
            files_done=max(progress.files_done, before.files_done),
            files_total=max(progress.files_total, before.files_total),
        )

    def hurry(self) -> None:
        self._finder.hurry()
        self._hopping.ask_again()

    @property
    def _phase(self) -> Phase:
        return self._log.record.phase

    @property
    def _carried_in_visit(self) -> int:
        return self._tally.bytes_carried - self._carried_before_visit

    @contextlib.asynccontextmanager
    async def reach(self, sides: Sequence[Side], why: str) -> AsyncIterator[dict[Side, Endpoint]]:
        with self._hopping.joined(self._job.id, self._vpns.values()) as member:
            found = await self._wait_for_a_side(member, sides, why)
            for other in set(Side) - set(sides):
                if endpoint := await self._finder.if_in_reach(other, log_in=False):
                    found[other] = endpoint
            self._sides.has_connected = True
            yield found

    async def send(self, selection: SyncSelection | None) -> None:
        while True:
            # Wait before joining, so that this job does not take the cache or its space from an earlier job.
            await self._waiting.take_turn(self._job)
            with self._hopping.joined(self._job.id, self._vpns.values()) as member:
                if await self._visit_until_done(member, selection):
                    return

    async def _visit_until_done(self, member: Member, selection: SyncSelection | None) -> bool:
        """Visits the sides until the hop is done, and returns True.

        Returns False earlier if the resolved paths show that another job works on the same folders.
        """
        await self._log.load()
        self._destination_visit.require_whole_pass()
        await self._forecast.count_wanted()
        self._tally.scanning = False
        while self._phase is not Phase.DONE:
            if await self._job.claim_paths():
                return False
            try:
                if await self._next_visit(member, selection):
                    return True
            except Unreachable:
                self._last_look.forget()
                await self._waiting.rest(PAUSE_SECONDS)
            except CacheAway as error:
                await self._wait_for_cache_disk(member, error)
            except Damaged:  # a pack vanished while it was being filled
                await self._cache.drop(self._job.id)
            finally:
                self._working_at = None
        await self._hopping.free_cache_of(self._job.id)
        await self._log.clear()
        return True

    async def _next_visit(self, member: Member, selection: SyncSelection | None) -> bool:
        """Waits for the side that is needed next, and visits it. Returns True if the job was finished by streaming."""
        member.activity = Activity.TRYING
        if await self._must_look_again():
            self._last_look.forget()
            await self._log.note(HopEvent.LOOK_TOO_OLD)
        if self._phase is not Phase.NEW or not self._may_stream:
            await self._take_cache(member)
        if not (found := await self._wait_for_a_side(member, SIDES[self._phase])):
            return False
        if self._may_stream and self._phase in (Phase.NEW, Phase.FETCH):
            for other in set(Side) - set(SIDES[self._phase]):
                if endpoint := await self._finder.if_in_reach(other, log_in=True):
                    found[other] = endpoint
            if len(found) == len(Side):
                await self._stream(member, found[Side.SOURCE], found[Side.DESTINATION], selection)
                return True
        self._is_streaming = False
        await self._take_cache(member)
        if side := next((side for side in SIDES[self._phase] if side in found), None):
            await self._visit(member, side, found[side], selection)
        return False

    async def _must_look_again(self) -> bool:
        """Whether only deleting is left to do, but the copies were last seen before an interruption or long ago."""
        return self._phase is Phase.CLEAR and not self._last_look.is_current and await self._log.has_sources_to_delete()

    # Waiting

    async def _wait_for_a_side(self, member: Member, sides: Sequence[Side], why: str = "") -> dict[Side, Endpoint]:
        """Waits until at least one of the sides answers, and returns the endpoints of those that do.

        Returns an empty dict if a move must first check its copies at the destination again.
        """
        member.activity = Activity.TRYING
        while not (found := await self._finder.answering(sides)):
            if self._job.request.is_move:
                await self._last_look.keep_fresh(self._finder)
            if not why and await self._must_look_again():
                return {}
            member.activity = Activity.WAITING
            self._is_streaming = False
            side = Side.SOURCE if Side.SOURCE in sides else Side.DESTINATION
            status, error = self._forecast.status(None, 0, 0), self._finder.errors.get(side)
            need = switch_request(self._job, self._log.record, status, side, self._vpns, error, why)
            self._switch_message = need.message
            self._waiting.tell(need.message)
            await self._hopping.ask_for_switch(member, need)
            await self._waiting.rest(PAUSE_SECONDS, need.site)
        self._hopping.begin_work(member)
        self._waiting.end()
        return found

    async def _take_cache(self, member: Member) -> None:
        job, record, activity = self._job, self._log.record, member.activity
        while not self._cache.try_to_own():
            member.activity = Activity.ASIDE
            self._waiting.tell("Waiting for another window or command, which is using the cache.")
            await asyncio.sleep(PAUSE_SECONDS)
        member.activity = activity
        await self._cache.open()
        await self._forecast.read_cache_limit()
        if not record.has_load:
            await self._cache.drop(job.id)
        elif not self._cache.used_by(job.id):
            await self._cache.drop(job.id)
            record.has_load, record.load_size = False, 0
            await self._log.note(HopEvent.CACHE_LOST)
        elif self._phase is Phase.PART:
            await self._forecast.measure_partial_load()
        member.has_load_for = job.request.destination.site if self._phase is Phase.DELIVER else None

    async def _wait_for_cache_disk(self, member: Member, error: CacheAway) -> None:
        member.activity = Activity.ASIDE
        self._waiting.tell(str(error))
        self._emit(NeedRoom(self._job.id, str(error)))
        while True:
            await self._waiting.rest(PAUSE_SECONDS)
            with contextlib.suppress(CacheAway):
                return await self._cache.open()

    async def _wait_for_room_in_cache(self, member: Member) -> None:
        member.activity = Activity.ASIDE
        self._working_at = None
        if self._cache.holders:
            self._waiting.tell("Waiting until another transfer has delivered its load.")
        else:
            self._waiting.tell("The cache's disk is full.")
        while True:
            await self._waiting.rest(PAUSE_SECONDS)
            await self._forecast.read_cache_limit()
            if self._cache.has_room(self._forecast.cache_limit) or await self._hopping.evict_one():
                return

    # Visits

    async def _stream(
        self, member: Member, source: Endpoint, destination: Endpoint, selection: SyncSelection | None
    ) -> None:
        member.activity = Activity.ASIDE
        self._is_streaming = True
        await markers.remove_all(source, self._steps.source_at(source).gate, self._job, self._log)
        await self._log.clear()
        await self._live_pass.run(source, destination, selection, StreamDelivery)

    async def _visit(self, member: Member, side: Side, endpoint: Endpoint, selection: SyncSelection | None) -> None:
        self._forecast.note_login(side, asked_for_code=self._sides.asked_for_code(side))
        self._working_at = side
        self._carried_before_visit = self._tally.bytes_carried
        self._progress_before_visit = self._tally.progress
        if side is Side.SOURCE:
            try:
                await self._at_source(member, endpoint, selection)
            finally:
                self._carried_before_delivery = self._tally.bytes_carried
        elif self._phase is Phase.NEW:
            self._stage = HopStage.LOOKING
            await self._destination_visit.survey(endpoint, selection)
        else:
            self._stage = HopStage.DELIVERING
            await self._deliver(member, endpoint, selection)

    async def _at_source(self, member: Member, source: Endpoint, selection: SyncSelection | None) -> None:
        self._stage = HopStage.PREPARING if self._log.record.scanned else HopStage.LOOKING
        await self._source_visit.arrive(source, selection)
        if self._last_look.is_current and await self._log.has_sources_to_delete():
            self._stage = HopStage.DELETING
            destination = await self._finder.if_in_reach(Side.DESTINATION, log_in=False)
            await self._source_visit.delete_arrived(source, destination)
        if self._phase is Phase.CLEAR and await self._source_visit.try_to_finish_move(source):
            return
        self._stage = HopStage.PREPARING
        files = await self._forecast.count_wanted()
        await self._forecast.check_free_space()
        await self._confirm(files)
        await self._hopping.let_deliveries_go_first(self._job.request.source_site)
        self._stage = HopStage.FETCHING
        began = time.monotonic()
        while not (is_complete := await self._source_visit.fetch(source, self._forecast.cache_limit, selection)):
            if not await self._hopping.evict_one():
                break
        self._forecast.note_rate(Side.SOURCE, self._carried_in_visit, time.monotonic() - began)
        self._destination_visit.is_last_load = is_complete
        if is_complete or self._log.record.has_load:
            await self._log.note(HopEvent.LOADED)
        else:
            await self._wait_for_room_in_cache(member)

    async def _confirm(self, files: int) -> None:
        if files and not (self._log.record.confirmed or self._job.request.unattended):
            question = ConfirmHop(self._job.id, self._job.request, await self._forecast.plan(files))
            if not await self._asker.ask(question):
                raise Declined
            self._log.record.confirmed = True
            await self._log.save()

    async def _deliver(self, member: Member, destination: Endpoint, selection: SyncSelection | None) -> None:
        began = time.monotonic()
        is_first_pass_of_a_copy = not (self._job.request.is_move or self._log.record.passes)
        source = await self._finder.if_in_reach(Side.SOURCE, log_in=False) if is_first_pass_of_a_copy else None
        await self._destination_visit.deliver(destination, source, selection)
        member.has_load_for = None
        self._forecast.note_rate(Side.DESTINATION, self._carried_in_visit, time.monotonic() - began)
        self._require_progress(await self._forecast.count_wanted())
        await self._forecast.check_free_space()

    def _require_progress(self, files_wanted: int) -> None:
        """Pauses the job if several loads in a row have made no progress, whatever the cause.

        Otherwise the user would be asked to switch networks without end.
        """
        wanted = (files_wanted, self._forecast.bytes_wanted)
        is_stuck = files_wanted and wanted == self._wanted_before
        self._loads_without_progress = self._loads_without_progress + 1 if is_stuck else 0
        self._wanted_before = wanted
        if self._loads_without_progress >= _MOST_LOADS_WITHOUT_PROGRESS:
            raise MustPause(
                f"The last {_MOST_LOADS_WITHOUT_PROGRESS} loads have brought no file closer to its destination.",
                "Cancel this job and start it again. Files that have arrived are not sent twice.",
            )
