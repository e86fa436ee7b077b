"""The user's own agents: their keys, and having them sign (RFC 9987)."""

import contextlib
import functools
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hpcferry.agent.key_format import Fields, fingerprint, plain_key, string
from hpcferry.agent.signatures import PrivateKey
from hpcferry.agent.wire import MAX_MESSAGE, RSA_FLAGS, Bind, MessageType, SignLogin
from hpcferry.model.text import shown

_WINDOWS_PIPE = r"\\.\pipe\openssh-ssh-agent"
_BROKEN = (OSError, ValueError)


class Agent:
    """Blocks: an agent may wait for its user's consent, or for a touch."""

    def __init__(self, send: Callable[[bytes], object], receive: Callable[[int], bytes]) -> None:
        self._send = send
        self._receive = receive

    def _read(self, size: int) -> bytes:
        if size > MAX_MESSAGE:
            raise ValueError("the agent's reply is too long")
        data = b""
        while len(data) < size:
            if not (more := self._receive(size - len(data))):
                raise ValueError("the agent hung up")
            data += more
        return data

    def _call(self, message: bytes, wanted: MessageType) -> Fields | None:
        with contextlib.suppress(*_BROKEN):
            self._send(string(message))
            reply = Fields(self._read(int.from_bytes(self._read(4))))
            return reply if reply.number(1) == wanted else None
        return None

    def keys(self) -> dict[bytes, bytes]:
        """With their comments."""
        with contextlib.suppress(ValueError):
            if reply := self._call(bytes([MessageType.LIST]), MessageType.KEYS):
                return {reply.string(): reply.string() for _ in range(reply.number())}
        return {}

    def bind(self, bind: Bind) -> None:
        """Name the host, which keys added with `ssh-add -h` insist on. Older agents refuse, and that is no fault."""
        self._call(bind.encode(), MessageType.SUCCESS)

    def sign(self, blob: bytes, data: bytes, algorithm: str) -> bytes | None:
        message = bytes([MessageType.SIGN]) + string(blob) + string(data) + RSA_FLAGS.get(algorithm, 0).to_bytes(4)
        with contextlib.suppress(ValueError):
            if reply := self._call(message, MessageType.SIGNATURE):
                return reply.string()
        return None

    def add(self, key: PrivateKey, comment: str, seconds: int) -> bool:
        message = bytes([MessageType.ADD_CONSTRAINED]) + key.for_agent() + string(comment) + b"\1" + seconds.to_bytes(4)
        return bool(self._call(message, MessageType.SUCCESS))

    def remove(self, blob: bytes) -> bool:
        return bool(self._call(bytes([MessageType.REMOVE]) + string(blob), MessageType.SUCCESS))


def key_name(blob: bytes, comment: bytes) -> str:
    return shown(comment[:100]).strip() or fingerprint(plain_key(blob))


def agent_signer(chosen: str | None, held: bytes) -> Callable[[SignLogin, Sequence[Bind]], bytes | None]:
    """The agent hears of every bind, so that the limits of `ssh-add -h` hold behind the guard too."""

    def sign(login: SignLogin, binds: Sequence[Bind]) -> bytes | None:
        with running_agents(chosen, binds) as agents:
            return next(filter(None, (agent.sign(held, login.data, login.algorithm) for agent in agents)), None)

    return sign


@contextlib.contextmanager
def running_agents(chosen: str | None, binds: Sequence[Bind] = ()) -> Iterator[list[Agent]]:
    """`chosen` is a socket or pipe, "" for the system's own, or None for none. Windows can have two at once."""
    openers: list[Callable[[], tuple[Any, Agent]]] = []
    if chosen is not None and sys.platform == "win32":
        openers = [functools.partial(_at_pipe, chosen)] if chosen else [lambda: _at_pipe(_WINDOWS_PIPE), _pageant]
    elif chosen is not None and (path := chosen or os.environ.get("SSH_AUTH_SOCK")):
        openers = [functools.partial(_at_socket, path)]
    with contextlib.ExitStack() as stack:
        agents = []
        for opener in openers:
            with contextlib.suppress(OSError):
                line, agent = opener()
                stack.callback(line.close)
                agents.append(agent)
                for bind in binds:
                    agent.bind(bind)
        yield agents


def _at_socket(path: str) -> tuple[Any, Agent]:
    line = socket.socket(getattr(socket, "AF_UNIX"))  # noqa: B009 - Windows has no such name
    try:
        line.connect(path)
    except OSError:
        line.close()
        raise
    return line, Agent(line.sendall, line.recv)


def _at_pipe(path: str) -> tuple[Any, Agent]:
    pipe = open(path, "r+b", buffering=0)  # noqa: SIM115 - the caller closes it
    return pipe, Agent(pipe.write, pipe.read)


def _pageant() -> tuple[Any, Agent]:
    import importlib

    pageant = importlib.import_module("paramiko.win_pageant")  # it loads on Windows only
    if not pageant.can_talk_to_agent():
        raise FileNotFoundError
    line = pageant.PageantConnection()
    return line, Agent(line.send, line.recv)
