"""Turns the error replies of a store into our errors."""

import contextlib
from dataclasses import dataclass

from hpcferry.endpoints.web.client import TRY_LATER
from hpcferry.endpoints.web.messages import HttpReply
from hpcferry.endpoints.web.secrets import SecretRefused
from hpcferry.model.errors import Denied, FerryError, FileError, Mismatch, NotFound, OutOfSpace, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.sites.s3 import BUCKET_NAME_ADVICE
from hpcferry.model.text import shown

_TEMPORARY = {"RequestTimeout", "RequestTimeTooSkewed", "OperationAborted", "InternalError", "SlowDown"}
_BAD_KEY = {"InvalidAccessKeyId", "ExpiredToken", "InvalidToken", "TokenRefreshRequired"}
_WRONG_DIGEST = {"BadDigest", "InvalidDigest", "XAmzContentSHA256Mismatch"}
_NO_ROOM = {"QuotaExceeded", "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "InsufficientCapacity"}


class StoreError(FileError):
    """A refusal that has no error class of its own."""

    def __init__(self, path: bytes, status: int, code: str, reason: str, advice: str) -> None:
        super().__init__(path, reason, advice)
        self.status = status
        self.code = code


class ConditionFailed(FileError):
    def __init__(self, path: bytes) -> None:
        super().__init__(path, "It has changed meanwhile.", "Retry to look at it again.")


@dataclass(frozen=True)
class Refusal:
    status: int
    code: str  # empty for a reply without a body, such as that to HEAD
    message: str
    region: str  # the region that the store wants in the signature, if it names one

    @staticmethod
    def in_reply(reply: HttpReply, *, is_data: bool) -> "Refusal | None":
        """Returns None for a success. A long operation sends its status 200 early, and may still end in an error."""
        if reply.is_ok and (is_data or b"<Error" not in reply.body):
            return None
        fields: dict[str, str] = {}
        with contextlib.suppress(FileError):
            fields = {child.tag.rpartition("}")[2]: child.text or "" for child in reply.xml(b"")}
        region = reply.headers.get("x-amz-bucket-region") or fields.get("Region", "")
        is_plain = region.isascii() and region.isprintable()
        return Refusal(reply.status, fields.get("Code", ""), fields.get("Message", ""), region if is_plain else "")

    @property
    def is_temporary(self) -> bool:
        return self.code not in _NO_ROOM and (self.status in TRY_LATER or self.code in _TEMPORARY)

    def as_error(self, site: str, path: bytes) -> FerryError:
        if self.code in _BAD_KEY:
            message = f"{site} does not know this access key, or the key has expired."
            return SecretRefused(site, message, "Check the key, or make a new one in the center's portal.")
        if self.code in _NO_ROOM or self.status == 507:
            return OutOfSpace(site, paths.parent(path))
        if self.code in _WRONG_DIGEST:
            return Mismatch(path, "checksum")
        if self.status == 404:
            return NotFound(path)
        if self.status == 412 or self.code == "ConditionalRequestConflict":
            return ConditionFailed(path)
        if self.status == 501:
            return Unsupported(path)
        if self.status == 403 and self.code in ("", "AccessDenied", "AllAccessDisabled"):
            return Denied(path, "Check the permissions of your access key.")
        return StoreError(path, self.status, self.code, *self._reason_and_advice())

    def _reason_and_advice(self) -> tuple[str, str]:
        if self.code == "InvalidObjectState":
            return "It is archived, and cannot be read now.", "Have it restored at the store, then retry."
        if self.code in ("InvalidBucketName", "BucketAlreadyExists"):
            return "This bucket name is not valid, or is already taken.", BUCKET_NAME_ADVICE
        if 300 <= self.status < 400:
            where = f", in the region {shown(self.region[:50])}" if self.region else ""
            return f"The store says that this is at another address{where}.", "Correct the site's URL."
        code = shown(self.code[:80]) or f"HTTP {self.status}"
        words = f": {shown(self.message[:300]).rstrip('.')}" if self.message else ""
        return f"The store answered {code}{words}.", "Retry later. If it happens again, ask the center's support."
