"""Reads public keys and certificates in OpenSSH's formats. A "blob" is either of them in its wire form."""

import base64
import contextlib
import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

CERTIFICATE_SUFFIX = "-cert-v01@openssh.com"
# Number of fields in a public key; all other key types have two.
_FIELDS = {"ssh-ed25519": 1, "sk-ecdsa-sha2-nistp256": 3, "ssh-dss": 4}
_MAX_FILE_BYTES = 1 << 20


def string(value: bytes | str) -> bytes:
    data = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
    return len(data).to_bytes(4) + data


class Fields:
    """Reads the fields of an SSH message in order. Raises ValueError if the data ends too early."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        if size > len(self.rest):
            raise ValueError("a field is cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, size: int = 4) -> int:
        return int.from_bytes(self.take(size))

    def string(self) -> bytes:
        return self.take(self.number())

    def text(self) -> str:
        return self.string().decode(errors="replace")


def kind_of(blob: bytes) -> str:
    return blob[4 : 4 + int.from_bytes(blob[:4])].decode(errors="replace")


def fingerprint(blob: bytes) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")


@dataclass(frozen=True)
class Certificate:
    blob: bytes
    key: bytes
    for_host: bool
    principals: tuple[str, ...]
    valid_from: int
    valid_until: int
    has_critical_options: bool
    authority: bytes
    signature: bytes

    @property
    def signed_part(self) -> bytes:
        return self.blob[: -len(string(self.signature))]

    @property
    def expired(self) -> bool:
        return time.time() >= self.valid_until


def certificate_in(blob: bytes) -> Certificate | None:
    if not (kind := kind_of(blob)).endswith(CERTIFICATE_SUFFIX):
        return None
    kind = kind.removesuffix(CERTIFICATE_SUFFIX)
    fields = Fields(blob)
    try:
        fields.string()  # the key type
        fields.string()  # a nonce
        numbers = b"".join(string(fields.string()) for _ in range(_FIELDS.get(kind, 2)))
        fields.take(8)  # the serial number
        role = fields.number()
        fields.string()  # the key id
        listed = Fields(fields.string())
        principals = []
        while listed.rest:
            principals.append(listed.text())
        valid_from = fields.number(8)
        valid_until = fields.number(8)
        critical, _extensions, _reserved, authority, signature = (fields.string() for _ in range(5))
    except ValueError:
        return None
    key = string(f"{kind}@openssh.com" if kind.startswith("sk-") else kind) + numbers
    certificate = Certificate(
        blob, key, role == 2, tuple(principals), valid_from, valid_until, bool(critical), authority, signature
    )
    return None if fields.rest else certificate


def plain_key(blob: bytes) -> bytes:
    certificate = certificate_in(blob)
    return certificate.key if certificate else blob


def public_blob(file: Path) -> bytes | None:
    """Reads the public key from a `.pub` file, or from the unencrypted part of an OpenSSH private key."""
    try:
        with file.open("rb") as opened:
            data = opened.read(_MAX_FILE_BYTES)
        if b"BEGIN OPENSSH PRIVATE KEY" not in data:
            blob = base64.b64decode(data.split()[1], validate=True)
            return blob if data.split()[0].endswith(string(kind_of(blob))[4:]) and len(blob) > 32 else None
        fields = Fields(base64.b64decode(data.split(b"-----")[2]).removeprefix(b"openssh-key-v1\0"))
        fields.string()  # the cipher
        fields.string()  # the key derivation function
        fields.string()  # the options of that function
        fields.number()  # the number of keys
        return fields.string()
    except (OSError, IndexError, ValueError):
        return None


def needs_openssh(key_file: Path) -> str | None:
    """Returns the reason why the builtin transport cannot use this key, or None if there is no such reason."""
    if kind_of(public_half(key_file) or b"").startswith("sk-"):
        return "a security key"
    with contextlib.suppress(OSError, IndexError, ValueError), key_file.open("rb") as file:
        if b"chacha20" in base64.b64decode(file.read(_MAX_FILE_BYTES).split(b"-----")[2])[:60]:
            return "the cipher of a key file"
    return None


def public_half(key_file: Path) -> bytes | None:
    return public_blob(key_file) or public_blob(Path(f"{key_file}.pub"))
