"""The user's keys and certificates, from agents and from files, in the order in which to offer them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcferry.agent.client import Agent
from hpcferry.agent.key_format import certificate_in, kind_of, plain_key, public_half
from hpcferry.agent.signatures import Locked, PrivateKey
from hpcferry.model.errors import Refused
from hpcferry.model.text import shown
from hpcferry.ssh import certificates
from hpcferry.ssh.config import HostConfig

Sign = Callable[[bytes, str], bytes | None]  # takes the data and the algorithm, and returns a signature


@dataclass(frozen=True)
class Offer:
    blob: bytes
    sign: Sign
    file: Path | None = None  # the key file, if no agent holds the key


class Keys:
    """The keys that can be offered to one host.

    A passphrase is requested only when a key has to sign, which happens only if the server accepts that key.
    """

    def __init__(
        self, host: HostConfig, agents: Sequence[Agent], passphrase: Callable[[Path], str | None], notes: list[str]
    ) -> None:
        self._host = host
        self._agents = agents
        self._passphrase = passphrase
        self._notes = notes
        listings = [(agent, agent.keys()) for agent in reversed(agents)]
        self._in_agent = {blob: agent for agent, keys in listings for blob in keys}
        self.comments = {blob: comment for _, keys in listings for blob, comment in keys.items()}
        self._certificates = [certificate.blob for certificate in certificates.in_files(host).values()]
        self._loaded: dict[Path, PrivateKey | None] = {}

    @property
    def stayed_locked(self) -> list[Path]:
        return [file for file, key in self._loaded.items() if not key]

    def offers(self) -> Iterator[Offer]:
        """Yields the keys to offer, each only once.

        Servers allow only a few tries, so the keys that were chosen for this host come first.
        """
        host = self._host
        if host.own_key and not host.own_key.exists():
            self._notes.append(f"The key {shown(str(host.own_key))} does not exist.")
        chosen = [file for file in host.identity_files if host.keys_are_chosen or file == host.own_key]
        chosen.sort(
            key=lambda file: (file != host.own_key, not self._agent_signer(plain_key(public_half(file) or b"")))
        )
        offered = set()
        for offer in self._in_order(chosen, [file for file in host.identity_files if file not in chosen]):
            certificate = certificate_in(offer.blob)
            if offer.blob not in offered and not (certificate and certificate.expired):
                offered.add(offer.blob)
                yield offer
        if not offered:
            self._notes.append("No key was found to offer.")

    def _in_order(self, chosen: list[Path], by_default_name: list[Path]) -> Iterator[Offer]:
        for file in chosen:
            yield from self._offers_for_file(file)
        agent_keys = [] if self._host.identities_only else list(self._in_agent)
        for blob in self._certificates + agent_keys:
            if sign := self._agent_signer(plain_key(blob)):
                yield Offer(blob, sign)
        for file in by_default_name:
            yield from self._offers_for_file(file)

    def _offers_for_file(self, file: Path) -> Iterator[Offer]:
        private = Path(str(file).removesuffix(".pub").removesuffix("-cert"))
        if not (key := plain_key(public_half(file) or b"")):  # the old PEM format has no readable public key
            loaded = self.load(private) if private.is_file() else None
            key = loaded.blob if loaded else b""
        by_agent = self._agent_signer(key)
        if by_agent or (key and private.is_file()):
            sign = by_agent or functools.partial(self._sign_with_file, private)
            known = [*self._certificates, *self._in_agent]
            key_certificates = [blob for blob in known if blob != key and plain_key(blob) == key]
            for blob in [*key_certificates, key]:
                yield Offer(blob, sign, None if by_agent else private)

    def _agent_signer(self, key: bytes) -> Sign | None:
        if not (held := next((blob for blob in self._in_agent if plain_key(blob) == key), None)):
            return None

        def sign(data: bytes, algorithm: str) -> bytes | None:
            if not (signature := self._in_agent[held].sign(held, data, algorithm)):
                self._notes.append("Your agent refused to sign.")
            return signature

        return sign

    def _sign_with_file(self, file: Path, data: bytes, algorithm: str) -> bytes | None:
        if not (key := self.load(file)):
            return None
        if (limits := self._host.add_to_agent) and self._agents:
            self._agents[0].add(key, str(file), min(limits.seconds, 0xFFFFFFFF), confirm=limits.confirm)
        return key.sign(data, algorithm)

    def load(self, file: Path) -> PrivateKey | None:
        if file not in self._loaded:
            self._loaded[file] = None
            try:
                self._loaded[file] = unlock(file, self._passphrase, self._host.password_tries)
            except Refused as error:
                self._notes.append(error.message)
        return self._loaded[file]


def is_locked(file: Path) -> bool:
    """Whether the file is a private key that has a passphrase."""
    asked: list[Path] = []
    with contextlib.suppress(Refused):
        unlock(file, asked.append)
    return bool(asked)


def unlock(file: Path, passphrase: Callable[[Path], str | None], tries: int = 3) -> PrivateKey:
    """Loads a private key file, and asks for its passphrase if needed. Raises `Refused` on failure."""

    def problem(words: str) -> Refused:
        return Refused(f"The key {shown(str(file))} {words}.")

    if kind_of(public_half(file) or b"").startswith("sk-"):
        raise problem("is a security key, which needs your agent or the openssh transport")
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            text = opened.read(1 << 20)
    except OSError as error:
        raise problem(f"cannot be read: {error.strerror}") from error
    if text.startswith("PuTTY"):
        raise problem("is in PuTTY's format; load it into Pageant, or export it as an OpenSSH key")
    with contextlib.suppress(Locked):
        if key := PrivateKey.parse(text, None):
            return key
        raise problem("is not a private key that can be used here")
    for _ in range(tries):
        if not (typed := passphrase(file)):
            break
        if key := PrivateKey.parse(text, typed):
            return key
    raise problem("stayed locked")
