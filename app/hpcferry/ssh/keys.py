"""The user's keys, from the agent and from files, in the order in which to offer them."""

import base64
import contextlib
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType

from hpcferry.core.text import shown
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.paramiko_private import AgentAt

_UNUSABLE = (OSError, ValueError, UnsupportedAlgorithm, paramiko.SSHException, UnknownKeyType)

Unlock = Callable[[Path, str], str | None]  # a key file and the last problem, to a passphrase


def keys_for(
    host: HostConfig, unlocked: dict[Path, paramiko.PKey], unlock: Unlock, notes: list[str]
) -> Generator[paramiko.PKey, None, None]:
    """Configured keys go first, since servers allow few tries; keys that need a passphrase go last."""
    with _agent_keys(host.agent_socket) as in_agent:
        locked = []
        for file in host.identity_files:
            if key := in_agent.pop(_public_half(file), None) or unlocked.get(file):
                yield key
            elif file.is_file():
                try:
                    key = paramiko.PKey.from_path(file)
                except TypeError:  # how cryptography says that a passphrase is needed
                    locked.append(file)
                except _UNUSABLE:
                    notes.append(f"{shown(str(file))} is not a private key that can be used here.")
                else:
                    yield in_agent.pop(key.asbytes(), key)
        if not host.identities_only:
            yield from in_agent.values()
    for file in locked:
        if key := _unlock(file, unlock):
            unlocked[file] = key
            yield key
        else:
            notes.append(f"The key {shown(str(file))} stayed locked.")


def _unlock(file: Path, unlock: Unlock) -> paramiko.PKey | None:
    problem = ""
    for _ in range(3):
        if not (passphrase := unlock(file, problem)):
            break
        try:
            return paramiko.PKey.from_path(file, passphrase.encode("utf-8", "surrogateescape"))  # type: ignore[arg-type]
        except _UNUSABLE:
            problem = "That passphrase does not unlock the key."
    return None


def _public_half(file: Path) -> bytes:
    try:
        public = file if file.suffix == ".pub" else Path(f"{file}.pub")
        return base64.b64decode(public.read_bytes().split()[1])
    except (OSError, IndexError, ValueError):
        return b""


@contextlib.contextmanager
def _agent_keys(socket_path: str | None) -> Iterator[dict[bytes, paramiko.PKey]]:
    agent: AgentAt | paramiko.Agent | None = None
    if socket_path is not None:
        with contextlib.suppress(OSError, paramiko.SSHException):
            agent = AgentAt(socket_path) if socket_path and sys.platform != "win32" else paramiko.Agent()
    try:
        yield {key.blob: key for key in agent.get_keys()} if agent else {}
    finally:
        if agent:
            agent.close()
