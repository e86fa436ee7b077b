"""What the agent guard reports, and the interfaces that higher layers provide for it."""

import enum
import re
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
    WITHDRAWN = "withdrawn"  # the requester disconnected before the answer
    REFUSED = "refused"  # by the guard, without asking the user

    @property
    def signs(self) -> bool:
        return self in (Ruling.ALLOWED, Ruling.APPROVED_AHEAD)


@dataclass(frozen=True)
class AgentRecord:
    """One request to the agent and its answer, or many requests that were alike."""

    id: str
    time: float
    text: str
    ruling: Ruling
    warning: str = ""  # set if the request is a sign of misuse
    count: int = 1
    site: str = ""  # the site that sent the request, if it came over one of our connections

    @property
    def answer(self) -> str:
        return self.ruling.value + (f" {self.count:,} times" if self.count > 1 else "")

    @property
    def which_login(self) -> str:
        """Such as "login 2 of 4", if the request was one of several that a transfer had announced."""
        found = re.search(r"\. It is (login \d of \d)$", self.text)
        return found[1] if found and not self.warning else ""


@dataclass(frozen=True)
class AgentKey:
    name: str
    kind: str
    fingerprint: str


@dataclass(frozen=True)
class IssuedKey:
    """A single-purpose key that may still be in a site's authorized_keys file."""

    site: str
    folder: bytes
    expires: float
    job: int


class AgentHistory(Protocol):
    async def keep(self, record: AgentRecord) -> None:
        """Stores the record. It replaces an earlier record with the same id."""


class HostNames(Protocol):
    async def name_of(self, host_key: bytes) -> str | None:
        """Returns the name of the host that has this key, according to known_hosts."""


def parse_lifetime(text: str) -> int:
    """Parses the lifetime of a key, and returns it in seconds."""
    if (seconds := parse_duration(text)) > 365 * DAY:
        raise BadInput(f"“{shown(text[:50])}” is too long a time to keep a key.", "Give at most a year.")
    return seconds
