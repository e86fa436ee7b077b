"""Reads ranges of one version of an object."""

from hpcferry.endpoints.s3.api import Api, Call
from hpcferry.endpoints.s3.metadata import quoted_etag, version_in
from hpcferry.endpoints.s3.refusals import ConditionFailed, StoreError
from hpcferry.model.errors import FileError, SourceChanged


class ObjectReader:
    def __init__(self, api: Api, path: bytes, version: bytes) -> None:
        self._api = api
        self._path = path
        self._version = version
        self._state: tuple[str, str] | None = None  # the object's time and size, as the first reply gave them

    async def read(self, offset: int, size: int) -> bytes:
        if not size:
            return b""
        headers = {"Range": f"bytes={offset}-{offset + size - 1}"}
        if self._version:
            headers["If-Match"] = quoted_etag(self._version)
        try:
            reply = await self._api.call(Call("GET", self._path, headers=headers, data_bytes=size))
        except ConditionFailed:
            raise SourceChanged(self._path) from None
        except StoreError as error:
            if error.status == 416:  # the range begins after the end
                return b""
            raise
        # Not every store obeys If-Match, and a store on a file system may keep the ETag of a file that has changed.
        sent_range, _, whole_size = reply.headers.get("Content-Range", "").partition("/")
        state = reply.headers.get("Last-Modified", ""), whole_size
        self._state = self._state or state
        if state != self._state or (self._version and version_in(reply.headers.get("ETag")) != self._version):
            raise SourceChanged(self._path)
        is_what_was_asked = sent_range.startswith(f"bytes {offset}-") if reply.status == 206 else not offset
        if not is_what_was_asked or len(reply.body) > size or reply.is_cut:
            raise FileError(
                self._path,
                "The store sent a different part of the file than was asked for.",
                "Report this to the center's support.",
            )
        return reply.body

    def release(self) -> None:
        """Does nothing, because each read is a request of its own."""
