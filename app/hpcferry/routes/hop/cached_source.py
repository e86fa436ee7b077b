"""A load as the source of a pass: listings come from the survey, and file data comes from the cache."""

import bisect
from collections.abc import Collection, Sequence

from hpcferry.copy import overlap
from hpcferry.copy.checksums import Checksums
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.items import Folder, Item, Postponed
from hpcferry.copy.source.base import PassSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.abilities import BatchFile
from hpcferry.endpoints.base import Capacity, Endpoint, Readable, Reader
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import NotFound
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import site_label
from hpcferry.model.files.segments import BLOCK, Digests, Segment, without
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.cache.packs import Chunk, Damaged
from hpcferry.routes.hop.changed_parts import ChangedParts
from hpcferry.routes.hop.hop_log import HopLog, MoveState, SurveyedEntry
from hpcferry.routes.hop.short_pass import ShortPass


def surveyed(entry: Entry) -> SurveyedEntry:
    """Returns the entry as a `SurveyedEntry`. All entries in a pass over a load come from the survey."""
    assert isinstance(entry, SurveyedEntry)
    return entry


def is_still_to_deliver(entry: SurveyedEntry) -> bool:
    return entry.kind is Kind.FOLDER or entry.fate not in (MoveState.COPIED, MoveState.LOOK_ALIKE)


class CachedFiles(Readable):
    def __init__(self, job: StoredJob, log: HopLog, cache: Cache, tally: Tally) -> None:
        self.label = site_label(job.request.source_site)
        self.batch_reading = self
        self._job = job.id
        self._log = log
        self._cache = cache
        self._tally = tally
        self._capacity = Capacity(1024)
        self._chunks: dict[bytes, list[Chunk]] = {}  # read per folder; one query per file would halve the speed

    async def capacity(self) -> Capacity:
        return self._capacity

    async def stat(self, path: bytes) -> SurveyedEntry:
        if not (entry := await self._log.find(path)):
            raise NotFound(path)
        return entry

    async def list_folder(self, path: bytes) -> list[Entry]:
        return [entry for entry in await self._log.inside(path) if is_still_to_deliver(entry)]

    async def get_ready_to_read(self, folder: bytes, entries: Sequence[Entry]) -> None:
        if cached := [entry.path for entry in map(surveyed, entries) if entry.cached]:
            self._chunks |= await self._cache.chunks_of_small_files(self._job, folder, min(cached), max(cached))

    async def can_batch(self) -> bool:
        return True

    async def read_batch(self, files: Sequence[BatchFile]) -> list[memoryview] | None:
        chunks = [await self.chunks_of(path) if entry.size else [] for path, entry in files]
        try:
            wanted = [(path, chunk) for (path, _), own in zip(files, chunks, strict=True) for chunk in own]
            pieces = iter(await self._cache.fetch_many(self._job, wanted))
        except Damaged:
            return None
        contents = [memoryview(b"".join(next(pieces) for _ in own)) for own in chunks]
        for path, _ in files:
            self._chunks.pop(path, None)
        is_whole = all(len(data) == entry.size for data, (_, entry) in zip(contents, files, strict=True))
        return contents if is_whole else None

    async def read_link(self, path: bytes) -> bytes:
        return (await self.stat(path)).link

    async def chunks_of(self, path: bytes) -> list[Chunk]:
        return self._chunks.get(path) or await self._cache.chunks_of(self._job, path)

    async def open_reader(self, path: bytes, size: int, version: bytes = b"") -> Reader:
        chunks = await self.chunks_of(path) if size else []
        self._chunks.pop(path, None)
        return _ChunkReader(self._cache, self._job, path, chunks, self._tally)


