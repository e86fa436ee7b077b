"""Nextcloud's upload in chunks: they go into a folder of their own, and the server then joins them into the draft.

This is version 1 of the method. It works on every Nextcloud and on ownCloud 10. Unlike version 2, it always lists the
chunks that have arrived, and does not limit their number.
"""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence

from hpcferry.endpoints.upload import PartPlan
from hpcferry.endpoints.web import client
from hpcferry.endpoints.web.failures import ServerBusy
from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import TEMPORARY, Api, Call
from hpcferry.endpoints.webdav.plain_requests import delete_ours, is_done, make_folder, time_header
from hpcferry.endpoints.webdav.refusals import LOCKED, refusal
from hpcferry.endpoints.webdav.ways import Way, Write
from hpcferry.model.errors import FileError, Mismatch, NotFound, OutOfSpace
from hpcferry.model.files import paths
from hpcferry.model.files.segments import BLOCK, Segment, total
from hpcferry.system.tasks import in_batches

CHUNK = 8 * BLOCK
_LARGEST_CHUNK = 32 * BLOCK  # chunks are held in memory
_USUAL_MOST_CHUNKS = 5000
_STILL_JOINING = (502, 504, LOCKED)  # a gateway has stopped waiting, or the server is at work on the file
_LEAST_WAIT_SECONDS = 600
_SLOWEST_JOINING_RATE = 5 * BLOCK  # bytes per second
_LONGEST_PAUSE_SECONDS = 15


def chunk_folder(draft: bytes) -> bytes:
    return b"/hpcferry-" + hashlib.sha256(draft).hexdigest()[:32].encode()


def _name_of(part: Segment) -> bytes:
    """The server joins the chunks in the order of their names."""
    return b"%015d-%015d" % (part.start, part.end - 1)


def _parts_of(size: int) -> list[Segment]:
    step = max(CHUNK, min(_LARGEST_CHUNK, size // _USUAL_MOST_CHUNKS // BLOCK * BLOCK))
    return [Segment(start, min(step, size - start)) for start in range(0, size, step)]


class InChunks(Way):
    _has_folder = False
    _is_joined = False
    _size = 0

    @property
    def _chunks(self) -> Api:
        assert self._server.chunks
        return self._server.chunks

    async def plan(self, sent: Collection[Segment]) -> PartPlan:
        size, folder = self._metadata.size, chunk_folder(self._draft)
        self._size = total(sent) if size is None else size
        if await self._is_all_there(sent):
            self._is_joined = True
            return PartPlan(list(sent), [], whole_parts=True)
        parts = list(sent) if size is None else _parts_of(size)
        there: dict[bytes, int] = {}
        with contextlib.suppress(NotFound):  # the server removes the folder after a day without use
            there = {entry.name: entry.size for entry in await listing.list_folder(self._chunks, folder)}
            self._has_folder = True
        if size is not None:  # the chunks of a file that has changed its size would be joined too
            strays = sorted(there.keys() - set(map(_name_of, parts)) - {b".file"})
            await in_batches(lambda name: delete_ours(self._chunks, paths.join(folder, name)), strays)
        held = {part for part in parts if part in sent and there.get(_name_of(part), 0) == part.size}
        missing = [] if size is None else [part for part in parts if part not in held]
        return PartPlan([part for part in parts if part in held], missing, whole_parts=True)

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Write]:
        if not self._has_folder and total(parts):
            with self._about_the_draft():
                await self._api.start_unstoppable(make_folder(self._chunks, chunk_folder(self._draft))).result()
            self._has_folder = True
        yield self._write

    async def _write(self, offset: int, data: bytes) -> None:
        chunk = paths.join(chunk_folder(self._draft), _name_of(Segment(offset, len(data))))
        with self._about_the_draft():
            await self._chunks.call(Call("PUT", chunk, body=data))

    @contextlib.contextmanager
    def _about_the_draft(self) -> Iterator[None]:
        """The folder of chunks means nothing to the user, so no error names it."""
        try:
            yield
        except NotFound:
            raise Mismatch(self._draft, "size") from None  # the chunks have vanished, so the next try begins anew
        except OutOfSpace:
            raise OutOfSpace(self._api.label, paths.parent(self._draft)) from None
        except FileError as error:
            raise FileError(self._draft, error.reason, error.advice) from error

    async def complete(self) -> None:
        if not self._is_joined:
            await self._clear()
            await self._join()
            self._is_joined = True

    async def _join(self) -> None:
        """Joining a large file takes longer than a gateway waits. The server goes on, so we watch for the draft."""
        headers = {"Destination": self._api.root.address_of(self._draft), "Overwrite": "F"}
        headers |= {"OC-Total-Length": str(self._size)} | time_header(self._metadata.mtime)
        call = Call("MOVE", paths.join(chunk_folder(self._draft), b".file"), headers, is_long=True)
        deadline = time.monotonic() + _LEAST_WAIT_SECONDS + self._size / _SLOWEST_JOINING_RATE
        pause = client.FIRST_PAUSE_SECONDS
        tries_left = client.TRIES
        may_be_joining = False
        while not is_done(reply := await self._chunks.send(call, waits_out=frozenset())):
            may_be_joining = may_be_joining or reply.was_repeated or reply.status in TEMPORARY
            if may_be_joining:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            if await self._draft_size() == self._size:
                return
            if reply.status not in _STILL_JOINING:
                tries_left -= 1
            if may_be_joining and tries_left and time.monotonic() < deadline:
                continue
            if reply.status in TEMPORARY - {500}:
                raise ServerBusy(self._api.label, reply.status)  # the chunks stay, and the job tries again later
            await listing.stat(self._api, paths.parent(self._draft))
            with self._about_the_draft():
                raise refusal(self._api.label, "MOVE", self._draft, reply)
