"""What the engine asks the user. Both front ends answer the same questions."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from hpcferry.core.conflicts import OnConflict
from hpcferry.core.entries import Entry
from hpcferry.core.locations import Location

Answer = TypeVar("Answer")


class Question(Generic[Answer]):
    """The answer None means that the user declined, or that nobody is there."""


@dataclass(frozen=True)
class TrustHostKey(Question[bool]):
    site: str
    address: str
    key_type: str
    fingerprint: str


@dataclass(frozen=True)
class Prompt:
    text: str
    echo: bool = False


@dataclass(frozen=True)
class GiveSecrets(Question[tuple[str, ...]]):
    site: str
    prompts: tuple[Prompt, ...]
    instructions: str = ""  # the server's own words
    problem: str = ""  # why it is asked again


@dataclass(frozen=True)
class Resolution:
    choice: OnConflict
    for_all: bool = False


@dataclass(frozen=True)
class ResolveConflict(Question[Resolution]):
    job: int
    source: Location
    target: Location
    incoming: Entry
    existing: Entry


@dataclass(frozen=True)
class UpdateEarlierCopy(Question[OnConflict]):
    folders: tuple[bytes, ...]
    destination: Location


class Asker(Protocol):
    async def ask(self, question: Question[Answer]) -> Answer | None: ...
