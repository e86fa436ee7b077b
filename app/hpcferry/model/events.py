"""What the engine tells its front end."""

import dataclasses
import enum
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcferry.model.agent import AgentRecord
from hpcferry.model.errors import FerryError, LoginFailed
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.comparison import Comparison
from hpcferry.model.jobs.direct import DirectStatus
from hpcferry.model.jobs.hop import HopStatus
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.status import Failure, JobState, JobStatus
from hpcferry.model.migration.advice import Fit
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.model.questions import Question


class SiteState(enum.Enum):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    DISCONNECTED = "not connected"


@dataclass(frozen=True)
class SiteChanged:
    site: str
    state: SiteState


@dataclass(frozen=True)
class JobChanged:
    status: JobStatus


@dataclass(frozen=True)
class RunEnded:
    """A job stopped running here. The counts are for this run."""

    status: JobStatus
    files_copied: int
    files_skipped: int
    files_failed: int
    bytes_sent: int
    error: FerryError | None = None

    @property
    def is_worth_recording(self) -> bool:
        """A pause or a quit is no result."""
        return bool(self.error) or not self.status.state.stopped_midway

    @property
    def result(self) -> str:
        ran_through = self.status.state in (JobState.DONE, JobState.INCOMPLETE)
        return self.status.outcome if ran_through else self.status.message or self.status.state.value.capitalize()


@dataclass(frozen=True)
class EditSaved:
    place: Location


@dataclass(frozen=True)
class FileFailed:
    job: int
    failure: Failure


@dataclass(frozen=True)
class WouldCopy:
    """One step of a dry run."""

    source: bytes
    target: bytes
    size: int
    replaces: bool


@dataclass(frozen=True)
class WouldLeaveOut:
    """One step of a dry run. A folder stands for all that is in it."""

    source: bytes


@dataclass(frozen=True)
class Compared:
    job: int
    request: Request
    comparison: Comparison


@dataclass(frozen=True)
class Deleted:
    """An extra, by a sync."""

    job: int
    path: bytes


@dataclass(frozen=True)
class NeedNetwork:
    """A hop also tells why, which VPN, and where its data is."""

    job: int
    site: str
    message: str = ""
    vpn: str = ""
    hop: HopStatus | None = None
    stops: tuple[str, str] = ("", "")  # the source and the destination
    can_switch: bool = False  # there is a command for it

    def with_switch(self, can_switch: bool, problem: str) -> "NeedNetwork":
        return dataclasses.replace(self, can_switch=can_switch, message=f"{problem} {self.message}".strip())


@dataclass(frozen=True)
class NeedLogin:
    """The job waits, and tries no further login by itself."""

    job: int
    error: LoginFailed


@dataclass(frozen=True)
class NeedRoom:
    job: int
    message: str


@dataclass(frozen=True)
class Notice:
    """Worth knowing, but nothing failed."""

    job: int | None
    message: str


@dataclass(frozen=True)
class AgentUsed:
    """It comes again, with the same id, when its count grows."""

    record: AgentRecord


@dataclass(frozen=True)
class Detached:
    """A direct transfer is running at a center, and needs this computer no longer."""

    job: int
    direct: DirectStatus


@dataclass(frozen=True)
class MigrationChanged:
    file: Path
    plan: MigrationPlan
    progress: MigrationProgress
    fits: dict[str, Fit]  # by part


@dataclass(frozen=True)
class MigrationStep:
    message: str
    needs: str = ""  # a site that does not answer
    vpn: str = ""


@dataclass(frozen=True)
class Asked:
    number: int
    question: Question[Any]


@dataclass(frozen=True)
class Withdrawn:
    """The question with this number no longer needs an answer."""

    number: int


Event = (
    SiteChanged
    | JobChanged
    | RunEnded
    | FileFailed
    | WouldCopy
    | WouldLeaveOut
    | Compared
    | Deleted
    | MigrationChanged
    | MigrationStep
    | EditSaved
    | NeedNetwork
    | NeedLogin
    | NeedRoom
    | Notice
    | AgentUsed
    | Detached
    | Asked
    | Withdrawn
)
Emit = Callable[[Event], None]


@dataclass(frozen=True)
class Listing:
    location: Location  # absolute
    entries: list[Entry]
    free_space: int | None
    offline: bool = False  # the site is out of reach, and this is from memory
    seen: float | None = None  # when, if it is from memory and was ever seen
    problem: FerryError | None = None  # why it is out of reach, unless that is just its VPN
    partial: bool = False  # the first of very many
