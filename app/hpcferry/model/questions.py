"""What the engine asks the user. Both front ends answer the same questions."""

import enum
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from hpcferry.model.files.entries import Entry
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.comparison import Comparison, SyncChoice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.direct import DirectChoice, DirectOffer, RunsOn, StoreOffer, ThirdSite
from hpcferry.model.jobs.hop import HopPlan
from hpcferry.model.jobs.request import FollowedLink, Request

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


class SecretStorage(enum.Enum):
    """Where the passwords and passphrases among the answers can be kept."""

    NEVER = "never"  # the answers hold no password or passphrase, and one-time codes are not kept
    UNTIL_QUIT = "until quit"  # there is no keyring
    KEYRING = "keyring"


@dataclass(frozen=True)
class Secrets:
    replies: tuple[str, ...] = field(repr=False)
    remember: bool = False  # in the keyring


@dataclass(frozen=True)
class GiveSecrets(Question[Secrets]):
    site: str
    prompts: tuple[Prompt, ...]
    instructions: str = ""  # the server's own words
    problem: str = ""  # why the question is asked again
    keeping: SecretStorage = SecretStorage.NEVER
    heading: str = ""  # set if the secret is for something other than a login

    @property
    def action(self) -> str:
        return "Unlock" if self.heading else "Log in"


@dataclass(frozen=True)
class Confirm(Question[bool]):
    """Something that `ssh` wants the user to allow or to do.

    With `only_tells`, no answer is needed, and the question is withdrawn when the user has done what it says.
    """

    site: str
    text: str
    only_tells: bool


@dataclass(frozen=True)
class LogInWithBrowser(Question[bool]):
    """The user must open a web page, and log in there. The question is withdrawn when that is done.

    The answer True lets the login go on waiting, and any other answer ends it.
    """

    site: str
    url: str = field(repr=False)
    keeping: SecretStorage

    @property
    def meaning(self) -> str:
        kept = "in this computer's keyring" if self.keeping is SecretStorage.KEYRING else "only until it quits"
        return f"HPC Ferry then gets an app password, and keeps it {kept}. You can revoke it in the web browser."


@dataclass(frozen=True)
class RenewCertificate(Question[bool]):
    site: str
    reason: str
    command: str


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


@dataclass(frozen=True)
class FollowLinks(Question[bool]):
    """Asks whether to follow links. True copies the data that the links lead to, and False copies only the links."""

    links: tuple[FollowedLink, ...]


@dataclass(frozen=True)
class WriteInPlace(Question[bool]):
    reason: str

    @property
    def meaning(self) -> str:
        return (
            "Usually a file gets its name only when it is complete and checked. It can be written under its final "
            "name instead. An interrupted file then stays there incomplete, and a file that is to be replaced is "
            "deleted first."
        )


@dataclass(frozen=True)
class SubstituteNames(Question[bool]):
    example: bytes
    problem: str

    @property
    def meaning(self) -> str:
        return (
            "HPC Ferry can store such names with substitute characters. Windows programs show these as a dot or a box. "
            "HPC Ferry shows the true names, and uses them again when you upload or sync the files."
        )


class InsteadOfLinks(enum.Enum):
    COPY_DATA = enum.auto()
    LEAVE_OUT = enum.auto()


@dataclass(frozen=True)
class LinksNotPossible(Question[InsteadOfLinks]):
    explanation: str
    example: bytes
    can_copy_data: bool  # if False, only a new job can follow the links


@dataclass(frozen=True)
class ConfirmHop(Question[bool]):
    job: int
    request: Request
    plan: HopPlan


@dataclass(frozen=True)
class SwitchAway(Question[bool]):
    site: str
    vpn: str
    running: tuple[str, ...]  # the titles of jobs that may lose their network


@dataclass(frozen=True)
class AllowLogin(Question[bool]):
    """A center wants a signature from the forwarded agent.

    After `seconds` without an answer, the question is withdrawn and the request is denied.
    """

    text: str
    doubt: str
    seconds: float
    covers: int = 1  # how many logins the answer holds for


@dataclass(frozen=True)
class ConfirmDirect(Question[DirectChoice]):
    job: int
    request: Request
    offer: DirectOffer
    is_switch: bool = False  # the job has streamed so far, and goes on streaming if the user declines


@dataclass(frozen=True)
class ConfirmDirectWithStore(Question[RunsOn]):
    job: int
    request: Request
    offer: StoreOffer
    is_switch: bool = False  # as in `ConfirmDirect`


@dataclass(frozen=True)
class StreamInstead(Question[bool | ThirdSite]):
    job: int
    request: Request
    reasons: tuple[str, ...]  # why the direct route cannot work
    third_site_may_help: bool = False  # only then can the answer be a `ThirdSite`


@dataclass(frozen=True)
class ReviewComparison(Question[SyncChoice]):
    job: int
    request: Request
    comparison: Comparison


@dataclass(frozen=True)
class EditedMeanwhile(Question[OnConflict]):
    place: Location
    now: Entry | None  # None if the file is gone


class Asker(Protocol):
    async def ask(self, question: Question[Answer]) -> Answer | None: ...


class SecretStore(Protocol):
    """Stores passwords and passphrases. Any call may block, for example when the keyring asks to be unlocked."""

    def has_keyring(self) -> bool: ...

    def recall(self, name: str) -> str | None: ...

    def keep(self, name: str, secret: str, *, in_keyring: bool) -> None:
        """Stores a secret.

        Raises `Refused` if the keyring does not accept the secret. The secret is then kept until the program quits.
        """

    def forget(self, name: str) -> bool: ...
