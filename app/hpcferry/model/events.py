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
    """A job has stopped running in this program. The counts are for this run only."""

    status: JobStatus
    files_copied: int
    files_skipped: int
    files_failed: int
    bytes_sent: int
    error: FerryError | None = None

    @property
    def is_worth_recording(self) -> bool:
        """Whether the run belongs in the history. A run that was only paused or interrupted does not."""
        return bool(self.error) or not self.status.state.stopped_midway

    @property
    def result(self) -> str:
        ran_through = self.status.state in (JobState.DONE, JobState.INCOMPLETE)
        return self.status.outcome if ran_through else self.status.message or self.status.state.value.capitalize()


@dataclass(frozen=True)
class ChangesSent:
    """A sync that watches has dealt with the changes that were ready. The counts are for those changes only."""

    job: int
    files_copied: int
    files_failed: int
    bytes_sent: int
    files_not_quiet: int  # these are still being written, and are sent later


@dataclass(frozen=True)
class EditSaved:
    place: Location


@dataclass(frozen=True)
class FilesChanged:
    """The user has made a folder, or has renamed, deleted or restored something. The text is for the log."""

    text: str


@dataclass(frozen=True)
class FileFailed:
    job: int
    failure: Failure


@dataclass(frozen=True)
class WouldCopy:
    """A dry run would copy this file."""

    source: bytes
    target: bytes
    size: int
    replaces: bool


@dataclass(frozen=True)
class WouldLeaveOut:
    """A dry run would leave out this entry. For a folder, that includes everything in it."""

    source: bytes


@dataclass(frozen=True)
class Compared:
    job: int
    request: Request
    comparison: Comparison


@dataclass(frozen=True)
class Deleted:
    """A sync has deleted an entry that existed only at the destination."""

    job: int
    path: bytes


@dataclass(frozen=True)
class NeedNetwork:
    """A job waits for the network of a site. A hop also gives the reason, the VPN, and where its data is."""

    job: int
    site: str
    message: str = ""
    vpn: str = ""
    hop: HopStatus | None = None
    stops: tuple[str, str] = ("", "")  # the source and the destination
    can_switch: bool = False  # a command is set up that switches the VPN
    refusal: str = ""  # set if the site answers but takes no login now, so that another network would not help
    may_need_loads: bool = False  # the job's other site answers, so the hop route may help

    def with_switch(self, can_switch: bool, problem: str) -> "NeedNetwork":
        return dataclasses.replace(self, can_switch=can_switch, message=f"{problem} {self.message}".strip())


@dataclass(frozen=True)
class NeedLogin:
    """A login has failed. The job waits, and does not try to log in again by itself."""

    job: int
    error: LoginFailed


@dataclass(frozen=True)
class NeedRoom:
    job: int
    message: str


@dataclass(frozen=True)
class Notice:
    """A message that the user should see, although nothing has failed."""

    job: int | None
    message: str


@dataclass(frozen=True)
class AgentUsed:
    """The agent guard has answered a request. The event is sent again, with the same id, when its count grows."""

    record: AgentRecord


@dataclass(frozen=True)
class Detached:
    """A direct transfer is running at a center, and no longer needs this computer."""

    job: int
    direct: DirectStatus


@dataclass(frozen=True)
class MigrationChanged:
    file: Path
    plan: MigrationPlan
    progress: MigrationProgress
    fits: dict[str, Fit]  # by the name of the part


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
    | ChangesSent
    | FileFailed
    | WouldCopy
    | WouldLeaveOut
    | Compared
    | Deleted
    | MigrationChanged
    | MigrationStep
    | EditSaved
    | FilesChanged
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
    offline: bool = False  # the site is unreachable, so the entries come from a stored listing
    seen: float | None = None  # when the stored listing was made, if there is one
    problem: FerryError | None = None  # why the site is unreachable, unless only its VPN is missing
    partial: bool = False  # these are only the first entries of a very large folder
    has_permissions: bool = True  # if False, the site has none, and the entries' modes are made up
