"""Running saved jobs: on request, and when they are due."""

import asyncio
import dataclasses
import time

from hpcferry.config.saved_jobs import SavedJobs
from hpcferry.jobs.scheduler import Scheduler, with_absolute_paths
from hpcferry.journal.history import RunHistory
from hpcferry.model.errors import FerryError, Refused
from hpcferry.model.events import Emit, Notice
from hpcferry.model.jobs.saved import SavedJob, SavedStatus
from hpcferry.model.text import shown
from hpcferry.model.units.schedules import Schedule
from hpcferry.system.tasks import in_thread

LOOK_SECONDS = 20.0  # each check reads the clock, so a suspended computer catches up when it wakes


class SavedRuns:
    def __init__(self, file: SavedJobs, history: RunHistory, scheduler: Scheduler, emit: Emit) -> None:
        self.file = file
        self._history = history
        self._scheduler = scheduler
        self._emit = emit
        self._reported: set[str] = set()

    async def save(self, job: SavedJob, *, replace: bool) -> None:
        request = with_absolute_paths(job.request)
        await self._scheduler.checked(request)
        await in_thread(
            lambda: self.file.save(SavedJob(job.name, request, job.schedule, job.ssh_config), replace=replace)
        )
        await self._history.times(job.name, time.time())

    async def remove(self, name: str) -> None:
        await in_thread(lambda: self.file.remove(name))
        self._history.forget_times(name)

    async def statuses(self) -> list[SavedStatus]:
        jobs, mistakes = await in_thread(self.file.all)
        for mistake in mistakes:
            self._report_once(str(mistake))
        found = []
        for job in jobs:
            started, succeeded = await self._history.times(job.name, time.time())
            due = Schedule.parse(job.schedule).next_after(min(started, time.time())) if job.schedule else None
            last_run = next(iter(await self._history.runs(1, job.name)), None)
            found.append(SavedStatus(job, succeeded, last_run, due))
        return found

    async def run(self, name: str) -> int:
        job = await in_thread(lambda: self.file.named(name))
        if number := await self._running_job_number(name):
            raise Refused(f"{shown(name)} is running already, as job {number}.")
        started, _ = await self._history.times(name, time.time())
        await self._history.claim(name, started, time.time())
        return await self._scheduler.submit(job.request, job.ssh_config)

    async def _running_job_number(self, name: str) -> int | None:
        statuses = await self._scheduler.statuses()
        return next((status.id for status in statuses if status.state.active and status.request.saved_as == name), None)

    async def keep_schedule(self) -> None:
        while True:
            try:
                for status in await self.statuses():
                    await self._start_if_due(status.job)
            except FerryError as error:
                self._report_once(str(error))
            await asyncio.sleep(LOOK_SECONDS)

    async def _start_if_due(self, job: SavedJob) -> None:
        now = time.time()
        started, _ = await self._history.times(job.name, now)
        due = job.schedule and Schedule.parse(job.schedule).next_after(started) <= now
        if due and not await self._running_job_number(job.name) and await self._history.claim(job.name, started, now):
            try:
                await self._scheduler.submit(dataclasses.replace(job.request, unattended=True), job.ssh_config)
            except FerryError as error:
                self._emit(Notice(None, f"{shown(job.name)} was due, but could not start. {error}"))

    def _report_once(self, message: str) -> None:
        if message not in self._reported:
            self._reported.add(message)
            self._emit(Notice(None, message))
