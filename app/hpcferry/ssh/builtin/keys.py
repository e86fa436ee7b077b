"""The user's keys and certificates, from agents and from files, in the order in which to offer them."""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as formats

from hpcferry.core.text import shown
from hpcferry.ssh import certificates
from hpcferry.ssh.agent_client import Agent
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.key_format import certificate_in, kind_of, plain_key, public_half

Sign = Callable[[bytes, str], bytes | None]  # the data and the algorithm, to a signature

_KINDS = (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey)
_UNUSABLE = (ValueError, UnsupportedAlgorithm, StopIteration, paramiko.SSHException)


@dataclass(frozen=True)
class Offer:
    blob: bytes
    sign: Sign


class Keys:
    """A passphrase is asked for only when a key is to sign, and so only for one that the server wants."""

    def __init__(
        self, host: HostConfig, agents: Sequence[Agent], passphrase: Callable[[Path], str | None], notes: list[str]
    ) -> None:
        self._host, self._passphrase, self._notes = host, passphrase, notes
        self._in_agent = {blob: agent for agent in reversed(agents) for blob in agent.keys()}  # noqa: SIM118
        self._loaded: dict[Path, paramiko.PKey | None] = {}

    @property
    def stayed_locked(self) -> list[Path]:
        return [file for file, key in self._loaded.items() if not key]

    def offers(self) -> Iterator[Offer]:
        """Servers allow few tries, so keys that were chosen for this host go first, and nothing goes twice."""
        host = self._host
        if host.own_key and not host.own_key.exists():
            self._notes.append(f"The key {shown(str(host.own_key))} does not exist.")
        chosen = [file for file in host.identity_files if host.keys_are_chosen or file == host.own_key]
        chosen.sort(key=lambda file: (file != host.own_key, not self._by_agent(plain_key(public_half(file) or b""))))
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
            yield from self._of_file(file)
        from_files = [one.blob for one in certificates.in_files(self._host).values()]
        for blob in (*from_files, *(() if self._host.identities_only else self._in_agent)):
            if sign := self._by_agent(plain_key(blob)):
                yield Offer(blob, sign)
        for file in by_default_name:
            yield from self._of_file(file)

    def _of_file(self, file: Path) -> Iterator[Offer]:
        private = Path(str(file).removesuffix(".pub").removesuffix("-cert"))
        if not (key := plain_key(public_half(file) or b"")):  # the old PEM format hides it
            loaded = self._load(private) if private.is_file() else None
            key = loaded.asbytes() if loaded else b""
        sign = self._by_agent(key)
        if key and not sign and private.is_file():
            sign = functools.partial(self._sign_with_file, private)
        if sign:
            known = [*(one.blob for one in certificates.in_files(self._host).values()), *self._in_agent]
            for blob in [*(blob for blob in known if blob != key and plain_key(blob) == key), key]:
                yield Offer(blob, sign)

    def _by_agent(self, key: bytes) -> Sign | None:
        if not (held := next((blob for blob in self._in_agent if plain_key(blob) == key), None)):
            return None

        def sign(data: bytes, algorithm: str) -> bytes | None:
            if not (signature := self._in_agent[held].sign(held, data, algorithm)):
                self._notes.append("Your agent refused to sign.")
            return signature

        return sign

    def _sign_with_file(self, file: Path, data: bytes, algorithm: str) -> bytes | None:
        key = self._load(file)
        return key.sign_ssh_data(data, algorithm).asbytes() if key else None

    def _load(self, file: Path) -> paramiko.PKey | None:
        if file not in self._loaded:
            self._loaded[file] = None
            try:
                if kind_of(public_half(file) or b"").startswith("sk-"):
                    raise ValueError("is a security key, which needs your agent or the openssh transport")
                self._loaded[file] = self._unlock(file, file.read_text("utf-8-sig", "replace"))
            except OSError as error:
                self._notes.append(f"The key {shown(str(file))} cannot be read: {error.strerror}.")
            except ValueError as error:
                self._notes.append(f"The key {shown(str(file))} {error}.")
        return self._loaded[file]

    def _unlock(self, file: Path, text: str) -> paramiko.PKey:
        if text.startswith("PuTTY"):
            raise ValueError("is in PuTTY's format; load it into Pageant, or export it as an OpenSSH key")
        try:
            if key := _parse(text, None):
                return key
            raise ValueError("is not a private key that can be used here")
        except paramiko.PasswordRequiredException:
            pass
        for _ in range(3):
            if not (passphrase := self._passphrase(file)):
                break
            if key := _parse(text, passphrase):
                return key
        raise ValueError("stayed locked")


def _parse(text: str, passphrase: str | None) -> paramiko.PKey | None:
    """cryptography names the kind, which paramiko's classes would each take on trust."""
    load = formats.load_ssh_private_key if "BEGIN OPENSSH" in text else formats.load_pem_private_key
    try:
        loaded = load(text.encode(), passphrase.encode("utf-8", "surrogateescape") if passphrase else None)
        bare = loaded.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption())
        public = loaded.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
        kind = next(kind for kind in _KINDS if public.split()[0].decode() in kind.identifiers())
        return kind.from_private_key(io.StringIO(bare.decode()))
    except TypeError as error:  # how cryptography says that a passphrase is needed
        raise paramiko.PasswordRequiredException from error
    except _UNUSABLE:
        return None
