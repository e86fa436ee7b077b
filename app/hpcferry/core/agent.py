"""What the agent guard reports, and what it needs from above."""

import enum
import re
from dataclasses import dataclass
from typing import Protocol

from hpcferry.core.errors import BadInput
from hpcferry.core.text import shown

ANSWER_SECONDS = 60
_LIFETIME = re.compile(r"([0-9]{1,9}(?:[.,][0-9]{1,2})?)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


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
    if match := _LIFETIME.fullmatch(text.strip().lower()):
        seconds = round(float(match[1].replace(",", ".")) * _SECONDS[match[2][0]])
        if 1 <= seconds <= 365 * _SECONDS["d"]:
            return seconds
    raise BadInput(f"“{shown(text[:50])}” is not a lifetime.", "Write it like 30 min, 8 h or 2 days, up to a year.")
