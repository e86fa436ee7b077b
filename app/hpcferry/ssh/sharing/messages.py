"""What a holder and its guests tell each other, as JSON. Answers travel to the holder, and no secret travels back."""

import dataclasses
import enum
from dataclasses import dataclass
from typing import Any

from hpcferry.agent.wire import Bind
from hpcferry.model import errors
from hpcferry.model.errors import ConnectError, FerryError
from hpcferry.model.questions import Confirm, GiveSecrets, Prompt, Question, Secrets, SecretStorage, TrustHostKey
from hpcferry.model.sites.checks import Step
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.connection import Connection, Service

# Raise this number with every change to the calls. The frames, the record of a login, and the calls "hello" and
# "log_out" must never change, so that every version can list and end the logins of every other version.
VERSION = 1

Fields = dict[str, Any]


class Farewell(enum.Enum):
    """Why a link is closed."""

    LOST = "lost"
    QUIT = "quit"
    LOGGED_OUT = "logged out"
    TIME_IS_UP = "time is up"
    CUT = "cut"  # a guest wants the connection to the site closed for all programs


@dataclass(frozen=True)
class JoinRequest:
    name: str  # the joining program's name for the site
    first_service: str
    probe_timeout: float
    is_hurried: bool

    @staticmethod
    def for_host(host: HostConfig, first: Service) -> "JoinRequest":
        return JoinRequest(host.site, first.value, host.hops[0].probe_timeout, host.hops[0].is_hurried)


@dataclass(frozen=True)
class LoginFacts:
    """What the programs that use a login must know about how it was made."""

    transport: str
    has_asked: bool
    asked_for_code: bool
    login_seconds: float
    forwards_over_a_new_login: bool
    accepted_keys: list[str] | None  # fingerprints

    @staticmethod
    def of(connection: Connection) -> "LoginFacts":
        return LoginFacts(
            connection.transport,
            connection.prompter.has_asked,
            connection.prompter.asked_for_code,
            connection.login_seconds,
            connection.forwards_over_a_new_login,
            None if connection.accepted_keys is None else sorted(connection.accepted_keys),
        )


def error_fields(error: FerryError) -> Fields:
    fields: Fields = {"message": error.message, "advice": error.advice, "detail": error.detail}
    fields["kinds"] = [kind.__name__ for kind in type(error).__mro__]
    if isinstance(error, ConnectError):
        fields |= {"site": error.site, "step": error.step.name}
    return fields


def error_from(fields: Fields) -> FerryError:
    """Rebuilds an error with its nearest class in `model.errors`, because the class decides how a job reacts."""
    kind: type[FerryError] = next(getattr(errors, name) for name in fields["kinds"] if hasattr(errors, name))
    error = kind.__new__(kind)  # many classes compose their message from other arguments
    texts = fields["message"], fields["advice"], fields["detail"]
    if isinstance(error, ConnectError):
        ConnectError.__init__(error, fields["site"], *texts, step=Step[fields["step"]])
    else:
        FerryError.__init__(error, *texts)
    return error


def question_fields(question: Question[Any]) -> Fields:
    assert isinstance(question, GiveSecrets | TrustHostKey | Confirm), "a login asks nothing else"
    fields = dataclasses.asdict(question) | {"kind": type(question).__name__}
    if isinstance(question, GiveSecrets):
        fields["keeping"] = question.keeping.value
    return fields


def question_from(fields: Fields) -> Question[Any]:
    values = {key: value for key, value in fields.items() if key != "kind"}
    if fields["kind"] == GiveSecrets.__name__:
        values["prompts"] = tuple(Prompt(**prompt) for prompt in values["prompts"])
        values["keeping"] = SecretStorage(values["keeping"])
        return GiveSecrets(**values)
    return TrustHostKey(**values) if fields["kind"] == TrustHostKey.__name__ else Confirm(**values)


def answer_value(answer: object) -> Fields | bool | None:
    if isinstance(answer, Secrets):
        return dataclasses.asdict(answer)
    return None if answer is None else bool(answer)


def answer_from(value: Fields | bool | None) -> Any:
    return Secrets(tuple(value["replies"]), value["remember"]) if isinstance(value, dict) else value


def bind_value(bind: Bind | None) -> list[str] | None:
    """Encodes the server's public proof of the session over which an agent is forwarded."""
    return [part.hex() for part in (bind.host_key, bind.session_id, bind.signature)] if bind else None


def bind_from(value: list[str] | None) -> Bind | None:
    if not value:
        return None
    host_key, session_id, signature = map(bytes.fromhex, value)
    return Bind(host_key, session_id, signature, forwarding=True)
