"""The buckets of the practice store. Their index is in memory, and each object's data is a file with a random name."""

import contextlib
import hashlib
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

CHUNK_BYTES = 1 << 20


class StoreRefusal(Exception):
    """An error reply, with one of the codes that S3 defines."""

    def __init__(self, status: int, code: str) -> None:
        super().__init__(code)
        self.status = status
        self.code = code


@dataclass(frozen=True)
class Data:
    """The content of an object or of a part."""

    file: Path
    size: int
    md5: bytes
    sha256: bytes


@dataclass(frozen=True)
class StoredObject:
    data: Data
    etag: str
    headers: Mapping[str, str]
    stored_at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class OpenUpload:
    bucket: str
    key: str
    headers: Mapping[str, str]
    parts: dict[int, Data] = field(default_factory=dict)


def chunks_of(stream: BinaryIO, size: int) -> Iterator[bytes]:
    while size > 0:
        if not (chunk := stream.read(min(size, CHUNK_BYTES))):
            raise StoreRefusal(400, "IncompleteBody")
        size -= len(chunk)
        yield chunk


class Objects:
    """Only `write` may be called without the server's lock."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self.buckets: dict[str, dict[str, StoredObject]] = {}
        self.uploads: dict[str, OpenUpload] = {}  # by their id

    def write(self, chunks: Iterable[bytes]) -> Data:
        file, md5, sha256 = self._folder / secrets.token_hex(16), hashlib.md5(usedforsecurity=False), hashlib.sha256()
        try:
            with file.open("wb") as opened:
                for chunk in chunks:
                    opened.write(chunk)
                    md5.update(chunk)
                    sha256.update(chunk)
                return Data(file, opened.tell(), md5.digest(), sha256.digest())
        except BaseException:
            file.unlink(missing_ok=True)
            raise

    def bucket(self, name: str) -> dict[str, StoredObject]:
        if name not in self.buckets:
            raise StoreRefusal(404, "NoSuchBucket")
        return self.buckets[name]

    def get(self, bucket: str, key: str) -> StoredObject:
        if not (found := self.bucket(bucket).get(key)):
            raise StoreRefusal(404, "NoSuchKey")
        return found

    def put(self, bucket: str, key: str, new: StoredObject) -> None:
        self.delete(bucket, key)
        self.bucket(bucket)[key] = new

    def delete(self, bucket: str, key: str) -> None:
        if old := self.bucket(bucket).pop(key, None):
            discard(old.data)

    def upload(self, upload_id: str, bucket: str, key: str) -> OpenUpload:
        upload = self.uploads.get(upload_id)
        if not upload or (upload.bucket, upload.key) != (bucket, key):
            raise StoreRefusal(404, "NoSuchUpload")
        return upload

    def end_upload(self, upload_id: str) -> None:
        for part in self.uploads.pop(upload_id).parts.values():
            discard(part)

    def names_below(self, bucket: str, prefix: str, delimiter: str) -> list[str]:
        """Returns in order the keys that begin with `prefix`. Each is cut off after the next delimiter."""
        names = set()
        for key in self.bucket(bucket):
            if key.startswith(prefix):
                end = key.find(delimiter, len(prefix)) if delimiter else -1
                names.add(key if end < 0 else key[: end + len(delimiter)])
        return sorted(names)


def discard(data: Data) -> None:
    # Windows cannot remove a file that is being read. Such a file goes when the demo ends.
    with contextlib.suppress(OSError):
        data.file.unlink()
