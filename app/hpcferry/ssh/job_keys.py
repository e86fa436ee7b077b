"""Selects the keys that a job's guard offers: the keys that the other site is known to accept."""

from collections.abc import Callable, Sequence
from pathlib import Path

from hpcferry.agent.client import agent_signer, key_name, running_agents
from hpcferry.agent.guard import GuardedKey
from hpcferry.agent.key_format import fingerprint, plain_key
from hpcferry.agent.signatures import PrivateKey
from hpcferry.agent.wire import Bind, SignLogin
from hpcferry.model.text import shown
from hpcferry.ssh.connection import Connection
from hpcferry.ssh.keys import Keys

_MAX_KEYS = 5  # servers allow six tries


def guarded_local_key(key: PrivateKey, name: str, blob: bytes = b"") -> GuardedKey:
    """Wraps a private key in this process for use by the guard. `blob` is an optional certificate for the key."""

    def sign(login: SignLogin, _: Sequence[Bind]) -> bytes | None:
        return key.sign(login.data, login.algorithm)

    return GuardedKey(blob or key.blob, name, sign)


def keys_for(connection: Connection, passphrase: Callable[[Path], str | None], notes: list[str]) -> list[GuardedKey]:
    """Returns the keys that the server accepted for this connection.

    If those are unknown, returns the keys that a login would try. This call blocks.
    """
    host = connection.host
    accepted = connection.accepted_keys
    found: list[GuardedKey] = []
    with running_agents(host.agent_socket) as agents:
        keys = Keys(host, agents, passphrase, notes)
        for offer in keys.offers():
            plain = plain_key(offer.blob)
            if len(found) == _MAX_KEYS or (accepted is not None and fingerprint(plain) not in accepted):
                continue
            if not offer.file:
                in_agent = [blob for blob in keys.comments if plain_key(blob) == plain]
                held = offer.blob if offer.blob in in_agent else in_agent[0]
                name = key_name(held, keys.comments[held])
                found.append(GuardedKey(offer.blob, name, agent_signer(host.agent_socket, held)))
            elif key := keys.load(offer.file):
                found.append(guarded_local_key(key, shown(offer.file.name), offer.blob))
    return found
