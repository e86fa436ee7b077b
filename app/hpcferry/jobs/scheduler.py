"""The jobs that this program runs: starting, pausing, resuming and cancelling them."""

import asyncio
import contextlib
import dataclasses
import itertools
import os
import time
from pathlib import Path

from hpcferry.config.file_lists import with_list_read
from hpcferry.config.settings_file import SettingsFile
from hpcferry.copy.budget import Budget
from hpcferry.jobs.job import Job
from hpcferry.jobs.pacing import Pacer
from hpcferry.jobs.route_offer import can_switch
from hpcferry.jobs.services import Services
from hpcferry.jobs.tidy import tidy
from hpcferry.journal.activity_log import ActivityLog
from hpcferry.journal.history import RunHistory
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.journal.known_folders import KnownFolders
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import BadInput, FerryError, Refused
from hpcferry.model.events import Detached, Emit, Event, JobChanged, Notice
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.routes.rounds.record import RoundLog
from hpcferry.routes.sides import Sides
from hpcferry.sync.sync_log import SyncLog
from hpcferry.system.awake import StayAwake
from hpcferry.system.local_paths import expand_local
from hpcferry.system.tasks import in_thread

PAUSE_SECONDS = 90  # a transfer at a center can take a minute to stop
_ASKING_SECONDS = 0.25
_LOOK_SECONDS = 0.05


