"""The user's known_hosts files. They are read and appended to, never rewritten."""

import base64
import hashlib
import hmac
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcferry.ssh.config_file import matches, read_text


@dataclass(frozen=True)
class KnownKey:
    marker: str
    key_type: str
    blob: bytes
    file: Path
    line: int


def fingerprint(blob: bytes) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")


def append(file: Path, text: str) -> None:
    """On a new line, in the file's own encoding."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with file.open("a+b") as out:
        out.seek(0)
        old = out.read()
        encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(old[:2], "utf-8")
        gap = "\n" if old and not old.endswith("\n".encode(encoding)) else ""
        out.write(f"{gap}{text}".encode(encoding))


class KnownHosts:
    """What the files say about one host."""

    def __init__(self, files: Sequence[Path], host: str) -> None:
        self._files, self._host = files, host.lower()
        self._lines = [key for file in files for key in self._read(file)]

    @property
    def authorities(self) -> set[bytes]:
        return {key.blob for key in self._lines if key.marker == "@cert-authority"}

    @property
    def revoked(self) -> set[bytes]:
        return {key.blob for key in self._lines if key.marker == "@revoked"}

    @property
    def keys(self) -> list[KnownKey]:
        return [key for key in self._lines if not key.marker]

    def add(self, key_type: str, blob: bytes, *, hashed: bool) -> None:
        name = self._host
        if hashed:
            salt = os.urandom(20)
            name = f"|1|{base64.b64encode(salt).decode()}|{base64.b64encode(self._hash(salt)).decode()}"
        append(self._files[0], f"{name} {key_type} {base64.b64encode(blob).decode()}\n")

    def _hash(self, salt: bytes) -> bytes:
        return hmac.digest(salt, self._host.encode(), "sha1")

    def _read(self, file: Path) -> Iterator[KnownKey]:
        for number, line in enumerate(read_text(file).splitlines(), 1):
            fields = line.split()
            marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
            if len(fields) < 3 or fields[0].startswith("#"):
                continue
            try:
                if self._is_named(fields[0]):
                    yield KnownKey(marker, fields[1], base64.b64decode(fields[2], validate=True), file, number)
            except ValueError:
                continue  # OpenSSH passes over a damaged line too

    def _is_named(self, field: str) -> bool:
        if field.startswith("|1|"):
            salt, digest = field[3:].split("|")
            return self._hash(base64.b64decode(salt)) == base64.b64decode(digest)
        return matches(self._host, field.lower().split(","))
