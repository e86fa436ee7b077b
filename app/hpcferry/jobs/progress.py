"""The status of a running job: its counts, its rate, and the time left."""

import time

from hpcferry.copy.tally import Tally
from hpcferry.jobs.rates import RateMeter
from hpcferry.jobs.stalls import StallWatch
from hpcferry.journal.jobs import JobRecord
from hpcferry.model.jobs.direct import FILE_WEIGHT
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState, JobStatus


class ProgressMeter:
    def __init__(self, record: JobRecord, tally: Tally, stalls: StallWatch) -> None:
        self._record = record
        self._tally = tally
        self._stalls = stalls
        self._rate = RateMeter(5 if record.request.route is Route.DIRECT else 2)  # direct transfers report less often
        self._work_rate = RateMeter(30)  # for the time left; each file adds `FILE_WEIGHT` bytes of work

    def status(self, *, stands_back: bool) -> JobStatus:
        record, tally, now = self._record, self._tally, time.monotonic()
        progress = tally.progress
        work_rate = self._work_rate.update(now, tally.bytes_carried + FILE_WEIGHT * tally.files_copied)
        bytes_left = progress.bytes_total - progress.bytes_done
        work_left = bytes_left + FILE_WEIGHT * (progress.files_total - progress.files_done)
        is_running = record.state is JobState.RUNNING
        if not is_running:
            self._work_rate.restart()  # a wait for the network says nothing about the time left
        stall = self._stalls.message(record.request, (progress, tally.bytes_carried)) if is_running else ""
        if stall:
            tally.warn(stall)
        is_sending = is_running and bytes_left and not tally.are_totals_growing
        only_verifies = tally.frozen_progress is not None
        return JobStatus(
            record.id,
            record.request,
            record.state,
            record.created,
            progress,
            stall or record.message,
            scanning=tally.are_totals_growing and not only_verifies,
            verifying=only_verifies or (not tally.scanning and not bytes_left and progress.bytes_total > 0),
            rate=self._rate.update(now, tally.bytes_carried),
            seconds_left=work_left / work_rate if is_sending and work_rate else None,
            stage=tally.stage,
            pace=record.pace,
            stands_back=stands_back,
            files_checked=tally.counts.files_done if only_verifies else None,
        )
