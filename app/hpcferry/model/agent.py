"""What the agent guard reports, and what it needs from above."""

import enum
from dataclasses import dataclass
from typing import Protocol

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown
from hpcferry.model.units.durations import DAY, parse_duration

ANSWER_SECONDS = 60


class Ruling(enum.Enum):
    ALLOWED = "allowed"
    APPROVED_AHEAD = "approved ahead"
    DENIED = "denied"
    UNANSWERED = "denied by silence"
    WITHDRAWN = "withdrawn"  # whoever asked hung up
    REFUSED = "refused"  # by the guard, without a question

    @property
    def signs(self) -> bool:
        return self in (Ruling.ALLOWED, Ruling.APPROVED_AHEAD)


@dataclass(frozen=True)
class AgentRecord:
    """One request and its answer, or many that were alike."""

    id: str
    time: float
    text: str
    ruling: Ruling
    warning: str = ""  # with one, it is a sign of misuse
    count: int = 1
    site: str = ""  # whose connection it came over, if that is one of ours

    @property
    def answer(self) -> str:
        return self.ruling.value + (f" {self.count:,} times" if self.count > 1 else "")


@dataclass(frozen=True)
class AgentKey:
    name: str
    kind: str
    fingerprint: str


@dataclass(frozen=True)
class IssuedKey:
    """A single-purpose key that may still stand in a site's authorized_keys."""

    site: str
    folder: bytes
    expires: float
    job: int


class AgentHistory(Protocol):
    async def keep(self, record: AgentRecord) -> None:
        """It takes the place of one with the same id."""


class HostNames(Protocol):
    async def name_of(self, host_key: bytes) -> str | None:
        """Whose key it is, according to known_hosts."""


def parse_lifetime(text: str) -> int:
    """In seconds."""
    if (seconds := parse_duration(text)) > 365 * DAY:
        raise BadInput(f"“{shown(text[:50])}” is too long for a key.", "Give at most a year.")
    return seconds
