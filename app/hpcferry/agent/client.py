"""Lists the keys in the user's own SSH agents, and asks those agents to sign (RFC 9987)."""

import contextlib
import functools
import os
import re
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hpcferry.agent.key_format import Fields, fingerprint, plain_key, string
from hpcferry.agent.signatures import PrivateKey
from hpcferry.agent.wire import MAX_MESSAGE, RSA_FLAGS, Bind, MessageType, SignLogin
from hpcferry.model.text import shown

_WINDOWS_PIPE = r"\\.\pipe\openssh-ssh-agent"
_PIPE = re.compile(r"[\\/]+\.[\\/]pipe[\\/]", re.IGNORECASE)
_AGENT_ERRORS = (OSError, ValueError)


class Agent:
    """A connection to an SSH agent.

    Every method blocks, because the agent may wait for the user to confirm or to touch a security key.
    """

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
        with contextlib.suppress(*_AGENT_ERRORS):
            self._send(string(message))
            reply = Fields(self._read(int.from_bytes(self._read(4))))
            return reply if reply.number(1) == wanted else None
        return None

    def keys(self) -> dict[bytes, bytes]:
        """Returns the agent's public keys, each mapped to its comment."""
        with contextlib.suppress(ValueError):
            if reply := self._call(bytes([MessageType.LIST]), MessageType.KEYS):
                return {reply.string(): reply.string() for _ in range(reply.number())}
        return {}

    def bind(self, bind: Bind) -> None:
        """Tells the agent which host the session is with.

        Keys that were added with `ssh-add -h` require this. Older agents refuse the request, which is not an error.
        """
        self._call(bind.encode(), MessageType.SUCCESS)

    def sign(self, blob: bytes, data: bytes, algorithm: str) -> bytes | None:
        message = bytes([MessageType.SIGN]) + string(blob) + string(data) + RSA_FLAGS.get(algorithm, 0).to_bytes(4)
        with contextlib.suppress(ValueError):
            if reply := self._call(message, MessageType.SIGNATURE):
                return reply.string()
        return None

    def add(self, key: PrivateKey, comment: str, seconds: int, *, confirm: bool = False) -> bool:
        """Adds a key for so many seconds. 0 means no limit."""
        limits = (b"\1" + seconds.to_bytes(4) if seconds else b"") + (b"\2" if confirm else b"")
        kind = MessageType.ADD_CONSTRAINED if limits else MessageType.ADD
        message = bytes([kind]) + key.for_agent() + string(comment) + limits
        return bool(self._call(message, MessageType.SUCCESS))

    def remove(self, blob: bytes) -> bool:
        return bool(self._call(bytes([MessageType.REMOVE]) + string(blob), MessageType.SUCCESS))


def key_name(blob: bytes, comment: bytes) -> str:
    return shown(comment[:100]).strip() or fingerprint(plain_key(blob))


def agent_signer(address: str | None, key_blob: bytes) -> Callable[[SignLogin, Sequence[Bind]], bytes | None]:
    """Returns a function that asks the user's agent to sign a login with the key `key_blob`.

    The function passes every bind on to the agent, so that the limits of `ssh-add -h` also apply behind the guard.
    """

    def sign(login: SignLogin, binds: Sequence[Bind]) -> bytes | None:
        with running_agents(address, binds) as agents:
            return next(filter(None, (agent.sign(key_blob, login.data, login.algorithm) for agent in agents)), None)

    return sign


@contextlib.contextmanager
def running_agents(address: str | None, binds: Sequence[Bind] = ()) -> Iterator[list[Agent]]:
    """Connects to the running agents, and yields them.

    `address` is the path of a socket or pipe, "" for the system's default agent, or None for no agent. On Windows, two
    agents can run at the same time.
    """
    openers: list[Callable[[], tuple[Any, Agent]]] = []
    if address is not None and sys.platform == "win32":
        # Git Bash's own agent puts an ordinary file into the variable. Windows' ssh cannot use that either.
        if _PIPE.match(chosen := address or os.environ.get("SSH_AUTH_SOCK", "")):
            openers = [functools.partial(_connect_to_pipe, chosen)]
        elif not address:
            openers = [functools.partial(_connect_to_pipe, _WINDOWS_PIPE), _connect_to_pageant]
    elif address is not None and (path := address or os.environ.get("SSH_AUTH_SOCK")):
        openers = [functools.partial(_connect_to_socket, path)]
    with contextlib.ExitStack() as stack:
        agents = []
        for opener in openers:
            with contextlib.suppress(OSError):
                connection, agent = opener()
                stack.callback(connection.close)
                agents.append(agent)
                for bind in binds:
                    agent.bind(bind)
        yield agents


def _connect_to_socket(path: str) -> tuple[Any, Agent]:
    connection = socket.socket(getattr(socket, "AF_UNIX"))  # noqa: B009 - Windows has no such name
    try:
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection, Agent(connection.sendall, connection.recv)


def _connect_to_pipe(path: str) -> tuple[Any, Agent]:
    pipe = open(path, "r+b", buffering=0)  # noqa: SIM115 - the caller closes it
    return pipe, Agent(pipe.write, pipe.read)


def _connect_to_pageant() -> tuple[Any, Agent]:
    import importlib

    pageant = importlib.import_module("paramiko.win_pageant")  # this module can be imported only on Windows
    if not pageant.can_talk_to_agent():
        raise FileNotFoundError
    connection = pageant.PageantConnection()
    return connection, Agent(connection.send, connection.recv)
