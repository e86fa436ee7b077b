"""What the user sees when looking into one job."""

from dataclasses import dataclass

from hpcferry.model.jobs.bottleneck import Bottleneck
from hpcferry.model.jobs.hop import HopStatus
from hpcferry.model.jobs.job_files import JobFile
from hpcferry.model.jobs.outcomes import Outcomes
from hpcferry.model.jobs.status import JobStatus


@dataclass(frozen=True)
class Snapshot:
    """What only the program that runs a job knows. It is stored in the journal, so that other programs can show it."""

    rate: float = 0.0
    seconds_left: float | None = None
    scanning: bool = False
    stage: str = ""
    hop: HopStatus | None = None
    bottleneck: Bottleneck = ()
    under_way: tuple[JobFile, ...] = ()


@dataclass(frozen=True)
class TimeSpent:
    """The sum over all runs of a job."""

    seconds: float  # without pauses, and without waits for a network, a login, free space or another job
    bytes_carried: int  # in those seconds
    stopped: float | None  # when the last run ended; None while the job runs, and after a crash


@dataclass(frozen=True)
class JobDetails:
    status: JobStatus
    outcomes: Outcomes
    under_way: int
    waiting: int
    time: TimeSpent | None  # None if the job has never run, or only in a release that did not record it
