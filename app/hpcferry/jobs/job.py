"""One run of one job: starting its route, reporting its progress, and judging how it has ended."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Awaitable, Callable

from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.tally import Tally
from hpcferry.jobs.bottleneck import BottleneckWatch
from hpcferry.jobs.direct_rates import RateRecorder
from hpcferry.jobs.pacing import JobBudget
from hpcferry.jobs.progress import ProgressMeter
from hpcferry.jobs.retries import Retries
from hpcferry.jobs.route_offer import RouteOffer
from hpcferry.jobs.routing import route_for
from hpcferry.jobs.run_record import RunRecord
from hpcferry.jobs.services import Services
from hpcferry.jobs.site_settings import SiteSettings
from hpcferry.jobs.stalls import StallWatch
from hpcferry.jobs.switching import SwitchingAsker
from hpcferry.journal.activity_log import ActivityLog
from hpcferry.journal.destination_times import DestinationTimes
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import (
    ConnectError,
    Declined,
    FerryError,
    FileError,
    FolderGone,
    MustPause,
    Refused,
    StartOver,
    Unreachable,
    as_ferry_error,
)
from hpcferry.model.events import JobChanged, RunEnded
from hpcferry.model.jobs.details import Snapshot
from hpcferry.model.jobs.outcomes import Outcomes
from hpcferry.model.jobs.status import JobState, Progress
from hpcferry.routes.base import BaseRoute
from hpcferry.routes.sides import Sides
from hpcferry.routes.waiting import Waiting
from hpcferry.sync.sync import Sync
from hpcferry.sync.watch import Watch
from hpcferry.system.tasks import all_of, first_of

_REPORT_SECONDS = 0.1
_REPORT_SECONDS_WHILE_WATCHING = 0.5


class Job:
    """Runs a job once, until it ends or is stopped. The caller must own the job's lock.

    `is_switch` says that the user has just accepted the offer of the direct route.
    """

    def __init__(
        self, services: Services, journal: Journal, record: JobRecord, budget: JobBudget, *, is_switch: bool
    ) -> None:
        self._switch = SwitchingAsker(services.asker, services.emit) if is_switch else None
        if self._switch:
            services = dataclasses.replace(services, asker=self._switch)
        self.record = record
        self.waiting = Waiting(record)
        self._services = services
        self._journal = journal
        self._budget = budget
        self._stored = StoredJob(journal, record)
        self._tally = Tally(record.id, self._stored.log, services.emit, record.progress)
        self._sides = Sides(services.sites, record, self._tally.warn)
        self._times = DestinationTimes(services.lasting_database, record.request.destination.site)
        self._steps = PassSteps(self._stored, self._tally, services.asker, budget, self._times)
        self.offer = RouteOffer(self._stored, self._sides, self._steps, self._tally, services, lambda: self.status)
        self._bottleneck = BottleneckWatch(self._tally, budget, self._sides)
        self._run_record = RunRecord(ActivityLog(journal.database, record.id), self._tally, lambda: self.status)
        self._route: BaseRoute | None = None
        self._watch: Watch | None = None
        self._retries = Retries(
            self._stored, self._sides, self._tally, self.waiting, services.emit, wait_forever=services.wait_forever
        )
        self._stop = asyncio.Event()
        self._stop_as: JobState | None = None
        self.waiting.end()
        record.locked, record.outcomes = False, None
        self.status = record.status()

    def stop(self, state: JobState) -> None:
        self._stop_as = state
        self._stop.set()

    @property
    def is_detached(self) -> bool:
        return self._route is not None and self._route.is_detached

    def snapshot(self, most_files: int) -> Snapshot:
        return self._run_record.snapshot(most_files)

    def try_now(self, *, by_user: bool) -> None:
        if by_user:
            self._sides.allow_failed_logins()
            if self._route:
                self._route.hurry()
        self.waiting.hurry()

    async def run(self) -> RunEnded:
        self._journal.release_claims(self.record.id)
        try:
            watches = self._report(), self.offer.watch(), self._bottleneck.probe(), self._pause_when_asked()
            await first_of([self._work(), *watches, self._stop.wait()])
            if self._stop_as:
                return await self._end(self._stop_as)
            outcomes = await self._stored.log.outcomes.count()
            return await self._end(self._judge(outcomes), outcomes=outcomes)
        except Declined:
            return await self._end(JobState.CANCELLED)
        except Exception as caught:
            error = as_ferry_error(caught)
            could_not_begin = isinstance(error, ConnectError) and not self._is_under_way()
            is_final = could_not_begin or isinstance(error, Refused | FileError)
            return await self._end(JobState.FAILED if is_final else JobState.PAUSED, error)

    async def _pause_when_asked(self) -> None:
        await self._run_record.until_pause_is_wanted()
        self.stop(self._stop_as or JobState.PAUSED)

    async def _work(self) -> None:
        """Does the job. If the settings of a site change while the job waits, it tries again with them at once."""
        while True:
            settings = SiteSettings(self._sides, self.record)
            await settings.read()
            try:
                await first_of([self._work_on_route(), settings.until_vpns_change(lambda: self.try_now(by_user=True))])
            except StartOver:
                continue
            if not settings.have_vpns_changed:
                return
            self._sides.allow_failed_logins()
            self.waiting.end()

    async def _work_on_route(self) -> None:
        route = await self._new_route()
        request = self.record.request
        work: Callable[[], Awaitable[None]] = functools.partial(route.send, None)
        if request.watch and not request.dry_run:
            self._watch = Watch(
                job=self._stored,
                sides=self._sides,
                steps=self._steps,
                tally=self._tally,
                waiting=self.waiting,
                emit=self._services.emit,
                new_route=self._new_route,
                new_sync=self._new_sync,
            )
            work = self._watch.run
        elif request.action.compares:
            work = self._new_sync(route, None).run
        await self._retries.until_done(work, self._is_under_way)

    async def _new_route(self) -> BaseRoute:
        self._route = await route_for(self._stored, self._sides, self._steps, self._tally, self.waiting, self._services)
        return self._route

    def _new_sync(self, route: BaseRoute, only: frozenset[bytes] | None) -> Sync:
        return Sync(
            job=self._stored,
            route=route,
            steps=self._steps,
            times=self._times,
            tally=self._tally,
            waiting=self.waiting,
            asker=self._services.asker,
            emit=self._services.emit,
            only=only,
        )

    def _is_under_way(self) -> bool:
        """Returns whether the job has begun its work. A failed login pauses such a job, but fails any other job."""
        is_comparing = self.record.request.action.compares and self._sides.has_connected
        return self.record.begun or is_comparing or (self._route is not None and self._route.expects_absent_sites)

    async def _report(self) -> None:
        """Regularly reports the job's progress to the front end, and writes the checkpoints to the disk."""
        record, meter = self.record, ProgressMeter(self.record, self._tally, StallWatch(self._services.sites))
        saved: tuple[JobState, str, Progress] | None = None
        rates = RateRecorder(self._services.lasting_database)
        while True:
            status = meter.status(stands_back=not self._budget.may_go.is_set())
            status = dataclasses.replace(status, faster_route=self.offer.standing)
            status = self._switch.describe(status) if self._switch else status
            status = self._route.describe(status) if self._route else status
            is_watching = self._watch is not None and self._watch.is_resting
            self.status = dataclasses.replace(
                status,
                bottleneck=self._bottleneck.look(status),
                is_watching=is_watching,
                may_need_loads=self._retries.may_need_loads,
            )
            self._services.emit(JobChanged(self.status))
            rates.note(self.status, self._tally.bytes_sent, self._budget.speed_limit)
            record.progress = status.progress
            if saved != (record.state, record.message, record.progress):
                saved = record.state, record.message, record.progress
                self._journal.save_state(record)
            seconds = _REPORT_SECONDS_WHILE_WATCHING if is_watching else _REPORT_SECONDS
            await all_of([self._journal.database.flush(), asyncio.sleep(seconds)])

    # Ending

    def _judge(self, outcomes: Outcomes) -> JobState:
        """Returns the job's final state: `INCOMPLETE` if any entry has failed, and otherwise `DONE`.

        Raises `MustPause` instead of returning `DONE` if the journal has fewer outcomes than the pass found entries.
        """
        if outcomes.failed:
            return JobState.INCOMPLETE
        if outcomes.total < self._tally.found_in_pass and not self.record.request.has_nested_sources:
            raise MustPause(
                f"The journal accounts for only {outcomes.total:,} of the {self._tally.found_in_pass:,} files found.",
                "Resume the job to check them again, and please report this.",
            )
        return JobState.DONE

    async def _end(
        self, state: JobState, error: FerryError | None = None, outcomes: Outcomes | None = None
    ) -> RunEnded:
        """Stores the result. Never raises `FerryError`, because a journal error may be why the job stopped."""
        record, tally, log = self.record, self._tally, self._stored.log
        message = str(error) if error else tally.summary
        if not message and self._route and state.stopped_midway:
            message = await self._route.after_stop(state)
        copied_now = copied_earlier = 0
        with contextlib.suppress(FerryError):
            outcomes = outcomes or await log.outcomes.count()
            copied_now, copied_earlier = await log.outcomes.count_copies_by_run()
        outcomes = outcomes or Outcomes()
        if record.request.has_nested_sources:
            copied_now = tally.files_copied
        record.state, record.message, record.outcomes = state, message, outcomes
        if state in (JobState.DONE, JobState.INCOMPLETE):
            record.progress = _with_counts(tally.progress, outcomes)
        else:
            record.progress = tally.furthest_progress if isinstance(error, FolderGone) else tally.progress
        in_cache = self.status.progress.bytes_in_cache if state.stopped_midway else 0
        record.progress = dataclasses.replace(record.progress, bytes_in_cache=in_cache)
        self._run_record.end()
        if state is JobState.DONE:
            log.known.forget_all()
        self._journal.save_state(record)
        self._journal.release_claims(record.id)
        with contextlib.suppress(FerryError):  # if this fails, the job appears interrupted, and can still be resumed
            await self._journal.database.flush()
        may_need_loads = isinstance(error, Unreachable) and self._retries.could_hop_for(error)
        self.status = dataclasses.replace(record.status(), may_need_loads=may_need_loads)
        skipped_now = outcomes.skipped + copied_earlier
        return RunEnded(self.status, copied_now, skipped_now, outcomes.failed, tally.bytes_sent, error)


def _with_counts(progress: Progress, outcomes: Outcomes) -> Progress:
    """Returns the progress with its file counts taken from the outcomes. Filtered files are not counted."""
    files = outcomes.copied + outcomes.skipped + outcomes.failed
    return dataclasses.replace(
        progress, files_done=files, files_total=files, files_failed=outcomes.failed, files_skipped=outcomes.skipped
    )