class _ChunkReader:
    def __init__(self, cache: Cache, job: int, path: bytes, chunks: list[Chunk], tally: Tally) -> None:
        self._cache = cache
        self._job = job
        self._path = path
        self._chunks = chunks
        self._tally = tally

    async def read(self, offset: int, size: int) -> bytes:
        if not self._chunks:  # parts that were streamed without hashing are to be checked, and need the source
            raise Postponed
        pieces: list[bytes] = []
        end = offset + size
        while offset < end:
            chunk = self._chunks[bisect.bisect_right(self._chunks, offset, key=lambda chunk: chunk.start) - 1]
            try:
                if not chunk.start <= offset < chunk.start + chunk.size:
                    raise Damaged
                data = await self._cache.fetch(self._job, self._path, chunk)
            except Damaged:
                self._tally.warn("Part of the cache was damaged or missing. It is fetched again.")
                raise Postponed from None
            if (chunk.start, chunk.size, pieces) == (offset, size, []):
                return data  # it may still have its compressed form
            pieces.append(data[offset - chunk.start : end - chunk.start])
            offset += len(pieces[-1])
        return b"".join(pieces)

    def release(self) -> None:
        """Does nothing, because this reader has no open file."""


class Load(PassSource):
    """A source that reads only from the survey and the cache, because the source site is out of reach.

    Checks that need the site were made when the load was fetched, or their result is unknown.
    """

    files: CachedFiles

    def __init__(
        self,
        files: CachedFiles,
        checksums: Checksums,
        job: StoredJob,
        changed_parts: ChangedParts,
        short_pass: ShortPass | None,
    ) -> None:
        self.files = files
        self.checksums = checksums
        self.changed_parts = changed_parts
        self.short_pass = short_pass
        self.lists_whole_folders = short_pass is None
        self._request = job.request
        self._tag = job.tag

    async def list_folder(self, path: bytes) -> list[Entry]:
        listed = await (self.short_pass or self.files).list_folder(path)
        entries = [entry for entry in listed if is_still_to_deliver(surveyed(entry))]
        await self.files.get_ready_to_read(path, entries)
        return entries

    async def can_batch(self) -> bool:
        return True

    async def digests_for_reuse(self, path: bytes, entry: Entry) -> Digests:
        return await self.changed_parts.left_out_of(path, entry)

    def problem_with(self, entry: Entry) -> str:
        """Returns the error that is recorded for the entry, so that a failed file is not tried again in each load."""
        return surveyed(entry).error

    async def at_hand(self, path: bytes, entry: Entry, missing: list[Segment]) -> list[Segment]:
        if not entry.size:
            return missing
        cached = [Segment(chunk.start, chunk.size) for chunk in await self.files.chunks_of(path)]
        return without(missing, without(missing, cached))

    def can_hash(self, entry: Entry) -> bool:
        return surveyed(entry).cached == entry.size <= BLOCK

    def require_not_listed(self, target: bytes, names: Collection[bytes]) -> None:
        ours = (*markers.spellings(markers.inside(self._tag)), *markers.spellings(markers.beside(self._tag)))
        if any(name in names for name in ours):
            raise overlap.refusal(self._request, target, overlap.Overlap("is part of", self._request.sources[0]))

    def note_listing(self, folder: bytes, listed: Sequence[Entry], to_send: Sequence[Entry]) -> None:
        """Does nothing, because the survey has recorded each listing already."""

    async def require_present(self) -> None:
        """Does nothing, because each visit to the source checks that the sources still exist."""

    async def require_unchanged(self, path: bytes, entry: Entry, resumed: Digests, in_doubt: Digests) -> None:
        """Does nothing, because the fetch has checked for changes before it stored the file as complete."""

    async def require_apart(self, folder: Folder, item: Item, destination: Destination) -> None:
        """Does nothing, because `require_not_listed` detects an overlap, by the markers at the source."""

    def is_recent(self, entry: Entry) -> bool:
        return False

    async def shell_sees_home(self) -> bool:
        return False

    def is_at(self, endpoint: Endpoint) -> bool:
        return False

    async def identities(self, folder: bytes, names: Sequence[bytes]) -> None:
        return None

    async def link_leads_to(self, link: Item, file: Entry, destination: Endpoint) -> None:
        return None
