"""Decides what a request to the agent proves, and how to handle it. This module does no I/O."""

import enum
from dataclasses import dataclass

from hpcferry.agent.signatures import verifies
from hpcferry.agent.wire import Bind, SignLogin

_MAX_BINDS = 16


class Proof(enum.Enum):
    HOST_BOUND = enum.auto()  # the bind is verified, and the signature is valid only for that host
    BOUND = enum.auto()  # the bind is verified, but a host could have signed the id of a session with another host
    NONE = enum.auto()  # there is no bind, as with OpenSSH before 8.9
    FORGED = enum.auto()


class Binds:
    """The SSH sessions that one connection to the agent has been bound to, in order."""

    def __init__(self) -> None:
        self.verified: list[Bind] = []
        self._forged = False

    def add(self, bind: Bind) -> bool:
        """Adds a bind, and returns whether it was accepted.

        After an invalid bind, nothing on this connection is trusted.
        """
        earlier = self.verified
        is_valid = (
            len(earlier) < _MAX_BINDS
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
    REFUSE_FURTHER = enum.auto()  # the announced logins have already been requested


@dataclass(frozen=True)
class LoginFacts:
    """What is known about a login request that reached a job's guard."""

    proof: Proof
    is_announced: bool  # the user and the host are those of an announced login, or the request names no host
    is_used_up: bool  # all announced logins have been requested before
    approved_ahead: bool


def judge(facts: LoginFacts) -> Handling:
    if facts.proof is Proof.FORGED or not facts.is_announced:
        return Handling.REFUSE_OTHER
    if facts.is_used_up:
        return Handling.REFUSE_FURTHER
    return Handling.SIGN if facts.approved_ahead and facts.proof is Proof.HOST_BOUND else Handling.ASK
