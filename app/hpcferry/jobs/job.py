"""One run of one job: connecting, waiting out interruptions, and reporting."""

import asyncio
import contextlib
import dataclasses
import math
import random
import time
from collections.abc import AsyncIterator, Sequence

from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.copy.items import Declined, Run, Services
from hpcferry.copy.one_pass import run_pass
from hpcferry.copy.scope import Scope
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.jobs.pacing import JobBudget
from hpcferry.jobs.rates import RateMeter
from hpcferry.jobs.stalls import StallWatch
from hpcferry.jobs.tidy import halt_round
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.model.errors import (
    ConnectError,
    FerryError,
    FileError,
    FolderGone,
    LoginFailed,
    MustPause,
    OutOfSpace,
    Refused,
    Unanswered,
    Unreachable,
    as_ferry_error,
)
from hpcferry.model.events import JobChanged, NeedLogin, NeedNetwork, NeedRoom, RunEnded
from hpcferry.model.jobs.direct import FILE_WEIGHT
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.outcomes import Outcomes
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState, JobStatus, Progress
from hpcferry.routes.direct.direct_log import DirectLog
from hpcferry.routes.direct.launch import Credentials
from hpcferry.routes.direct.route import Direct
from hpcferry.routes.hop.route import Hop
from hpcferry.routes.hop.trip import Trip
from hpcferry.routes.hop.visits import Visits
from hpcferry.sync.stages import Sync
from hpcferry.system.tasks import all_of, all_to_their_end, first_of

LONGEST_RETRY_SECONDS = 60
GIVE_UP_SECONDS = 15 * 60  # without a window
ROOM_CHECK_SECONDS = 30


