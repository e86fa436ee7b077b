"""Gets a file's checksum from the server, which saves reading the file back.

A checksum counts only from a server that was seen to compute it without being told. Nextcloud, for example, stores
OC-Checksum unchecked and hands it back, so we never send that header.
"""

import base64
import contextlib
import hashlib
import re
from collections.abc import Mapping

from hpcferry.endpoints.webdav.api import Api, Call
from hpcferry.model.errors import FileError
from hpcferry.model.files.segments import BLOCK
from hpcferry.system.tasks import hashed

# The first is for Nextcloud. The second is for dCache, which computes these only if it is asked during the upload.
ASK_FOR_HASH = {"X-Hash": "sha256", "Want-Digest": "sha-256,md5;q=0.5"}
_MOST_BYTES_OUT_OF_ORDER = 64 * BLOCK


def hashes_in(headers: Mapping[str, str]) -> dict[str, bytes]:
    """Returns the checksums in a reply, by their names in `hashlib`."""
    found = {}
    for name, value in re.findall(r"(?i)(?:^|[ ,])(sha-256|md5)=([^ ,]+)", headers.get("Digest", "")):
        with contextlib.suppress(ValueError):
            found[name.lower().replace("-", "")] = base64.b64decode(value)
    with contextlib.suppress(ValueError):
        if value := headers.get("X-Hash-SHA256"):
            found["sha256"] = bytes.fromhex(value)
    return found


async def hashes_of(api: Api, path: bytes, *, is_nextcloud: bool) -> dict[str, bytes]:
    """Asks once for the checksums of a stored file. Hashing a large file may take longer than a gateway waits."""
    with contextlib.suppress(FileError, ValueError):
        if not is_nextcloud:
            return hashes_in((await api.send(Call("HEAD", path, ASK_FOR_HASH), waits_out=frozenset())).headers)
        reply = await api.send(Call("PATCH", path, {"X-Recalculate-Hash": "sha256"}), waits_out=frozenset())
        name, _, value = reply.headers.get("OC-Checksum", "").partition(":")
        if reply.is_ok and name == "SHA256":
            return {"sha256": bytes.fromhex(value)}
    return {}


class WholeFileHash:
    """Hashes a file whose parts come nearly in order. It gives up if too many of them come early."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._hasher = hashlib.md5(usedforsecurity=False) if name == "md5" else hashlib.sha256()
        self._hashed_bytes = 0
        self._early: dict[int, bytes] | None = {}  # by offset

    async def add(self, offset: int, data: bytes) -> None:
        if self._early is None:
            return
        self._early[offset] = data
        while self._early and (following := self._early.pop(self._hashed_bytes, b"")):
            await hashed(self._hasher, following)
            self._hashed_bytes += len(following)
        if self._early and sum(map(len, self._early.values())) > _MOST_BYTES_OUT_OF_ORDER:
            self._early = None

    def digest(self, size: int) -> bytes | None:
        """Returns the checksum, or None unless all `size` bytes have been added."""
        return self._hasher.digest() if self._hashed_bytes == size else None
