"""The ways in which data gets into a draft on any server. Nextcloud's own way is in `chunks.py`."""

import abc
import base64
import contextlib
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence

from hpcferry.endpoints.upload import Metadata, PartPlan
from hpcferry.endpoints.web.streamed_body import StreamedBody
from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import Call, OneTimeBody
from hpcferry.endpoints.webdav.plain_requests import time_header
from hpcferry.endpoints.webdav.refusals import refusal
from hpcferry.endpoints.webdav.server import Server
from hpcferry.endpoints.webdav.server_hash import ASK_FOR_HASH, hashes_in
from hpcferry.endpoints.webdav.trials import EXPECT_CONTINUE
from hpcferry.model.errors import Mismatch, NotFound
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.segments import Segment, segments_of, total, without
from hpcferry.system.tasks import hashed

Write = Callable[[int, bytes], Awaitable[None]]  # gets an offset and data
Clear = Callable[[], Awaitable[None]]

_ENDLESS = 1 << 62
_LARGEST_UNSTOPPABLE_PUT = 64 << 10


class Way(abc.ABC):
    """One try to fill a draft. `clear` removes the draft of an earlier try, and must be called before it is made."""

    def __init__(self, server: Server, draft: bytes, metadata: Metadata, clear: Clear) -> None:
        self._server = server
        self._api = server.api
        self._draft = draft
        self._metadata = metadata
        self._clear = clear
        self.hashes: dict[str, bytes] = {}  # what the server has computed of the data that it got

    @abc.abstractmethod
    async def plan(self, sent: Collection[Segment]) -> PartPlan: ...

    @abc.abstractmethod
    def sending(self, parts: Sequence[Segment]) -> contextlib.AbstractAsyncContextManager[Write]: ...

    async def complete(self) -> None:
        """Makes the draft readable, once all parts have been sent."""
        return

    async def _draft_size(self) -> int:
        """Returns the size of the draft, or -1 if there is none."""
        try:
            entry = (await listing.look_at(self._api, self._draft)).entry(b"")
        except NotFound:
            return -1
        return entry.size if entry.kind is Kind.FILE else -1

    async def _is_all_there(self, sent: Collection[Segment]) -> bool:
        """Whether an earlier try has finished the draft, so that it only needs to be verified."""
        size = total(sent)
        return bool(size) and self._metadata.size in (None, size) and await self._draft_size() == size

    async def _put_whole(self, body: bytes | OneTimeBody, headers: dict[str, str]) -> None:
        # The draft is removed before each try, because dCache may forbid writing to a file a second time.
        await self._clear()
        headers = headers | ASK_FOR_HASH | time_header(self._metadata.mtime)
        sending = self._api.send(Call("PUT", self._draft, headers, body, before_repeat=self._clear))
        is_short = isinstance(body, bytes) and len(body) <= _LARGEST_UNSTOPPABLE_PUT
        reply = await (self._api.start_unstoppable(sending).result() if is_short else sending)
        if reply.status == 400 and "Content-MD5" in headers:
            raise Mismatch(self._draft, "checksum")  # dCache keeps the refused file, so the next try removes it
        if not reply.is_ok:
            raise refusal(self._api.label, "PUT", self._draft, reply)
        self.hashes = hashes_in(reply.headers)


class InOnePut(Way):
    """For a file that fits into memory. Its request can be repeated."""

    def __init__(
        self, server: Server, draft: bytes, metadata: Metadata, clear: Clear, *, with_md5: bool = False
    ) -> None:
        super().__init__(server, draft, metadata, clear)
        self._with_md5 = with_md5

    async def plan(self, sent: Collection[Segment]) -> PartPlan:
        if await self._is_all_there(sent):
            return PartPlan(list(sent), [], whole_parts=True)
        return PartPlan([], [Segment(0, self._metadata.size or 0)], whole_parts=True)

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Write]:
        yield self.write

    async def write(self, offset: int, data: bytes) -> None:
        headers = {}
        if self._with_md5:
            digest = await hashed(hashlib.md5(usedforsecurity=False), data)
            headers["Content-MD5"] = base64.b64encode(digest).decode()
        await self._put_whole(data, headers)


class InOneStream(Way):
    """For a server that takes only whole files. After a break, the file is sent again from its start."""

    def __init__(
        self, server: Server, draft: bytes, metadata: Metadata, clear: Clear, *, waits_for_redirect: bool
    ) -> None:
        super().__init__(server, draft, metadata, clear)
        self._waits_for_redirect = waits_for_redirect

    async def plan(self, sent: Collection[Segment]) -> PartPlan:
        if await self._is_all_there(sent):
            return PartPlan(list(sent), [], in_one_go=True)
        size = self._metadata.size
        return PartPlan([], [] if size is None else segments_of(size), in_one_go=True)

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Write]:
        size = self._metadata.size
        headers = {} if size is None else {"Content-Length": str(size)}
        if self._waits_for_redirect:
            headers |= EXPECT_CONTINUE
        stream: StreamedBody[None] | None = None
        end = 0

        async def write(offset: int, data: bytes) -> None:
            nonlocal stream, end
            end = max(end, offset + len(data))
            # The request starts only now, since a server does not wait long for the first byte.
            stream = stream or StreamedBody(
                Segment(0, size or _ENDLESS), lambda blocks: self._put_whole(OneTimeBody(blocks), headers)
            )
            await stream.put(offset, data)

        async with self._server.streams:
            try:
                yield write
                if stream and size is None:
                    await stream.put(end, b"")
            finally:
                if stream:
                    stream.close()


class InRanges(Way):
    """For a server that writes into a file at any offset, as Apache does."""

    _is_in_use = False

    async def plan(self, sent: Collection[Segment]) -> PartPlan:
        size = self._metadata.size
        size_there = await self._draft_size() if sent else -1
        is_too_long = size is not None and size_there > size
        held = [] if is_too_long else [part for part in sent if part.size and part.end <= size_there]
        self._is_in_use = bool(held)
        return PartPlan(held, [] if size is None else without(segments_of(size), held))

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Write]:
        if not self._is_in_use:
            # Apache removes a file again if the request that has made it breaks off. So an empty request makes it.
            await self._put_whole(b"", {})
            self.hashes = {}
            self._is_in_use = True
        yield self._write

    async def _write(self, offset: int, data: bytes) -> None:
        headers = {"Content-Range": f"bytes {offset}-{offset + len(data) - 1}/*"}
        await self._api.call(Call("PUT", self._draft, headers, data))
