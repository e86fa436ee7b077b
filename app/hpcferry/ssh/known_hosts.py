"""The user's known_hosts files. They are read and appended to, never rewritten."""

import base64
import contextlib
import hmac
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcferry.agent.key_format import Certificate, certificate_in, kind_of, plain_key
from hpcferry.agent.signatures import verifies
from hpcferry.model.text import shown
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.config_file import matches, read_text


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


def read_keys(file: Path) -> Iterator[KnownKey]:
    # Python recognizes more kinds of line ends and spaces than OpenSSH does, and would find keys inside a comment.
    for number, line in enumerate(read_text(file).split("\n"), 1):
        fields = re.findall(r"[^ \t\r]+", line)
        marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
        if len(fields) >= 3 and not fields[0].startswith("#"):
            with contextlib.suppress(ValueError):  # OpenSSH also skips a damaged line
                yield KnownKey(marker, fields[0], fields[1], base64.b64decode(fields[2], validate=True), file, number)


class KnownHosts:
    """The lines of the known_hosts files that apply to one host."""

    def __init__(self, files: Sequence[Path], host: str) -> None:
        self._files = files
        self._host = host.lower()
        self.lines = [key for file in files for key in read_keys(file) if self._is_named(key.hosts)]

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
        if not field.startswith("|1|"):
            return matches(self._host, field.lower().split(","))
        with contextlib.suppress(ValueError):
            salt, digest = field[3:].split("|")
            return self._hash(base64.b64decode(salt)) == base64.b64decode(digest)
        return False


class HostTrust:
    """The keys that are trusted for a host. The constructor blocks, and may raise `BadInput`."""

    def __init__(self, host: HostConfig) -> None:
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
        is_certified = (
            certificate is not None and certificate.authority in self.authorities and self._is_valid(certificate)
        )
        return not self.is_revoked(blob) and (is_certified or any(key.blob == plain_key(blob) for key in self.keys))

    def _is_valid(self, certificate: Certificate) -> bool:
        names = [name.lower() for name in certificate.principals]
        return (
            certificate.for_host
            and not (certificate.has_critical_options or certificate.expired)
            and time.time() >= certificate.valid_from
            and (not names or matches(self.principal, names))
            and verifies(certificate.authority, certificate.signed_part, certificate.signature)
        )

    def as_file(self) -> bytes:
        """Returns the content of a known_hosts file for an `ssh` that connects only to this host."""
        marked = [("", key.blob) for key in self.keys]
        marked += [("@cert-authority ", blob) for blob in self.authorities]
        marked += [("@revoked ", blob) for blob in self.revoked]
        return "".join(
            f"{marker}* {shown(kind_of(blob))} {base64.b64encode(blob).decode()}\n" for marker, blob in marked
        ).encode()
