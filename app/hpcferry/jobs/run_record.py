"""Keeps the journal up to date about one run of a job, so that other programs can look into the job and pause it."""

import asyncio
import time
from collections.abc import Callable

from hpcferry.copy.tally import Tally
from hpcferry.journal.activity_log import ActivityLog
from hpcferry.model.jobs.details import Snapshot
from hpcferry.model.jobs.status import JobState, JobStatus

_LOOK_SECONDS = 1.0
_FILES_IN_THE_JOURNAL = 100  # other programs show the smaller files under way as waiting
_ASLEEP_SECONDS = 30  # a longer time between two looks means that the computer was asleep


class RunRecord:
    def __init__(self, log: ActivityLog, tally: Tally, status: Callable[[], JobStatus]) -> None:
        self._log = log
        self._tally = tally
        self._status = status
        self._counted_until = time.monotonic()
        self._bytes_counted = 0
        log.begin_run()

    def snapshot(self, most_files: int) -> Snapshot:
        status, files = self._status(), tuple(self._tally.activity.largest_files(most_files))
        return Snapshot(
            status.rate, status.seconds_left, status.scanning, status.stage, status.hop, status.bottleneck, files
        )

    async def until_pause_is_wanted(self) -> None:
        stored = Snapshot()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            self._count_time()
            if (snapshot := self.snapshot(_FILES_IN_THE_JOURNAL)) != stored:
                self._log.note_snapshot(stored := snapshot)
            if await self._log.is_pause_wanted():
                return

    def end(self) -> None:
        self._count_time()
        self._log.end_run()

    def _count_time(self) -> None:
        now, carried = time.monotonic(), self._tally.bytes_carried
        seconds = now - self._counted_until
        if self._status().state is JobState.RUNNING or carried != self._bytes_counted:
            self._log.add_time(seconds if seconds < _ASLEEP_SECONDS else 0, carried - self._bytes_counted)
        self._counted_until, self._bytes_counted = now, carried