class Scheduler:
    def __init__(
        self, services: Services, journal: Journal, ssh_config: Path | None, settings: SettingsFile, budget: Budget
    ) -> None:
        self._settings = settings
        services.hopping.running_jobs_except = self._titles_except
        self._tidying: set[asyncio.Task[None]] = set()
        self._tidy_lock = asyncio.Lock()
        self._services = services
        self._journal = journal
        self._ssh_config = ssh_config
        self._running: dict[int, tuple[Job, asyncio.Task[None]]] = {}
        self._dry_runs = itertools.count(-1, -1)
        self._awake = StayAwake()
        self._pacer = Pacer(budget, journal, settings)

    async def checked(self, request: Request) -> Request:
        """Validates a request, and returns it with the rules of the filter sets and the list that it names."""
        if not request.sources:
            raise BadInput("There is nothing to transfer.", "Name at least one source.")
        if request.target_name and not (len(request.sources) == 1 and paths.is_plain_name(request.target_name)):
            raise BadInput("The copy cannot get this name.", "Give only one source, and a name without a slash.")
        if request.in_place and request.route is Route.DIRECT:
            raise BadInput("A direct transfer cannot write in place.", "Use the stream route for that.")
        if not request.ages_from:  # a repeated job is a new job, and must read the source's clock again
            request = dataclasses.replace(request, source_clock_ahead=None, folder_mode=None)
        if request.filter_sets:
            settings = await in_thread(self._settings.load)
            request = dataclasses.replace(request, set_rules=tuple(map(settings.filter, request.filter_sets)))
        request.require_one_source_for_list()
        if request.list_file:
            request = await in_thread(lambda: with_list_read(with_absolute_paths(request)))
        request.require_valid()
        return request

    async def submit(self, request: Request, ssh_config: Path | None = None) -> int:
        """Starts a job, and returns its number. A dry run has the number 0, and leaves nothing in the journal."""
        request = await self.checked(request)
        journal = Journal(None) if request.dry_run else self._journal
        record = await journal.record(await journal.add(with_absolute_paths(request), ssh_config or self._ssh_config))
        if await journal.has_hopped(record.id):
            advice = "Run the command again afterwards, to send what has changed in the meantime."
            self._services.emit(
                Notice(
                    record.id, f"This continues job {record.id}, with the list of files that it made earlier. {advice}"
                )
            )
        elif request.action is Action.SYNC and not await journal.runs_at_a_center(record.id):
            # A user who repeats the command wants the files as they are now, so the sync compares again.
            await SyncLog(journal.database, record.id).forget_comparison()
        self._start(journal, record)
        return 0 if request.dry_run else record.id

    async def add_paused(self, request: Request) -> int:
        """Records a job without starting it."""
        record = await self._journal.record(await self._journal.add(await self.checked(request), self._ssh_config))
        record.state = JobState.PAUSED
        record.locked = False
        self._journal.save_state(record)
        await self._journal.database.flush()
        self._journal.unlock(record.id)
        return record.id

    async def set_pace(self, job: int, priority: int | None, limit: int | None) -> Pace:
        """Changes a job's priority and speed limit, even if another program runs the job."""
        record = await self._journal.record(job)
        if not record.state.unfinished:
            raise Refused(f"Job {job} has ended.")
        before = record.pace
        record.pace = Pace(before.priority if priority is None else priority, before.limit if limit is None else limit)
        await self._journal.set_pace(job, record.pace)
        await self._pacer.look()
        if job not in self._running:
            self._services.emit(JobChanged(record.status()))
        return record.pace

    def runs(self, job: int) -> bool:
        return job in self._running

    def running(self, job: int) -> Job | None:
        return self._running[job][0] if job in self._running else None

    async def verify(self, job: int, history: RunHistory) -> int:
        known = [record for record in await self._journal.records() if record.id == job]
        requests = [record.status().dated_request for record in known] or [
            past_run.request for past_run in await history.runs() if past_run.job == job
        ]
        if not requests:
            raise Refused(f"There is no job {job}.", "“hpcferry history” lists past jobs.")
        if (request := requests[-1]).action is Action.MOVE:
            raise Refused(
                f"Job {job} was a move, so there is no source to compare with.",
                "The move verified each file before it deleted the original.",
            )
        check = Request(Action.VERIFY, request.source_site, request.sources, request.destination, by_checksum=True)
        keys = ["excludes", "rules", "set_rules", "target_name", "leave_out", "ages_from"]
        keys += ["source_clock_ahead", "followed_links", "links_settled", "includes", "listed", "has_wildcards"]
        keys += ["follow_links"]
        kept = {key: getattr(request, key) for key in keys}
        return await self.submit(dataclasses.replace(check, **kept), known[0].ssh_config if known else None)

    async def resume(self, job: int, *, stream: bool = False, in_loads: bool = False, regardless: bool = False) -> None:
        """Resumes a job.

        A job that failed, in part or in whole, is retried. A job that is waiting tries again at once.
        """
        if in_loads:
            await self._stop_to_change_route(job)
        if job in self._running:
            self._running[job][0].try_now(by_user=True)
            return
        record = await self._lock_and_load(job)
        if record.state in (JobState.DONE, JobState.CANCELLED):
            self._journal.unlock(job)
            raise Refused(f"Job {job} is {record.state.value}, so there is nothing to resume.")
        if not record.is_readable:
            self._journal.unlock(job)
            raise Refused(f"Job {job}: {record.message}")
        if regardless:
            KnownFolders(self._journal.database, job).accept_changes()
        if stream and record.request.route is Route.DIRECT:
            StoredJob(self._journal, record).store_answer(route=Route.STREAM)
        if in_loads:
            StoredJob(self._journal, record).store_answer(route=Route.HOP, offer_route=False)
        if record.request.unattended and record.state is JobState.INCOMPLETE:  # the user is there now
            StoredJob(self._journal, record).store_answer(unattended=False)
        self._start(self._journal, record)

    async def _stop_to_change_route(self, job: int) -> None:
        record = await self._journal.record(job)
        if record.request.route is Route.DIRECT or await RoundLog(self._journal.database, job).round():
            raise Refused(
                f"Job {job} is a direct transfer, so it cannot continue in loads.", "Cancel it, and start it again."
            )
        await self.stop(job, JobState.INTERRUPTED)

    async def accept_faster_route(self, job: int) -> None:
        """Sends the rest of a job directly. The job then asks how, and streams again if the user declines."""
        if not (job in self._running and (offer := self._running[job][0].offer.standing)):
            raise Refused(f"The faster route for job {job} is no longer available.")
        await self.stop(job, JobState.INTERRUPTED)  # unlike a paused job, it goes on at the next start after a crash
        record = await self._lock_and_load(job)
        try:
            has_hopped = await self._journal.has_hopped(job)
        except BaseException:
            self._journal.unlock(job)
            raise
        if record.state is not JobState.INTERRUPTED:  # it has ended meanwhile, or the user has stopped it
            self._journal.unlock(job)
        elif has_hopped or not can_switch(record.request):
            self._start(self._journal, record)
            raise Refused(f"Job {job} can no longer be sent directly, so it continues as before.")
        else:
            StoredJob(self._journal, record).store_answer(route=Route.DIRECT, logins=offer.rate.logins)
            self._start(self._journal, record, is_switch=True)

    async def decline_faster_route(self, job: int) -> None:
        if job in self._running:
            self._running[job][0].offer.decline()

    async def _lock_and_load(self, job: int) -> JobRecord:
        await self._journal.record(job)
        await self._journal.lock(job)
        record = await self._journal.record(job)  # the record may have changed before we got the lock
        record.ssh_config = self._ssh_config or record.ssh_config
        return record

    def _start(self, journal: Journal, record: JobRecord, *, is_switch: bool = False, emit: Emit | None = None) -> None:
        share = self._pacer.share_for(record)
        services = dataclasses.replace(self._services, emit=emit) if emit else self._services
        job = Job(services, journal, record, share, is_switch=is_switch)
        key = next(self._dry_runs) if record.request.dry_run else record.id

        async def run() -> None:
            try:
                with contextlib.ExitStack() as paced:
                    if not record.request.dry_run:
                        paced.callback(self._pacer.dismiss, share)
                        await self._pacer.admit(share)
                    ended = await job.run()
                if ended.status.state in (JobState.FAILED, JobState.CANCELLED):
                    with contextlib.suppress(FerryError):
                        if hopped := await journal.has_hopped(record.id):
                            await self._services.hopping.free_cache_of(record.id)
                        if hopped or record.request.route is Route.DIRECT or record.request.action.compares:
                            left = await self._tidy(journal, record, log_in=False)
                            if left and record.request.action.compares:
                                self._services.emit(Notice(record.id, _cleanup_later_message(left)))
            finally:
                journal.unlock(record.id)
                del self._running[key]
                self.update_wakefulness()
                if journal is not self._journal:
                    journal.close()
            self._services.emit(JobChanged(ended.status))
            self._services.emit(ended)

        self._running[key] = job, asyncio.create_task(run())

    def site_connected(self, site: str) -> None:
        for job, _ in self._running.values():
            if job.waiting.awaited_site == site:
                job.try_now(by_user=False)
        task = asyncio.create_task(self._tidy_up())
        self._tidying.add(task)
        task.add_done_callback(self._tidying.discard)

    async def _tidy_up(self) -> None:
        """Removes the temporary files of jobs that were cancelled while a site was unreachable."""
        async with self._tidy_lock:
            with contextlib.suppress(FerryError):
                await self._services.credentials.issued.withdraw(log_in=False)
                for job in await self._journal.jobs_needing_cleanup():
                    with contextlib.suppress(FerryError):
                        if job not in self._running:
                            await self._tidy_job(await self._lock_and_load(job), log_in=False)

    async def _tidy_job(self, record: JobRecord, *, log_in: bool) -> None:
        """Removes the temporary files of a failed or cancelled job. Always releases the job's lock."""
        try:
            if record.is_readable and record.state in (JobState.FAILED, JobState.CANCELLED):
                left = await self._tidy(self._journal, record, log_in=log_in)
                if record.state is JobState.CANCELLED:
                    await self._set_cancelled(record, _cleanup_later_message(left) if left else "")
        finally:
            self._journal.unlock(record.id)

    async def _tidy(self, journal: Journal, record: JobRecord, *, log_in: bool) -> list[str]:
        return await tidy(StoredJob(journal, record), Sides(self._services.sites, record), log_in=log_in)

    async def finish_tidying(self, seconds: float) -> None:
        if self._tidying:
            await asyncio.wait(self._tidying, timeout=seconds)

    def _titles_except(self, jobs: set[int]) -> list[str]:
        others = [
            job.record.request
            for number, (job, _) in self._running.items()
            if number not in jobs and job.status.state is JobState.RUNNING
        ]
        return [request.title for request in others if request.source_site or request.destination.site]

    def update_wakefulness(self) -> None:
        statuses = (job.status for job, _ in self._running.values())
        self._awake.set(any(status.state is JobState.RUNNING and not status.direct for status in statuses))

    async def stop(self, job: int, state: JobState) -> None:
        if running := self._running.get(job):
            running_job, task = running
            running_job.stop(state)
            await asyncio.wait([task])

    async def pause_anywhere(self, job: int) -> bool:
        """Pauses a job, whichever program or center runs it. Returns whether a run in this program has ended."""
        was_stopped_here = job in self._running
        await self.stop(job, JobState.PAUSED)
        record = await self._pause_elsewhere(job)
        if not record.state.unfinished:
            raise Refused(f"Job {job} has ended, so there is nothing to pause.")
        if await self._journal.runs_at_a_center(job):
            was_stopped_here = True
            await self._pause_at_center(job)
        elif record.state is JobState.INTERRUPTED:  # the window would resume it at its next start
            await self._mark_as_paused(job)
        if not was_stopped_here:
            self._services.emit(JobChanged((await self._journal.record(job)).status()))
        return was_stopped_here

    async def _pause_elsewhere(self, job: int) -> JobRecord:
        """Asks the program that runs the job, if any, to pause it. Returns the job's record once it has stopped."""
        deadline = time.monotonic() + PAUSE_SECONDS
        while (record := await self._journal.record(job)).locked:
            if time.monotonic() > deadline:
                raise Refused(
                    f"The program that runs job {job} does not answer. The job pauses as soon as that program answers.",
                    "Check whether that window or command has been suspended.",
                )
            await ActivityLog(self._journal.database, job).ask_to_pause()  # again, since a new run clears the wish
            await asyncio.sleep(_ASKING_SECONDS)
        return record

    async def _pause_at_center(self, job: int) -> None:
        """Takes up a transfer that was left running at a center, because only the job's route can stop it there."""

        def emit(event: Event) -> None:
            if not isinstance(event, Detached):  # that would tell the user that the transfer runs on
                self._services.emit(event)

        self._start(self._journal, await self._lock_and_load(job), emit=emit)
        while (running := self.running(job)) and not running.is_detached:
            if running.status.state is JobState.WAITING or not await self._journal.runs_at_a_center(job):
                break
            await asyncio.sleep(_LOOK_SECONDS)
        await self.stop(job, JobState.PAUSED)
        if await self._journal.runs_at_a_center(job):
            raise Refused(
                f"Job {job} could not be stopped at its center, and may still be running there.",
                "Pause it again when that site answers.",
            )

    async def _mark_as_paused(self, job: int) -> None:
        record = await self._lock_and_load(job)
        try:
            if record.state.unfinished:
                record.state, record.message = JobState.PAUSED, ""
                self._journal.save_state(record)
                await self._journal.database.flush()
        finally:
            self._journal.unlock(job)

    async def stop_all(self, state: JobState) -> None:
        """Stops all jobs in this program. A transfer that runs at a center keeps running there."""
        states = {key: JobState.INTERRUPTED if job.is_detached else state for key, (job, _) in self._running.items()}
        await asyncio.gather(*itertools.starmap(self.stop, states.items()))

    async def pause_at(self, site: str) -> None:
        requests = {key: job.record.request for key, (job, _) in self._running.items()}
        affected = [key for key, request in requests.items() if site in request.stops]
        await asyncio.gather(*(self.stop(key, JobState.PAUSED) for key in affected))

    async def cancel(self, job: int) -> None:
        """Cancels a job. Files that have arrived are kept.

        Temporary files are removed now if their site answers, and otherwise at the next visit to that site.
        """
        await self.stop(job, JobState.CANCELLED)
        async with self._tidy_lock:
            record = await self._lock_and_load(job)
            try:
                if record.state is JobState.DONE:
                    raise Refused(f"Job {job} is done, so there is nothing to cancel.")
                await self._set_cancelled(record, "")
                if await self._journal.has_hopped(job):
                    await self._services.hopping.free_cache_of(job)
            except BaseException:
                self._journal.unlock(job)
                raise
        await self._tidy_job(record, log_in=True)

    async def _set_cancelled(self, record: JobRecord, message: str) -> None:
        record.state = JobState.CANCELLED
        record.message = message
        record.locked = False
        self._journal.save_state(record)
        await self._journal.database.flush()
        self._services.emit(JobChanged(record.status()))

    async def forget(self, job: int) -> None:
        if await self._journal.has_partial_files(job):
            await self.cancel(job)
        record = await self._lock_and_load(job)
        try:
            if record.state.unfinished:
                raise Refused(f"Job {job} is not finished.", "Cancel it first.")
            if record.state is JobState.CANCELLED and job in await self._journal.jobs_needing_cleanup():
                raise Refused(f"Job {job} stays in the list for now.", record.message)
            await self._journal.forget(job)
        finally:
            self._journal.unlock(job)

    async def statuses(self) -> list[JobStatus]:
        running_before = set(self._running)
        records = await self._journal.records()
        return [
            self._running[record.id][0].status if record.id in self._running else record.status()
            for record in records
            if record.id in self._running or record.id not in running_before  # skips a job that ended meanwhile
        ]


def _cleanup_later_message(sites: list[str]) -> str:
    return f"Its temporary files are removed at the next connection to {' and '.join(sites)}."


def with_absolute_paths(request: Request) -> Request:
    """Returns the request with absolute local paths, so that it means the same from any working folder."""

    def anchor(site: str | None, path: bytes) -> bytes:
        if site or os.path.isabs(path := expand_local(path)):
            return path
        return Location.local(os.path.join(os.getcwd(), os.fsdecode(path))).path

    destination = request.destination
    return dataclasses.replace(
        request,
        sources=tuple(anchor(request.source_site, source) for source in request.sources),
        destination=Location(destination.site, anchor(destination.site, destination.path)),
        list_file=request.list_file and os.fsdecode(anchor(None, os.fsencode(request.list_file))),
    )
