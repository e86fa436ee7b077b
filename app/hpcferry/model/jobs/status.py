"""The state and the progress of a job."""

import dataclasses
import enum
from dataclasses import dataclass

from hpcferry.model.jobs.bottleneck import Bottleneck
from hpcferry.model.jobs.direct import DirectStatus
from hpcferry.model.jobs.faster_route import FasterRoute
from hpcferry.model.jobs.hop import HopStatus
from hpcferry.model.jobs.outcomes import Outcomes
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.text import counted

_USUAL_PACE = Pace()


class JobState(enum.Enum):
    RUNNING = "running"
    WAITING = "waiting"  # for the network, for room, or for its turn; continues by itself
    PAUSED = "paused"
    INTERRUPTED = "interrupted"  # the program that ran the job has ended
    DONE = "done"
    INCOMPLETE = "incomplete"  # ran to its end, but some files did not arrive
    FAILED = "failed"  # refused, or could not begin
    CANCELLED = "cancelled"

    @property
    def active(self) -> bool:
        return self in (JobState.RUNNING, JobState.WAITING)

    @property
    def stopped_midway(self) -> bool:
        return self in (JobState.PAUSED, JobState.INTERRUPTED)

    @property
    def unfinished(self) -> bool:
        return self.active or self.stopped_midway


@dataclass(frozen=True)
class Progress:
    """The progress of the whole job, including earlier runs. Skipped and failed files count as done."""

    bytes_done: int = 0
    bytes_total: int = 0
    files_done: int = 0
    files_total: int = 0
    files_failed: int = 0
    files_skipped: int = 0
    files_deleted: int = 0  # files that existed only at the destination
    bytes_in_cache: int = 0  # a hop has fetched them and not delivered them yet, so they have come half the way

    @property
    def fraction(self) -> float:
        # Each file counts as some extra bytes, so that a tree of empty files shows progress too.
        total = self.bytes_total + 4096 * self.files_total
        done = self.bytes_done + self.bytes_in_cache / 2 + 4096 * self.files_done
        return min(1.0, done / total) if total else 0.0


@dataclass(frozen=True)
class JobStatus:
    id: int
    request: Request
    state: JobState
    created: float
    progress: Progress
    message: str = ""  # why it waits, paused or failed
    scanning: bool = False  # the totals are still growing
    verifying: bool = False  # all bytes are sent; checks are still running
    rate: float = 0.0  # in bytes per second
    seconds_left: float | None = None
    elsewhere: bool = False  # another window or command is running it
    hop: HopStatus | None = None
    direct: DirectStatus | None = None  # while it runs at a center
    files_checked: int | None = None  # how many of the files that a center has sent are checked
    stage: str = ""  # what a comparison or a sync is doing while it is not sending
    pace: Pace = _USUAL_PACE
    stands_back: bool = False  # the job gives way to a job with a higher priority
    outcomes: Outcomes | None = None  # None while the job runs, or if it last ran in a release that stored no outcomes
    faster_route: FasterRoute | None = None  # an offer that the user has not answered yet
    bottleneck: Bottleneck = ()  # what limits its speed now
    is_watching: bool = False  # it has sent what was ready, and waits for its source to change
    may_need_loads: bool = False  # only one of its sites answers, so the hop route may help

    @property
    def dated_request(self) -> Request:
        """The request with a fixed time for its age rules, so that it leaves out the same files whenever it is used."""
        return dataclasses.replace(self.request, ages_from=self.request.ages_from or self.created)

    @property
    def outcome(self) -> str:
        """One sentence that sums up a job that ran to its end."""
        progress = self.progress
        if not self.request.action.writes and self.message:
            return self.message
        if self.outcomes:
            return _outcome_text(self.request, self.outcomes, "already there", progress.files_deleted)
        copied = progress.files_done - progress.files_failed - progress.files_skipped
        outcomes = Outcomes(copied, progress.files_skipped, progress.files_failed)
        return _outcome_text(self.request, outcomes, "already there or skipped", progress.files_deleted)


def _outcome_text(request: Request, outcomes: Outcomes, already_there: str, deleted: int) -> str:
    verb = "moved" if request.action is Action.MOVE else "copied"
    if request.is_move and request.follow_links:  # what a link leads to is only copied
        verb = "moved or copied"
    if request.dry_run:
        parts = [f"{counted(outcomes.copied, 'file')} would be {verb}"]
    elif outcomes.copied:
        check = "verified" if request.checksums else "size-checked"
        parts = [f"{counted(outcomes.copied, 'file')} {verb} and {check}"]
    else:
        parts = [f"No files {verb}"]
    if outcomes.already_there:
        parts.append(f"{outcomes.already_there:,} {already_there}")
    parts += outcomes.left_out_texts
    if deleted:
        parts.append(f"{deleted:,} deleted")
    if outcomes.failed:
        parts.append(f"{outcomes.failed:,} {'would fail' if request.dry_run else 'failed'}")
    return ", ".join(parts)


@dataclass(frozen=True)
class Failure:
    path: bytes  # at the source
    reason: str
