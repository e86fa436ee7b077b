"""Finds out what limits the speed of a running job, from what its work has been waiting for in the last seconds."""

import asyncio
import collections
import contextlib
import enum
import time
from dataclasses import dataclass

from hpcferry.copy.tally import Tally
from hpcferry.jobs.pacing import JobBudget
from hpcferry.model.errors import FerryError
from hpcferry.model.files.segments import BLOCK
from hpcferry.model.jobs.bottleneck import Bottleneck, Cause
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.job_files import Step
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.routes.sides import Sides

FEWEST_SAMPLES = 15
PROBE_SECONDS = 1.0
_MOST_SAMPLES = 40
_CLEAR_MAJORITY = 0.6
_PROBES = 4
_LATE_SECONDS = 0.02
_BUSY_PROCESSOR = 0.85  # of one core, which is all that Python code can use
_NEAR_THE_LIMIT = 0.8
_MOVING_DATA = (Step.SENDING, Step.FETCHING)
_CHECKING = (Step.COMPARING, Step.VERIFYING, Step.DELETING)


class _Wait(enum.Enum):
    """A wait for data. Its cause depends on where the data comes from and goes to."""

    READING = enum.auto()
    WRITING = enum.auto()
    BOTH = enum.auto()


@dataclass(frozen=True)
class _Sample:
    finding: _Wait | Cause | None
    files_done: int
    time: float
    engine_seconds: float  # the processor time of the engine's thread
    program_seconds: float


class BottleneckWatch:
    def __init__(self, tally: Tally, budget: JobBudget, sides: Sides) -> None:
        self._tally = tally
        self._budget = budget
        self._sides = sides
        self._samples: collections.deque[_Sample] = collections.deque(maxlen=_MOST_SAMPLES)
        self._slow_side: Side | None = None  # set while data waits for one site, or for the line to it
        self._probes: collections.deque[bool | None] = collections.deque(maxlen=_PROBES)  # whether data was queueing

    def look(self, status: JobStatus) -> Bottleneck:
        """Takes a sample, and returns what the latest samples show. Call this about ten times a second."""
        if status.state is not JobState.RUNNING:
            self._samples.clear()
        clocks = time.monotonic(), time.thread_time(), time.process_time()
        self._samples.append(_Sample(self._finding(status), status.progress.files_done, *clocks))
        finding = self._usual_finding()
        side = Side.SOURCE if finding is _Wait.READING else Side.DESTINATION if finding is _Wait.WRITING else None
        if side is not self._slow_side:
            self._slow_side = side
            self._probes.clear()
        if status.direct:
            return self._at_center(status)
        if isinstance(finding, _Wait):
            return self._with_processor(self._causes_of_wait(side, status))
        if finding is Cause.MANY_FILES:
            is_advancing = self._samples[0].files_done != self._samples[-1].files_done
            return self._with_processor((finding,)) if is_advancing else ()
        return (finding,) if finding else ()

    # One sample

    def _finding(self, status: JobStatus) -> _Wait | Cause | None:
        if status.stands_back:
            return Cause.OTHER_JOB
        if self._budget.waits_for_limit.count:
            return Cause.SPEED_LIMIT
        if steps := self._tally.activity.steps:
            return self._finding_among(collections.Counter(steps), len(steps) / 2)
        if self._tally.scanning:
            return Cause.LISTING if self._tally.found_in_pass else None
        is_making_checksums = bool(status.stage and status.rate)
        return Cause.VERIFYING if is_making_checksums else None

    def _finding_among(self, steps: collections.Counter[Step], half: float) -> _Wait | Cause | None:
        reading, writing = self._tally.activity.reading.count, self._tally.activity.writing.count
        if max(reading, writing, sum(steps[step] for step in _MOVING_DATA)) > half:
            if not reading + writing:
                return Cause.OTHER_JOB if self._budget.waits_for_memory.count else None
            if reading > 2 * writing:
                return _Wait.READING
            return _Wait.WRITING if writing > 2 * reading else _Wait.BOTH
        if sum(steps[step] for step in _CHECKING) > half:
            return Cause.VERIFYING
        return Cause.SOURCE if steps[Step.COPYING_AT_SITE] > half else Cause.MANY_FILES

    # Many samples

    def _usual_finding(self) -> _Wait | Cause | None:
        if len(self._samples) < FEWEST_SAMPLES:
            return None
        votes = collections.Counter(sample.finding for sample in self._samples)
        needed = _CLEAR_MAJORITY * len(self._samples)
        [(finding, count)] = votes.most_common(1)
        if count >= needed:
            return finding
        return _Wait.BOTH if sum(votes[wait] for wait in _Wait) >= needed else None

    def _at_center(self, status: JobStatus) -> Bottleneck:
        """A center reports only its progress, so its own disks, the network and the other site look alike."""
        if status.direct and status.direct.queued:
            return (Cause.SLURM_QUEUE,)
        if not status.rate:
            return ()
        limit = self._budget.speed_limit
        is_at_limit = _NEAR_THE_LIMIT * limit <= status.rate <= limit / _NEAR_THE_LIMIT
        return (Cause.SPEED_LIMIT,) if is_at_limit else (Cause.SOURCE, Cause.NETWORK, Cause.DESTINATION)

    def _causes_of_wait(self, slow_side: Side | None, status: JobStatus) -> Bottleneck:
        causes: set[Cause] = set()
        for side in [slow_side] if slow_side else Side:
            causes.update(self._causes_at(side, status))
        progress = status.progress
        has_small_files = progress.bytes_total - progress.bytes_done < BLOCK * (
            progress.files_total - progress.files_done
        )
        if has_small_files and Cause.NETWORK not in causes and self._samples[0].files_done != progress.files_done:
            causes.add(Cause.MANY_FILES)
        return tuple(cause for cause in Cause if cause in causes)

    def _causes_at(self, side: Side, status: JobStatus) -> Bottleneck:
        if status.hop and status.hop.working_at not in (side, None):
            return (Cause.CACHE,)
        site = Cause.SOURCE if side is Side.SOURCE else Cause.DESTINATION
        is_line_free = self._probes.count(False) >= _PROBES - 1
        if is_line_free or not self._sides.name(side):
            return (site,)
        is_line_full = self._probes.count(True) >= _PROBES - 1 and status.rate > 0
        return (Cause.LINE, Cause.NETWORK) if is_line_full else (site, Cause.LINE)

    def _with_processor(self, causes: Bottleneck) -> Bottleneck:
        """A busy processor makes every read and write look slow."""
        first, last = self._samples[0], self._samples[-1]
        busy_seconds = _BUSY_PROCESSOR * (last.time - first.time)
        if last.engine_seconds - first.engine_seconds > busy_seconds:
            return (Cause.PROCESSOR,)
        return (*causes, Cause.PROCESSOR) if last.program_seconds - first.program_seconds > busy_seconds else causes

    # Telling a site from the line to it

    async def probe(self) -> None:
        """Tests again and again whether data is queueing on the way to or from the slow side. Never returns."""
        while True:
            due = time.monotonic() + PROBE_SECONDS
            await asyncio.sleep(PROBE_SECONDS)
            is_computer_slow = time.monotonic() > due + _LATE_SECONDS  # then a late answer would prove nothing
            side = self._slow_side
            if side and self._sides.is_connected(side) and (endpoint := self._sides.last_connected.get(side)):
                with contextlib.suppress(FerryError):  # the job meets the same trouble, and reports it
                    is_queueing = await endpoint.is_data_queueing()
                    if side is self._slow_side:
                        self._probes.append(None if is_queueing and is_computer_slow else is_queueing)
