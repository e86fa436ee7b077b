"""The digests that we send with data, so that the store can refuse what was damaged on the way."""

import base64
import dataclasses
import enum
import hashlib

from hpcferry.endpoints.s3.api import Call
from hpcferry.system.tasks import hashed


class Check(enum.Enum):
    """Which digest a store was seen to check."""

    SHA256 = "sha256"  # the best, since a copy computes it anyway
    MD5 = "md5"
    NONE = "none"


async def with_digest(call: Call, check: Check, sha256: bytes, digest_of: bytes | None = None) -> Call:
    """Returns the call with the digests of its body. A trial gives `digest_of`, to send the MD5 of other data."""
    if check is not Check.MD5:
        return dataclasses.replace(call, sha256=sha256)
    assert isinstance(call.body, bytes)
    md5 = await hashed(hashlib.md5(usedforsecurity=False), call.body if digest_of is None else digest_of)
    return dataclasses.replace(
        call, sha256=sha256, headers={**call.headers, "Content-MD5": base64.b64encode(md5).decode()}
    )
