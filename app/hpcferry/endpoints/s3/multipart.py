"""The requests of a multipart upload, and how a file is cut into its parts."""

import asyncio
import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from xml.sax.saxutils import escape

from hpcferry.endpoints.s3.api import Api, Call
from hpcferry.endpoints.s3.metadata import quoted_etag, version_in
from hpcferry.endpoints.s3.pages import fields_of
from hpcferry.endpoints.web.messages import HttpReply
from hpcferry.model.errors import FerryError, FileError
from hpcferry.model.files.segments import BLOCK, Segment

MOST_PARTS = 10_000
SMALLEST_PART = 8 * BLOCK  # S3 allows 5 MiB, but each part costs a request
LARGEST_PART = 5 << 30


def parts_of(size: int, smallest: int = 0) -> list[Segment]:
    step = max(smallest or SMALLEST_PART, BLOCK * math.ceil(size / MOST_PARTS / BLOCK))
    return [Segment(start, min(step, size - start)) for start in range(0, max(size, 1), step)]


def version_in_result(reply: HttpReply, path: bytes) -> bytes:
    """Returns the ETag in the reply to a copy or to the end of an upload. Ceph 16 leaves it empty for an upload."""
    result = reply.xml(path)
    if not result.tag.endswith("Result"):
        raise FileError(path, "The store did not confirm that it has written the object.", "Retry later.")
    return version_in(fields_of(result).get("ETag"))


@dataclass(frozen=True)
class Multipart:
    api: Api
    path: bytes
    id: str

    @staticmethod
    async def create(api: Api, path: bytes, headers: Mapping[str, str]) -> "Multipart":
        """Begins an upload. If the caller is cancelled meanwhile, the upload is aborted as soon as its id is known."""

        async def request() -> Multipart:
            reply = await api.call(Call("POST", path, {"uploads": ""}, headers))
            if not (upload_id := fields_of(reply.xml(path)).get("UploadId")):
                raise FileError(path, "The store did not begin the upload.", "Retry later.")
            return Multipart(api, path, upload_id)

        async def abort_when_created() -> None:
            with contextlib.suppress(FerryError):
                await (await creating.result()).abort()

        creating = api.start_unstoppable(request())
        try:
            return await creating.result()
        except asyncio.CancelledError:
            api.start_unstoppable(abort_when_created())
            raise

    def part_call(self, number: int) -> Call:
        return Call("PUT", self.path, {"partNumber": str(number), "uploadId": self.id})

    def complete_call(self, versions: Mapping[int, bytes], headers: Mapping[str, str]) -> Call:
        """`versions` has the ETag of each part, by the part's number."""
        parts = "".join(
            f"<Part><PartNumber>{number}</PartNumber><ETag>{escape(quoted_etag(version))}</ETag></Part>"
            for number, version in sorted(versions.items())
        )
        body = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode()
        return Call("POST", self.path, {"uploadId": self.id}, {**headers, "Content-Type": "application/xml"}, body)

    async def stored_parts(self) -> set[tuple[int, bytes]]:
        """Returns the number and the ETag of each part. Raises `NotFound` if the upload has vanished."""
        found: set[tuple[int, bytes]] = set()
        after = 0
        while True:
            query = {"uploadId": self.id, "part-number-marker": str(after)}
            root = (await self.api.call(Call("GET", self.path, query))).xml(self.path)
            for part in map(fields_of, root.iterfind("{*}Part")):
                with contextlib.suppress(KeyError, ValueError):
                    found.add((int(part["PartNumber"]), version_in(part["ETag"])))
            last = max((number for number, _ in found), default=0)
            if fields_of(root).get("IsTruncated") != "true" or not after < last < MOST_PARTS:
                return found
            after = last

    async def abort(self) -> None:
        """Aborts twice, since a part that was on its way can outlive the first time. It raises no `FileError`."""
        with contextlib.suppress(FileError):
            for _ in range(2):
                await self.api.call(Call("DELETE", self.path, {"uploadId": self.id}))