class Job:
    """The caller holds the job's lock."""

    def __init__(
        self,
        services: Services,
        journal: Journal,
        record: JobRecord,
        visits: Visits,
        credentials: Credentials,
        share: JobBudget,
    ) -> None:
        self._share, services = share, dataclasses.replace(services, budget=share)
        self._visits, self._credentials = visits, credentials
        self._direct: Direct | None = None
        self._sync: Sync | None = None
        self._scope = Scope(record.request.filter(record.created), moving=record.request.action is Action.MOVE)
        self._stalls = StallWatch(services.sites)
        self._hop: Hop | None = None
        self._services, self._journal, self.record = services, journal, record
        self._log = JobLog(journal.database, record.id, record.request.migration)
        self._tally = Tally(record.id, self._log, services.emit, record.progress)
        self._stop_as: JobState | None = None
        self._stop, self._hurry = asyncio.Event(), asyncio.Event()
        self._has_connected = self._unattended = False
        self.awaited_site: str | None = None
        self._rate, self._pace = RateMeter(5 if record.request.route is Route.DIRECT else 2), RateMeter(30)
        record.state, record.message, record.locked, record.outcomes = JobState.RUNNING, "", False, None
        self.status = record.status()

    def stop(self, state: JobState) -> None:
        self._stop_as = state
        self._stop.set()

    @property
    def is_detached(self) -> bool:
        return bool(self._direct and self._direct.status)

    def try_now(self, *, by_user: bool) -> None:
        self._unattended = self._unattended and not by_user
        if self._hop and by_user:
            self._hop.finder.hurry()
            self._visits.ask_again()
        self._hurry.set()

    async def run(self) -> RunEnded:
        record, tally = self.record, self._tally
        self._journal.release_claims(record.id)
        error, counted = None, None
        try:
            await first_of([self._work(), self._report(), self._stop.wait()])
            if not (state := self._stop_as):
                counted = await self._log.outcomes.count()
                state = self._judge(counted)
        except Declined:
            state = JobState.CANCELLED
        except Exception as caught:
            error = as_ferry_error(caught)
            refused = isinstance(error, Refused | FileError) or (
                isinstance(error, ConnectError) and not self._under_way
            )
            state = JobState.FAILED if refused else JobState.PAUSED
        message = str(error) if error else tally.result or await self._let_go(state)
        outcomes, copied_now, copied_earlier = counted or Outcomes(), 0, 0
        with contextlib.suppress(FerryError):  # the journal may be what has stopped the job
            outcomes = counted or await self._log.outcomes.count()
            copied_now, copied_earlier = await self._log.outcomes.count_copies_by_run()
        if record.request.has_nested_sources:
            copied_now = tally.files_copied
        record.state, record.message, record.outcomes = state, message, outcomes
        record.progress = tally.furthest_progress if isinstance(error, FolderGone) else tally.progress
        if state in (JobState.DONE, JobState.INCOMPLETE):
            record.progress = _with_counts(tally.progress, outcomes)
        if state is JobState.DONE:
            self._log.known.forget_all()
        self._journal.save_state(record)
        self._journal.release_claims(record.id)
        with contextlib.suppress(FerryError):  # it then reads as interrupted, and can be resumed all the same
            await self._journal.database.flush()
        self.status = record.status()
        skipped_now = outcomes.skipped + copied_earlier
        return RunEnded(self.status, copied_now, skipped_now, outcomes.failed, tally.bytes_sent, error)

    def _judge(self, outcomes: Outcomes) -> JobState:
        """A job is done only if the journal holds an outcome for all that was found, and none of them is a failure."""
        if outcomes.failed:
            return JobState.INCOMPLETE
        if outcomes.total < self._tally.found_in_pass and not self.record.request.has_nested_sources:
            raise MustPause(
                f"The journal accounts for only {outcomes.total:,} of the {self._tally.found_in_pass:,} files found.",
                "Resume the job to check them again, and please report this.",
            )
        return JobState.DONE

    async def _let_go(self, state: JobState) -> str:
        """A pause stops a transfer at its center, and quitting does not. Says so where it may still be running."""
        if not (self._direct and state.stopped_midway):
            return ""
        status = self._direct.status
        if state is JobState.INTERRUPTED:
            return f"It goes on {status.where}, and is verified when you resume it." if status else ""
        with contextlib.suppress(FerryError):
            if not await halt_round(self._services, self._journal, self.record, log_in=False):
                return ""
        return "It could not be stopped at its center, and may still be running there."

    @property
    def _under_way(self) -> bool:
        return self.record.begun or self._hop is not None or (self._sync is not None and self._has_connected)

    async def _choose_route(self) -> Hop | None:
        """`auto` may come to hop if two sites name different VPNs, or only one does. A dry run needs both at once."""
        request, sites = self.record.request, self._services.sites
        names = {Side.SOURCE: request.source_site, Side.DESTINATION: request.destination.site}
        if request.dry_run or request.route in (Route.STREAM, Route.DIRECT):
            return None
        vpns = {side: (await sites.named(name)).vpn if name else "" for side, name in names.items()}
        may_hop = all(names.values()) and len({vpn.casefold() for vpn in vpns.values()}) > 1
        if not (may_hop or request.route is Route.HOP or await self._journal.has_hopped(self.record.id)):
            return None
        trip = Trip(
            self._services,
            self._journal,
            self.record,
            self._log,
            self._tally,
            self._scope,
            self._visits.cache,
            self._set_waiting,
        )
        return Hop(trip, self._visits, vpns, self._rest)

    async def _work(self) -> None:
        delay, stuck_since, reached = 1.0, 0.0, None
        self._hop = await self._choose_route()
        log, request = DirectLog(self._journal.database, self.record.id), self.record.request
        if not request.dry_run and (request.route is Route.DIRECT or await log.round()):
            self._direct = Direct(self._connect, log, self._credentials, self._set_waiting)
        if request.action.compares:
            shared = self._services, self._journal, self.record, self._log, self._tally, self._scope
            self._sync = Sync(*shared, self._set_waiting, self._reach, self._send)
        while True:
            try:
                await (self._sync.run() if self._sync else self._send())
                return
            except Unreachable as error:
                # Before the first contact, the likeliest cause is a typing error.
                if not self._has_connected and not (self._services.wait_forever and self.record.begun):
                    raise
                if reached != (reached := (self._tally.files_copied, self._tally.bytes_carried)):
                    delay, stuck_since = 1.0, time.monotonic()
                if not self._services.wait_forever and time.monotonic() - stuck_since > GIVE_UP_SECONDS:
                    raise MustPause(error.message, "Resume the job when the network is back.") from error
                self._set_waiting(f"{error.message} Trying again by itself.")
                self._services.emit(NeedNetwork(self.record.id, error.site))
                await self._rest(delay * random.uniform(1, 1.2), error.site)  # centers block bursts of connections
                delay = min(2 * delay, LONGEST_RETRY_SECONDS)
            except LoginFailed as error:
                if not (self._services.wait_forever and (self._under_way or isinstance(error, Unanswered))):
                    raise
                self._set_waiting(f"Waiting for you to log in. {error.message}")
                self._services.emit(NeedLogin(self.record.id, error))
                await self._rest(math.inf, error.site)
            except OutOfSpace as error:
                if not self._services.wait_forever:
                    raise
                await self._wait_for_room(error)

    async def _send(self) -> None:
        route = self._hop or self._direct
        await (route.run() if route else run_pass(await self._connect(), self._set_waiting))

    @contextlib.asynccontextmanager
    async def _reach(self, sides: Sequence[Side], why: str) -> AsyncIterator[dict[Side, Endpoint]]:
        if self._hop:
            async with self._hop.reach(sides, why) as found:
                self._has_connected = True
                yield found
        else:
            run = await self._connect()
            self._set_waiting(None)
            yield {Side.SOURCE: run.live_source, Side.DESTINATION: run.destination}

    async def _connect(self) -> Run:
        record, request, sites = self.record, self.record.request, self._services.sites
        unattended, self._unattended = self._unattended, True
        sides = [
            sites.for_job(request.source_site, record.ssh_config, record.source_address, unattended=unattended),
            sites.for_job(
                request.destination.site, record.ssh_config, record.destination_address, unattended=unattended
            ),
        ]
        # On a retry, a side that is down must not cut off the other's login: each try would begin that anew.
        wait_for = all_to_their_end if self._has_connected or record.begun else all_of
        (source, record.source_address), (destination, record.destination_address) = await wait_for(sides)
        self._has_connected = True
        return Run(self._services, self._journal, record, self._log, self._tally, self._scope, source, destination)

    async def _wait_for_room(self, error: OutOfSpace) -> None:
        message = f"{error.message} Make room there, and the transfer goes on by itself."
        self._set_waiting(message)
        self._services.emit(NeedRoom(self.record.id, message))
        while True:
            await self._rest(ROOM_CHECK_SECONDS)
            with contextlib.suppress(OutOfSpace):
                with contextlib.suppress(ConnectError):  # the next pass deals with that
                    record = self.record
                    destination, _ = await self._services.sites.for_job(
                        record.request.destination.site, record.ssh_config, record.destination_address, unattended=True
                    )
                    await SpaceCheck(destination, record.tag).after_failure(error.folder)
                return

    async def _rest(self, seconds: float, site: str | None = None) -> None:
        """It ends early when something else logs in to `site`."""
        self._hurry.clear()
        self.awaited_site = site
        await first_of([asyncio.sleep(seconds), self._hurry.wait()])
        self.awaited_site = None

    def _set_waiting(self, reason: str | None) -> None:
        self.record.state, self.record.message = JobState.WAITING if reason else JobState.RUNNING, reason or ""

    async def _report(self) -> None:
        """Ten times a second: tell the front end, and bring the checkpoints to disk."""
        saved: tuple[JobState, str, Progress] | None = None
        while True:
            record = self.record
            record.progress = self._tally.progress
            self.status = self._measure(record.progress)
            self._services.emit(JobChanged(self.status))
            if saved != (saved := (record.state, record.message, record.progress)):
                self._journal.save_state(record)
            await all_of([self._journal.database.flush(), asyncio.sleep(0.1)])

    def _measure(self, progress: Progress) -> JobStatus:
        record, tally, now = self.record, self._tally, time.monotonic()
        rate = self._rate.update(now, tally.bytes_carried)
        pace = self._pace.update(now, tally.bytes_carried + FILE_WEIGHT * tally.files_copied)
        bytes_left, files_left = progress.bytes_total - progress.bytes_done, progress.files_total - progress.files_done
        hop = self._hop.status(rate) if self._hop else None
        is_working = record.state is JobState.RUNNING
        if stall := self._stalls.message(record.request, (progress, tally.bytes_carried)) if is_working else "":
            tally.warn(stall)
        sending = bool(bytes_left) and not tally.scanning and record.state is JobState.RUNNING
        return JobStatus(
            record.id,
            record.request,
            record.state,
            record.created,
            progress,
            stall or record.message,
            scanning=tally.scanning and not tally.held,
            verifying=bool(tally.held) or (not tally.scanning and not bytes_left and progress.bytes_total > 0),
            rate=rate,
            seconds_left=(bytes_left + FILE_WEIGHT * files_left) / pace if sending and pace and not hop else None,
            hop=hop,
            stage=self._sync.stage if self._sync else "",
            direct=self._direct.status if self._direct else None,
            pace=record.pace,
            stands_back=not self._share.may_go.is_set(),
            files_checked=tally.counts.files_done if tally.held else None,
        )


def _with_counts(progress: Progress, outcomes: Outcomes) -> Progress:
    """The totals do not include what a filter has left out."""
    files = outcomes.copied + outcomes.skipped + outcomes.failed
    return dataclasses.replace(
        progress, files_done=files, files_total=files, files_failed=outcomes.failed, files_skipped=outcomes.skipped
    )
