"""Uploads to a file system. Data goes into a draft under a private name, so a file with its final name is complete."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence

from hpcferry.endpoints.attributes import set_what_is_possible
from hpcferry.endpoints.file_system.calls import FileSystem, Writer
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.endpoints.upload import Metadata, PartPlan, Put, Stored, Upload, UploadRules
from hpcferry.model.errors import FileError, NameTaken
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK, Segment, segments_of, without

_ZEROS = bytes(BLOCK)
_SMALLEST_HOLE = 4096


class Draft(Upload):
    """An upload into a temporary file, whose name is the upload's token.

    Parts need no tokens, because the draft's size shows which parts it contains.
    """

    readable_at: bytes

    def __init__(self, files: FileSystem, target: bytes, rules: UploadRules, token: bytes | None) -> None:
        self._files = files
        self._target = target
        self._rules = rules
        self.token = token or temporary_name(rules.tag)
        self.readable_at = paths.join(paths.parent(target), self.token)
        self.shows_parts_at_once = rules.manners.writes_anywhere
        self._may_exist = token is not None
        self._metadata = Metadata(0, 0, None)
        self._size_at_start = 0
        self._is_in_use = False  # the draft exists, and this try continues with the data in it

    async def start(self, metadata: Metadata, sent: Mapping[Segment, bytes]) -> PartPlan:
        can_resume = self._rules.manners.writes_anywhere
        found = await self._files.find(self.readable_at) if sent and can_resume and self._may_exist else None
        size = found.size if found and found.kind is Kind.FILE else 0
        is_too_long = metadata.size is not None and size > metadata.size
        held = [] if is_too_long else [part for part in sent if part.size and part.end <= size]
        self._metadata = metadata
        self._size_at_start = size if held else 0
        self._is_in_use = bool(held)
        missing = [] if metadata.size is None else without(segments_of(metadata.size), held)
        return PartPlan(held, missing, in_one_go=not can_resume)

    async def start_from(self, old: bytes, size: int) -> bool:
        if not self._rules.manners.writes_anywhere:
            return False
        await self.abort()
        self._may_exist = True
        return await self._files.copy_start(old, self.readable_at, size)

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Put]:
        end = parts[-1].end if parts else 0
        writer = await self._open(self._metadata.size or end)

        async def put(offset: int, data: bytes, digest: bytes = b"") -> Stored:
            if self._can_be_a_hole(offset, data):
                if offset + len(data) != end:
                    return Stored(b"", 0)
                offset, data = end - 1, b"\0"  # the very last byte gives the file its length
            await writer.write(offset, data)
            return Stored(b"", len(data))

        try:
            yield put
            await writer.close()
        finally:
            writer.release()

    def _can_be_a_hole(self, offset: int, data: bytes) -> bool:
        is_unwritten = offset >= self._size_at_start and self._rules.manners.writes_anywhere
        return is_unwritten and len(data) >= _SMALLEST_HOLE and _ZEROS.startswith(data)

    async def make_writable_file(self) -> None:
        """Gets the draft ready for a server that writes into it by itself."""
        async with self.sending([]):
            pass

    async def _open(self, size: int) -> Writer:
        if self._is_in_use:
            with contextlib.suppress(FileError):  # the draft may have the source's read-only mode already
                await self._files.set_attributes(self.readable_at, mode=0o600)
            return await self._files.open_writer(self.readable_at, size, create=False)
        await self.abort()
        if not self._rules.manners.writes_anywhere:
            return _InOrderWriter(await self._create(0))  # with size 0, the file is opened on only one channel
        writer = await self._create(size)
        self._is_in_use = True
        return writer

    async def _create(self, size: int) -> Writer:
        self._may_exist = True
        return await self._files.open_writer(self.readable_at, size, create=True)

    async def seal(self) -> Entry:
        # This must follow the close, since parallel file systems set the time again when they flush.
        await set_what_is_possible(self._files, self.readable_at, self._metadata.mode, self._metadata.mtime)
        return await self._files.stat(self.readable_at)

    async def commit(self, replacing: Entry | None) -> None:
        await self._files.put_in_place(self.readable_at, self._target, replacing, self._rules)

    async def abort(self) -> None:
        if self._may_exist:
            await discard(self._files, self.readable_at)


class InPlaceDraft(Draft):
    """Writes under the final name, for a site that allows no rename or no delete. The user must ask for that."""

    def __init__(self, files: FileSystem, target: bytes, rules: UploadRules, token: bytes | None) -> None:
        super().__init__(files, target, rules, None)
        self.token = self.readable_at = target
        self._may_exist = token == target  # only then is the file under this name known to be ours

    async def start_from(self, old: bytes, size: int) -> bool:
        return False

    async def _create(self, size: int) -> Writer:
        if await self._files.find(self.readable_at):  # not every server refuses to create a file that exists
            raise NameTaken(self.readable_at)
        writer = await self._files.open_writer(self.readable_at, size, create=True)
        self._may_exist = True
        return writer

    async def commit(self, replacing: Entry | None) -> None:
        """Does nothing, because the file has its final name already."""

    async def abort(self) -> None:
        if self._may_exist:
            with contextlib.suppress(FileError):
                await self._files.remove(self.readable_at)
                self._may_exist = False


class _InOrderWriter:
    """Delays each write until the write before it has been sent. It does not wait for the server's answer."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._next_offset = 0
        self._turns: dict[int, asyncio.Event] = {}  # by offset

    async def write(self, offset: int, data: bytes) -> None:
        if offset != self._next_offset:
            await self._turns.setdefault(offset, asyncio.Event()).wait()
        self._next_offset = offset + len(data)
        if following := self._turns.pop(self._next_offset, None):
            following.set()
        await self._writer.write(offset, data)

    async def close(self) -> None:
        await self._writer.close()

    def release(self) -> None:
        self._writer.release()
