"""The cache's files. A pack is a header followed by encrypted chunks, which are compressed if that saves space.

The journal stores each chunk's position, nonce and tag, so that a pack takes no more space than its data.
"""

import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hpcferry.model.files import compression
from hpcferry.model.files.compression import Codec

HEADER = b"HPCFERRY PACK 1\n"
_SAMPLE = 16 << 10
_NONCE = 12
_TAG = 16
_LARGEST_CHUNK = 64 << 20  # a damaged journal may give any size
_READ_BUFFER = 256 << 10  # small chunks mostly follow each other

_thread_state = threading.local()  # each thread needs its own compressor


class Damaged(Exception):
    """A chunk is missing from the cache, or is not what was stored."""


@dataclass(frozen=True, slots=True)
class Chunk:
    start: int  # the chunk's position in the source file
    size: int
    pack: str
    offset: int
    length: int  # the stored length, which is less than `size` if the chunk is compressed
    seal: bytes
    sha256: bytes = b""  # empty if the data was stored without hashing


def _compress_if_smaller(data: bytes) -> bytes:
    if (frame := compression.frame_at_hand(data, Codec.ZSTD)) and len(frame) < len(data):
        return frame
    if not hasattr(_thread_state, "compressor"):
        _thread_state.compressor = zstandard.ZstdCompressor(3)
    compressor = _thread_state.compressor
    if len(data) > 4 * _SAMPLE:
        samples = data[:_SAMPLE] + data[len(data) // 2 :][:_SAMPLE] + data[-_SAMPLE:]
        if len(compressor.compress(samples)) > 0.97 * len(samples):
            return data
    packed: bytes = compressor.compress(data)
    return packed if len(packed) < len(data) else data


def seal(cipher: AESGCM, data: bytes, label: bytes) -> tuple[memoryview, bytes]:
    """Compresses and encrypts data. Returns the bytes to store, and the seal, which is the nonce and the tag.

    `label` ties the data to its position in its file.
    """
    nonce = os.urandom(_NONCE)
    sealed = cipher.encrypt(nonce, _compress_if_smaller(data), label)
    return memoryview(sealed)[:-_TAG], nonce + sealed[-_TAG:]


def unseal(cipher: AESGCM, stored: bytes, chunk: Chunk, label: bytes) -> bytes:
    try:
        data = cipher.decrypt(chunk.seal[:_NONCE], stored + chunk.seal[_NONCE:], label)
        if chunk.length != chunk.size:
            data = compression.unpack(data, min(chunk.size, _LARGEST_CHUNK))
    except (InvalidTag, ValueError):
        raise Damaged from None
    if (len(stored), len(data)) != (chunk.length, chunk.size):
        raise Damaged
    return data


@dataclass
class Pack:
    """One file of the cache. Its methods block.

    The file is not left open between calls, so that the disk can be ejected whenever no load is being transferred.
    """

    path: Path
    size: int

    def create(self) -> None:
        self.path.touch(0o600, exist_ok=False)
        self.path.write_bytes(HEADER)

    def write(self, offset: int, data: bytes | memoryview) -> None:
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def read(self, chunks: Iterable[Chunk]) -> list[bytes]:
        """Returns the stored bytes of each chunk, or no bytes if the pack does not contain the whole chunk."""
        stored = []
        with self.path.open("rb", _READ_BUFFER) as file:
            end = file.seek(0, os.SEEK_END)
            for chunk in chunks:
                if 0 <= chunk.offset <= chunk.offset + chunk.length <= end:
                    file.seek(chunk.offset)
                    stored.append(file.read(chunk.length))
                else:
                    stored.append(b"")
        return stored

    def flush(self) -> None:
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())
