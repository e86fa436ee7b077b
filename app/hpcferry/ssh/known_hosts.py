"""The user's known_hosts files. They are read and appended to, never rewritten."""

import base64
import contextlib
import hmac
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from hpcferry.agent.key_format import Certificate, Fields, certificate_in, kind_of, plain_key
from hpcferry.agent.signatures import verifies
from hpcferry.model.text import shown, time_text
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.config_algorithms import SHORTEST_RSA_BITS
from hpcferry.ssh.config_file import read_text
from hpcferry.ssh.config_syntax import matches, matches_pattern

_MARKERS = ("", "@cert-authority", "@revoked")
_POST_QUANTUM_KEY = "ssh-mldsa44-ed25519@openssh.com"
_POST_QUANTUM_KEY_BYTES = 1312 + 32


@dataclass(frozen=True)
class KnownKey:
    marker: str
    hosts: str
    key_type: str
    blob: bytes
    file: Path
    line: int


def append(file: Path, text: str) -> None:
    """Appends text to a file, starting on a new line and using the file's own encoding."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with file.open("a+b") as out:
        out.seek(0)
        old = out.read()
        encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(old[:2], "utf-8")
        gap = "\n" if old and not old.endswith("\n".encode(encoding)) else ""
        out.write(f"{gap}{text}".encode(encoding))


def read_keys(file: Path, is_wanted: Callable[[str], bool] = bool) -> Iterator[KnownKey]:
    """Yields the keys of the lines whose host names are wanted. Like OpenSSH, it skips damaged lines."""
    # Python recognizes more kinds of line ends and spaces than OpenSSH does, and would find keys inside a comment.
    for number, line in enumerate(read_text(file).split("\n"), 1):
        fields = re.findall(r"[^ \t\r]+", line)
        marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
        if len(fields) >= 3 and marker in _MARKERS and not fields[0].startswith(("#", "@")) and is_wanted(fields[0]):
            with contextlib.suppress(ValueError):
                blob = base64.b64decode(fields[2], validate=True)
                if re.sub(r"^rsa-sha2-(256|512)", "ssh-rsa", fields[1]) == kind_of(blob) and _is_whole(blob):
                    yield KnownKey(marker, fields[0], kind_of(blob), blob, file, number)


def _is_whole(blob: bytes) -> bool:
    """Returns whether current OpenSSH can read a key or certificate. A key that is cut short may raise ValueError."""
    key = plain_key(blob)
    fields = Fields(key)
    kind = fields.text()
    if kind == _POST_QUANTUM_KEY:
        return len(fields.string()) == _POST_QUANTUM_KEY_BYTES and not fields.rest
    if kind == "ssh-dss" or (key == blob and "-cert-" in kind):
        return False
    try:
        loaded = load_ssh_public_key(kind.encode() + b" " + base64.b64encode(key))
    except (UnsupportedAlgorithm, NotImplementedError):
        return False
    return not isinstance(loaded, rsa.RSAPublicKey) or loaded.key_size >= SHORTEST_RSA_BITS


class KnownHosts:
    """The lines of the known_hosts files that apply to one host."""

    def __init__(self, files: Sequence[Path], host: str) -> None:
        self._files = files
        self._host = host.lower()
        self.lines = [key for file in files for key in read_keys(file, self._is_named)]

    @property
    def authorities(self) -> set[bytes]:
        return {key.blob for key in self.lines if key.marker == "@cert-authority"}

    @property
    def revoked(self) -> set[bytes]:
        return {key.blob for key in self.lines if key.marker == "@revoked"}

    @property
    def keys(self) -> list[KnownKey]:
        return [key for key in self.lines if not key.marker]

    def add(self, key_type: str, blob: bytes, *, hashed: bool) -> None:
        name = self._host
        if hashed:
            salt = os.urandom(20)
            name = f"|1|{base64.b64encode(salt).decode()}|{base64.b64encode(self._hash(salt)).decode()}"
        append(self._files[0], f"{name} {key_type} {base64.b64encode(blob).decode()}\n")

    def _hash(self, salt: bytes) -> bytes:
        return hmac.digest(salt, self._host.encode(), "sha1")

    def _is_named(self, field: str) -> bool:
        if not field.startswith("|"):
            return matches(self._host, field.lower().split(","))
        with contextlib.suppress(ValueError):
            salt, digest = (base64.b64decode(part, validate=True) for part in field.removeprefix("|1|").split("|"))
            return len(salt) == 20 and self._hash(salt) == digest
        return False


class HostTrust:
    """The keys that are trusted for a host. The constructor blocks, and may raise `BadInput`."""

    def __init__(self, host: HostConfig) -> None:
        self._algorithms = host.algorithms
        self.principal = (host.key_alias or host.hostname).lower()
        self.own = KnownHosts(host.known_hosts, host.known_as)
        # Like ssh, also trust the entries for the same host on the default port.
        portless = self.own if host.key_alias or host.port == 22 else KnownHosts(host.known_hosts, host.hostname)
        self.keys = self.own.keys or portless.keys
        self.authorities = self.own.authorities | portless.authorities
        self.revoked = self.own.revoked | portless.revoked

    def is_revoked(self, blob: bytes) -> bool:
        certificate = certificate_in(blob)
        return not self.revoked.isdisjoint({blob, certificate.key, certificate.authority} if certificate else {blob})

    def accepts(self, blob: bytes) -> bool:
        certificate = certificate_in(blob)
        is_certified = bool(certificate and certificate.authority in self.authorities and not self._flaw(certificate))
        return not self.is_revoked(blob) and (is_certified or any(key.blob == plain_key(blob) for key in self.keys))

    def certificate_problem(self, blob: bytes) -> str:
        """Returns a sentence on why a certificate from a known authority does not count, or else ""."""
        certificate = certificate_in(blob)
        flaw = certificate and certificate.authority in self.authorities and self._flaw(certificate)
        return f"Its certificate {flaw}." if flaw else ""

    def _flaw(self, certificate: Certificate) -> str | None:
        if not verifies(certificate.authority, certificate.signed_part, certificate.signature):
            return "has no valid signature"
        if (algorithm := kind_of(certificate.signature)) not in self._algorithms.authority_signatures:
            return f"is signed with {shown(algorithm)}, which CASignatureAlgorithms does not allow"
        if not certificate.for_host:
            return "is for a user, not for a host"
        if certificate.expired:
            return f"expired on {time_text(certificate.valid_until)}"
        if time.time() < certificate.valid_from:
            return f"is not valid before {time_text(certificate.valid_from)}"
        if not certificate.principals:
            return "names no host"
        if not any(matches_pattern(self.principal, name) for name in certificate.principals):
            return f"is not for {shown(self.principal)}"
        return "has options that are not known" if certificate.has_critical_options else None

    def as_file(self) -> bytes:
        """Returns the content of a known_hosts file for an `ssh` that connects only to this host."""
        marked = [("", key.blob) for key in self.keys]
        marked += [("@cert-authority ", blob) for blob in self.authorities]
        marked += [("@revoked ", blob) for blob in self.revoked]
        return "".join(
            f"{marker}* {shown(kind_of(blob))} {base64.b64encode(blob).decode()}\n" for marker, blob in marked
        ).encode()
