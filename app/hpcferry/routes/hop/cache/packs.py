"""The cache's files. A pack is a header and then chunks, each compressed if that pays, and encrypted.

Where each chunk lies, and its nonce and tag, are in the journal, so that a pack takes no more room than its data.
"""

import os
import threading
from dataclasses import dataclass
from pathlib import Path

import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

HEADER = b"HPCFERRY PACK 1\n"
_SAMPLE = 16 << 10
_NONCE, _TAG = 12, 16

_own = threading.local()  # a compressor serves one thread


class Damaged(Exception):
    """A chunk is missing from the cache, or is not what was stored."""


@dataclass(frozen=True, slots=True)
class Chunk:
    start: int  # in its file at the source
    size: int
    pack: str
    offset: int
    length: int  # less than `size` if it is compressed
    seal: bytes
    sha256: bytes = b""


def _smaller(data: bytes) -> bytes:
    compressor = _own.__dict__.get("compressor") or _own.__dict__.setdefault("compressor", zstandard.ZstdCompressor(3))
    if len(data) > 4 * _SAMPLE:
        samples = data[:_SAMPLE] + data[len(data) // 2 :][:_SAMPLE] + data[-_SAMPLE:]
        if len(compressor.compress(samples)) > 0.97 * len(samples):
            return data
    packed: bytes = compressor.compress(data)
    return packed if len(packed) < len(data) else data


def seal(cipher: AESGCM, data: bytes, label: bytes) -> tuple[memoryview, bytes]:
    """What to store, and its seal. `label` ties it to its place in its file."""
    nonce = os.urandom(_NONCE)
    sealed = cipher.encrypt(nonce, _smaller(data), label)
    return memoryview(sealed)[:-_TAG], nonce + sealed[-_TAG:]


def unseal(cipher: AESGCM, stored: bytes, chunk: Chunk, label: bytes) -> bytes:
    try:
        data = cipher.decrypt(chunk.seal[:_NONCE], stored + chunk.seal[_NONCE:], label)
        if chunk.length != chunk.size:
            data = zstandard.decompress(data)
    except (InvalidTag, ValueError, zstandard.ZstdError):
        raise Damaged from None
    if (len(stored), len(data)) != (chunk.length, chunk.size):
        raise Damaged
    return data


@dataclass
class Pack:
    """Blocks. It is never held open, so that its disk can be ejected whenever no load is on the move."""

    path: Path
    size: int

    def create(self) -> None:
        self.path.touch(0o600, exist_ok=False)
        self.path.write_bytes(HEADER)

    def write(self, offset: int, data: memoryview) -> None:
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def read(self, offset: int, length: int) -> bytes:
        """Nothing, if the pack does not hold all of that."""
        with self.path.open("rb") as file:
            if not 0 <= offset <= offset + length <= file.seek(0, os.SEEK_END):
                return b""
            file.seek(offset)
            return file.read(length)

    def flush(self) -> None:
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())
