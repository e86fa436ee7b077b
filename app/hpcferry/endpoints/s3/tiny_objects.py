"""Keeps the content of tiny objects from their listing until their copy.

A listing needs one request for each object to learn its time and mode. For a tiny object, that request costs the same
whether or not it brings the content along, and the copy then needs no request of its own.
"""

import collections
import time
from typing import NamedTuple

from hpcferry.endpoints.s3.api import Api, Call
from hpcferry.endpoints.s3.metadata import entry_from
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind

_LARGEST = 16 << 10
_MOST_BYTES = 32 << 20
_BYTES_OF_BOOKKEEPING = 512
_KEEP_SECONDS = 120  # content that nobody has read by then is probably not needed


class _Kept(NamedTuple):
    version: bytes
    content: bytes
    fetched_at: float


class TinyObjects:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._kept: collections.OrderedDict[bytes, _Kept] = collections.OrderedDict()  # by path, oldest first
        self._size = 0

    async def fetch(self, path: bytes, listed: Entry) -> Entry | None:
        """Reads an object and returns its entry. Returns None if the caller must ask for the entry in the usual way."""
        self._forget_old()
        if listed.kind is not Kind.FILE or not 0 < listed.size <= _LARGEST or self._size >= _MOST_BYTES:
            return None
        try:
            reply = await self._api.call(Call("GET", path, data_bytes=_LARGEST))
            entry = entry_from(paths.basename(path), Kind.FILE, reply.headers)
        except FileError:
            return None  # the copy will meet this error too, and report it
        if not (entry.version and entry.size == listed.size == len(reply.body)):
            return None
        self._forget(path)
        self._kept[path] = _Kept(entry.version, reply.body, time.monotonic())
        self._size += entry.size + _BYTES_OF_BOOKKEEPING
        return entry

    def take(self, path: bytes, version: bytes) -> bytes | None:
        """Returns the content only once. So when a move checks its source again, it really reads from the store."""
        self._forget_old()
        kept = self._forget(path)
        return kept.content if kept and kept.version == version else None

    def _forget(self, path: bytes) -> _Kept | None:
        if kept := self._kept.pop(path, None):
            self._size -= len(kept.content) + _BYTES_OF_BOOKKEEPING
        return kept

    def _forget_old(self) -> None:
        while self._kept:
            path, oldest = next(iter(self._kept.items()))
            if time.monotonic() - oldest.fetched_at < _KEEP_SECONDS:
                return
            self._forget(path)


class KeptReader:
    def __init__(self, content: bytes) -> None:
        self._content = content

    async def read(self, offset: int, size: int) -> bytes:
        return self._content[offset : offset + size]

    def release(self) -> None:
        """Does nothing, because nothing is open."""
