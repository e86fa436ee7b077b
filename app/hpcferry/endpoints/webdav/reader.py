"""Reads a file. Reads that follow one another share one GET, because a request is costly at Nextcloud and dCache."""

import asyncio
import collections
import contextlib
import re
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from hpcferry.endpoints.web.messages import http_time
from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import Api, Call
from hpcferry.endpoints.webdav.properties import version_in
from hpcferry.endpoints.webdav.refusals import refusal
from hpcferry.model.errors import FileError, SourceChanged
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK
from hpcferry.system.tasks import SharedTask

_IDLE_SECONDS = 3.0  # a download that nobody reads from is closed, since it occupies one of the server's workers


class _Read(NamedTuple):
    offset: int
    size: int
    data: asyncio.Future[bytes]


class _Extent(NamedTuple):
    """Which bytes of the file a reply carries."""

    start: int
    end: int | None
    file_size: int | None


class FileReader:
    """`size` is how much will probably be read. `entry` is the file as it was just seen, if the caller has looked."""

    def __init__(self, api: Api, path: bytes, size: int, version: bytes, entry: Entry | None = None) -> None:
        self.api = api
        self.path = path
        self.ignores_ranges = False
        self._size = size
        self._version = version
        self._entry = entry
        self._downloads: list[_Download] = []

    async def read(self, offset: int, size: int) -> bytes:
        if not size:
            return b""
        self._downloads = [download for download in self._downloads if download.is_open]
        download = next((download for download in self._downloads if download.can_serve(offset, size)), None)
        if not download:
            for idle in self._downloads:
                idle.close_if_idle()
            download = _Download(self, offset, offset + max(size, self._size))
            self._downloads.append(download)
        return await download.read(offset, size)

    def release(self) -> None:
        for download in self._downloads:
            download.close()

    async def extent_of(self, status: int, headers: Mapping[str, str]) -> _Extent:
        """Makes sure that a reply carries the stored bytes of the right version, and not a page about them."""
        length = headers.get("Content-Length", "")
        sent = int(length) if re.fullmatch(r"[0-9]{1,18}", length) else None
        extent = _Extent(0, sent, sent)
        if status == 206:
            numbers = re.fullmatch(r"bytes (\d{1,18})-(\d{1,18})/(\d{1,18}|\*)", headers.get("Content-Range", ""))
            if not numbers:
                raise self.other_bytes()
            extent = _Extent(int(numbers[1]), int(numbers[2]) + 1, None if numbers[3] == "*" else int(numbers[3]))
        is_packed = headers.get("Content-Encoding", "identity") != "identity"
        if self._version and version_in(headers.get("ETag")) == self._version and not is_packed:
            return extent
        # A data server of dCache has no ETag, so the listing must tell whether the file is still the same.
        now = await listing.stat(self.api.urgent(), self.path)
        self._entry = self._entry or now
        if now.kind is not Kind.FILE or self._version not in (b"", now.version) or not now.unchanged_since(self._entry):
            raise SourceChanged(self.path)
        # Apache calls a stored .gz file packed too. Only the sizes show that nothing was packed on the way.
        if is_packed and (sent is None or extent.end != extent.start + sent or extent.file_size != now.size):
            raise FileError(
                self.path,
                "The server compresses it, although it was asked not to.",
                "Report this to the center's support.",
            )
        has_same_time = http_time(headers.get("Last-Modified")) == now.mtime
        if extent.file_size != now.size and not (extent.file_size is None and has_same_time):
            raise self.other_bytes()
        return extent

    def other_bytes(self) -> FileError:
        return FileError(
            self.path,
            "The server sent a different part of the file than was asked for.",
            "Report this to the center's support.",
        )


class _Download:
    """Serves reads in rising order from one GET. If the connection breaks, the next GET starts where it broke."""

    def __init__(self, reader: FileReader, start: int, end: int) -> None:
        self.is_open = True
        self._reader = reader
        self._promised = start  # where the last accepted read ends
        self._end = end
        self._waiting: collections.deque[_Read] = collections.deque()
        self._received: list[memoryview] = []  # for the first waiting read
        self._received_bytes = 0
        self._has_more = asyncio.Event()
        self._task = SharedTask(self._run())

    def can_serve(self, offset: int, size: int) -> bool:
        if self._reader.ignores_ranges:  # skipping forward is then cheaper than starting again
            return offset >= self._promised
        return offset == self._promised and offset + size <= self._end

    async def read(self, offset: int, size: int) -> bytes:
        self._promised = offset + size
        self._waiting.append(read := _Read(offset, size, asyncio.get_running_loop().create_future()))
        self._has_more.set()
        return await read.data

    def close_if_idle(self) -> None:
        if not self._waiting:
            self.close()

    def close(self) -> None:
        self.is_open = False
        self._task.task.cancel()
        for read in self._waiting:
            read.data.cancel()

    async def _run(self) -> None:
        try:
            while self._waiting:
                await self._get()
        except Exception as error:
            for read in self._waiting:
                if not read.data.done():
                    read.data.set_exception(error)
                    read.data.exception()  # its reader may be cancelled before it looks
        finally:
            self.is_open = False

    async def _get(self) -> None:
        reader, headers = self._reader, {}

        async def ask_for_the_rest() -> None:
            start = self._next_byte if self._waiting else self._promised - 1
            headers["Range"] = f"bytes={start}-{max(self._end, self._promised) - 1}"

        await ask_for_the_rest()
        call = Call(
            "GET",
            reader.path,
            headers,
            read_body=lambda _: self._serve,
            is_long=self._end - self._next_byte > BLOCK,
            before_repeat=ask_for_the_rest,
        )
        reply = await reader.api.send(call)
        if reply.status == 416:  # the range begins after the end
            while self._waiting:
                self._answer()
        elif not reply.is_ok:
            raise refusal(reader.api.label, "GET", reader.path, reply)

    @property
    def _next_byte(self) -> int:
        """The offset of the first byte that the first waiting read still needs."""
        return self._waiting[0].offset + self._received_bytes

    async def _serve(self, status: int, headers: Mapping[str, str], chunks: AsyncIterator[bytes]) -> None:
        extent = await self._reader.extent_of(status, headers)
        if self._waiting and extent.start > self._next_byte:
            raise self._reader.other_bytes()
        self._reader.ignores_ranges = status != 206
        position, rest = extent.start, memoryview(b"")
        has_helped = False
        while await self._has_a_read(may_wait=position != extent.end):
            end = self._waiting[0].offset + self._waiting[0].size
            while position < end and (rest := rest or memoryview(await anext(chunks, b""))):
                piece, rest = rest[: end - position], rest[end - position :]
                if wanted := piece[self._next_byte - position :]:
                    self._received.append(wanted)
                    self._received_bytes += len(wanted)
                    has_helped = True
                position += len(piece)
            is_at_end_of_file = position == extent.file_size or (extent.file_size is None and status != 206)
            if position < end and not is_at_end_of_file:
                if has_helped:
                    return  # a server may send less than the range, so the next GET asks for the rest
                raise self._reader.other_bytes()
            self._answer()
        if position == extent.end:
            await anext(chunks, b"")  # this lets the connection be used again

    async def _has_a_read(self, *, may_wait: bool) -> bool:
        if may_wait and not self._waiting:
            self._has_more.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_SECONDS):
                    await self._has_more.wait()
        return bool(self._waiting)

    def _answer(self) -> None:
        """Ends the first waiting read with what has been received for it."""
        if not (future := self._waiting.popleft().data).done():
            future.set_result(b"".join(self._received))
        self._received, self._received_bytes = [], 0
