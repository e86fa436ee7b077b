"""The user's own agent: listing, adding and removing its keys. Every method blocks."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from hpcferry.agent.client import Agent, key_name, running_agents
from hpcferry.agent.key_format import certificate_in, fingerprint, kind_of, plain_key
from hpcferry.model.agent import AgentKey
from hpcferry.model.errors import Refused
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown
from hpcferry.ssh.config import resolve
from hpcferry.ssh.keys import unlock


class UserAgent:
    def __init__(self, config: Path | None, guard_socket: Path) -> None:
        self._config = config
        self._guard_socket = guard_socket

    def address(self) -> str | None:
        """Returns the address of the agent that the SSH config sets for all hosts, or None if that is the guard."""
        chosen = resolve(SshSite("localhost"), self._config).agent_socket
        with contextlib.suppress(OSError):
            if self._guard_socket.samefile(chosen or os.environ.get("SSH_AUTH_SOCK", "")):
                return None
        return chosen

    @contextlib.contextmanager
    def _agents(self) -> Iterator[list[Agent]]:
        with running_agents(self.address()) as agents:
            if not agents:
                raise Refused("No SSH agent is running.", "Key files work without one; to have one, start ssh-agent.")
            yield agents

    def keys(self) -> list[AgentKey]:
        with self._agents() as agents:
            return [_described(blob, comment) for agent in agents for blob, comment in agent.keys().items()]

    def add(self, file: Path, seconds: int, passphrase: Callable[[Path], str | None]) -> None:
        with self._agents() as agents:
            file = Path(str(file).removesuffix(".pub"))
            key = unlock(file, passphrase)
            if not any(agent.add(key, _comment(file), seconds) for agent in agents):
                raise Refused("The agent did not take the key.", "It may be locked, or know no lifetimes.")

    def remove(self, name: str) -> None:
        """Removes a key and its certificates from the agent. `name` is the key's name or fingerprint."""
        with self._agents() as agents:
            held = [(agent, blob, _described(blob, text)) for agent in agents for blob, text in agent.keys().items()]
            matching = {key.fingerprint for _, _, key in held if name in (key.name, key.fingerprint)}
            if len(matching) != 1:
                problem = "several keys" if matching else "no key"
                raise Refused(f"The agent holds {problem} “{shown(name[:100])}”.", "Give a fingerprint from its list.")
            removed = [agent.remove(blob) for agent, blob, key in held if key.fingerprint in matching]
            if not all(removed):
                raise Refused("The agent did not let go of the key.", "Remove it in the agent's own program.")


def _described(blob: bytes, comment: bytes) -> AgentKey:
    kind = shown(kind_of(plain_key(blob))[:50]) + (" certificate" if certificate_in(blob) else "")
    return AgentKey(key_name(blob, comment), kind, fingerprint(plain_key(blob)))


def _comment(file: Path) -> str:
    with (
        contextlib.suppress(OSError, IndexError),
        Path(f"{file}.pub").open(encoding="utf-8", errors="replace") as public,
    ):
        return public.readline(1 << 16).split(None, 2)[2].strip()
    return file.name
