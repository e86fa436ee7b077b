"""What a request proves, and what is to be done with it. No I/O."""

import enum
from dataclasses import dataclass

from hpcferry.agent.signatures import verifies
from hpcferry.agent.wire import Bind, SignLogin

_MOST_BINDS = 16


class Proof(enum.Enum):
    HOST_BOUND = enum.auto()  # a verified bind, and the signature holds for that host alone
    BOUND = enum.auto()  # a verified bind, but a host can sign the id of a session with another
    NONE = enum.auto()  # as from OpenSSH before 8.9
    FORGED = enum.auto()


class Binds:
    """The sessions that one connection to the agent has named, in order."""

    def __init__(self) -> None:
        self.verified: list[Bind] = []
        self._forged = False

    def add(self, bind: Bind) -> bool:
        """After a bad one, nothing on this connection is believed."""
        earlier = self.verified
        is_valid = (
            len(earlier) < _MOST_BINDS
            and len(bind.session_id) <= 128
            and all(previous.forwarding for previous in earlier)
            and all(
                previous.host_key == bind.host_key for previous in earlier if previous.session_id == bind.session_id
            )
            and verifies(bind.host_key, bind.session_id, bind.signature)
        )
        if not is_valid:
            self._forged = True
        if not self._forged:
            earlier.append(bind)
        return not self._forged

    @property
    def origin(self) -> bytes | None:
        """The key of the host that the agent was forwarded to. Only this first bind comes from this computer."""
        return next((bind.host_key for bind in self.verified[:1] if bind.forwarding), None)

    @property
    def destination(self) -> bytes | None:
        return next((bind.host_key for bind in self.verified[-1:] if not bind.forwarding), None)

    def proof_of(self, login: SignLogin) -> Proof:
        if self._forged:
            return Proof.FORGED
        if not (destination := self.destination):
            return Proof.NONE
        if login.session_id != self.verified[-1].session_id or login.host_key not in (None, destination):
            return Proof.FORGED
        return Proof.HOST_BOUND if login.host_key else Proof.BOUND


class Handling(enum.Enum):
    SIGN = enum.auto()
    ASK = enum.auto()
    REFUSE_OTHER = enum.auto()  # not the login that was announced
    REFUSE_FURTHER = enum.auto()  # the one login has been asked for already


@dataclass(frozen=True)
class Facts:
    """Of a login request to the forwarding of a job."""

    proof: Proof
    right_user: bool
    right_host: bool  # as far as the request names one
    asked_before: bool
    approved_ahead: bool


def judge(facts: Facts) -> Handling:
    if facts.proof is Proof.FORGED or not (facts.right_user and facts.right_host):
        return Handling.REFUSE_OTHER
    if facts.asked_before:
        return Handling.REFUSE_FURTHER
    return Handling.SIGN if facts.approved_ahead and facts.proof is Proof.HOST_BOUND else Handling.ASK
