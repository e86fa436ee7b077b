"""Lets a job wait: shows the user why, sleeps, and waits for other jobs on the same folders."""

import asyncio

from hpcferry.journal.jobs import JobRecord
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import MustPause
from hpcferry.model.jobs.status import JobState
from hpcferry.system.tasks import first_of


class Waiting:
    def __init__(self, record: JobRecord) -> None:
        self._record = record
        self._hurry = asyncio.Event()
        self.awaited_site: str | None = None  # a login to this site should end `rest` early

    @property
    def reason(self) -> str:
        return self._record.message

    def tell(self, reason: str) -> None:
        self._record.state = JobState.WAITING
        self._record.message = reason

    def end(self) -> None:
        self._record.state = JobState.RUNNING
        self._record.message = ""

    async def rest(self, seconds: float, site: str | None = None) -> None:
        """Sleeps for `seconds`, or until `hurry` is called."""
        self._hurry.clear()
        self.awaited_site = site
        await first_of([asyncio.sleep(seconds), self._hurry.wait()])
        self.awaited_site = None

    def hurry(self) -> None:
        self._hurry.set()

    async def take_turn(self, job: StoredJob) -> None:
        """Waits until no other job works on the same folders, and reserves the job's paths."""
        while other := await job.claim_paths():
            if why := await job.why_it_blocks(other):
                raise MustPause(
                    f"Job {other} works on the same folders, and {why}.",
                    "Resume or cancel that job, and then resume this job.",
                )
            self.tell(f"Waiting for job {other}, which works on the same folders.")
            await asyncio.sleep(0.5)
        self.end()
