"""What the engine tells its front end."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hpcferry.core.entries import Entry
from hpcferry.core.errors import FerryError, LoginFailed
from hpcferry.core.jobs import Failure, JobStatus
from hpcferry.core.locations import Location
from hpcferry.core.questions import Question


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
class NeedNetwork:
    job: int
    site: str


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
    | NeedNetwork
    | NeedLogin
    | NeedRoom
    | Notice
    | Asked
    | Withdrawn
)
Emit = Callable[[Event], None]


@dataclass(frozen=True)
class Listing:
    location: Location  # absolute
    entries: list[Entry]
    free_space: int | None
