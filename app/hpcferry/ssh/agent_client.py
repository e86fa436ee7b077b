"""Listing the keys of the user's agents, and having them sign (RFC 9987)."""

import contextlib
import functools
import os
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any

from hpcferry.ssh.key_format import Fields, string

_LIST, _KEYS, _SIGN, _SIGNATURE, _EXTENSION = 11, 12, 13, 14, 27
_MAX_REPLY = 256 << 10
_WINDOWS_PIPE = r"\\.\pipe\openssh-ssh-agent"
_BROKEN = (OSError, ValueError)


class Agent:
    """Blocks: an agent may wait for its user's consent, or for a touch."""

    def __init__(self, send: Callable[[bytes], object], receive: Callable[[int], bytes]) -> None:
        self._send, self._receive = send, receive

    def _read(self, size: int) -> bytes:
        if size > _MAX_REPLY:
            raise ValueError("the agent's reply is too long")
        data = b""
        while len(data) < size:
            if not (more := self._receive(size - len(data))):
                raise ValueError("the agent hung up")
            data += more
        return data

    def _call(self, kind: int, body: bytes) -> tuple[int, Fields]:
        self._send(string(bytes([kind]) + body))
        reply = Fields(self._read(int.from_bytes(self._read(4))))
        return reply.number(1), reply

    def keys(self) -> list[bytes]:
        with contextlib.suppress(*_BROKEN):
            kind, reply = self._call(_LIST, b"")
            if kind == _KEYS:
                return [(reply.string(), reply.string())[0] for _ in range(reply.number())]
        return []

    def bind(self, host_key: bytes, session_id: bytes, signature: bytes) -> None:
        """Name the host, which keys added with `ssh-add -h` insist on. Older agents refuse, and that is no fault."""
        with contextlib.suppress(*_BROKEN):
            parts = (b"session-bind@openssh.com", host_key, session_id, signature)
            self._call(_EXTENSION, b"".join(map(string, parts)) + b"\0")

    def sign(self, blob: bytes, data: bytes, algorithm: str) -> bytes | None:
        flags = {"rsa-sha2-256": 2, "rsa-sha2-512": 4}.get(algorithm, 0)
        with contextlib.suppress(*_BROKEN):
            kind, reply = self._call(_SIGN, string(blob) + string(data) + flags.to_bytes(4))
            if kind == _SIGNATURE:
                return reply.string()
        return None


@contextlib.contextmanager
def running_agents(chosen: str | None) -> Iterator[list[Agent]]:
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
