"""Filling the cache from the source."""

import asyncio
from dataclasses import dataclass, field

from hpcferry.copy.one_file import TRIES
from hpcferry.copy.pump import EndedEarly, pump
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Reader
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError, NotFound, SourceChanged
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK, Digests, Segment, blocks_within, total, without
from hpcferry.model.jobs.hop import HopEvent
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.cache.packs import Chunk
from hpcferry.routes.hop.hop_log import HopLog, SurveyedEntry
from hpcferry.system.tasks import SharedTask, both, for_each

_LARGE_FILES_AT_ONCE = 16


@dataclass
class _FileFetch:
    """How far the fetching of one file has come."""

    path: bytes
    missing: list[Segment]
    reader: Reader | None = None
    reserved: int = 0  # room in the cache that is reserved for this file, and not used yet
    fetched: Digests = field(default_factory=dict)
    # The file's last chunk is noted only after the checks. So a file that was not checked is never complete.
    last_chunk: tuple[Chunk, bytes] | None = None


class Fetch:
    def __init__(
        self, source: LiveSource, job: StoredJob, log: HopLog, cache: Cache, cache_limit: int, tally: Tally
    ) -> None:
        self._source = source
        self._job = job
        self._log = log
        self._cache = cache
        self._cache_limit = cache_limit
        self._tally = tally
        # The target path of each partly uploaded file, by its source path.
        self._begun = {draft.origin: target for target, draft in job.log.drafts.items() if draft.digests}
        self._link_check = LinkCheck(source.files)
        self._large_slots = asyncio.Semaphore(_LARGE_FILES_AT_ONCE)
        self._noting_load: SharedTask[None] | None = None
        self._is_full = False

    async def run(self) -> bool:
        """Fetches the wanted files until the cache is full. Returns whether all of them are now in the cache."""
        capacity, self._source.clock = await both(self._source.files.capacity(), self._source.files.clock())

        async def fetch(file: SurveyedEntry) -> None:
            async with self._large_slots if file.size > BLOCK else capacity.slots:
                try:
                    if not self._is_full:
                        await self._link_check.require(file.folder)
                        await self._try_repeatedly(file)
                except FileError as error:
                    if isinstance(error, NotFound):
                        await self._source.require_present()
                        self._start_over(file.path, file.setbacks)
                    self._cache.forget_file(self._job.id, file.path)
                    self._log.update(file.path, error=error.reason_and_advice)

        wanted = self._log.wanted(self._job.request.on_conflict)
        await for_each(wanted, fetch, capacity.files, until=lambda: self._is_full)
        await self._cache.flush_load(self._job.id)
        return not self._is_full

    async def _try_repeatedly(self, file: SurveyedEntry) -> None:
        known: Entry = file
        carried = await self._already_carried(file)
        if carried and total(carried) == file.size:
            return
        for setbacks in range(file.setbacks, TRIES + 1):
            now = await self._source.files.stat(file.path)
            if now.kind is not Kind.FILE:
                raise FileError(file.path, "It is no longer a plain file.", "Retry to copy it as it is now.")
            if not carried and not (now.unchanged_since(known) and now.version == known.version):
                known = now
                self._log.refresh(file.path, now)
            if now.unchanged_since(known) and await self._fetch(file.path, now, carried):
                return
            self._start_over(file.path, setbacks + 1)
            carried = {}
            if setbacks + 1 >= TRIES:
                break
            await asyncio.sleep(setbacks)
        raise SourceChanged(file.path)

    async def _already_carried(self, file: SurveyedEntry) -> Digests:
        """Returns the parts that are in the cache, or in an unfinished upload at the destination."""
        chunks = await self._cache.chunks_of(self._job.id, file.path) if file.cached else []
        cached = {Segment(chunk.start, chunk.size): chunk.sha256 for chunk in chunks}
        draft = self._job.log.drafts[self._begun[file.path]] if file.path in self._begun else None
        if not (draft and file.unchanged_since(draft.source)):
            return cached
        only_cached = set(without(cached, draft.digests))
        return draft.digests | {segment: digest for segment, digest in cached.items() if segment in only_cached}

    def _start_over(self, path: bytes, setbacks: int) -> None:
        self._cache.forget_file(self._job.id, path)
        self._log.update(path, setbacks=setbacks)
        if target := self._begun.pop(path, None):
            self._job.log.forget_parts(target)

    async def _fetch(self, path: bytes, entry: Entry, carried: Digests) -> bool:
        """Fetches as much of the file as fits. Returns False if the file has changed."""
        was_recent = self._source.is_recent(entry)
        file = _FileFetch(path, without([Segment(0, entry.size)], carried))
        try:
            await self._fetch_what_fits(file, entry)
            if total(file.missing):
                self._is_full = True
                return True
            in_doubt = file.fetched if was_recent and self._job.request.checksums else {}
            await self._source.require_unchanged(path, entry, carried, in_doubt)
        except (EndedEarly, SourceChanged):
            return False
        if file.last_chunk:
            self._cache.note(self._job.id, path, *file.last_chunk)
        return True

    async def _fetch_what_fits(self, file: _FileFetch, entry: Entry) -> None:
        try:
            while size := total(file.missing):
                file.reserved = await self._cache.reserve(size, self._cache_limit)
                if not file.reserved:
                    return
                blocks = blocks_within(file.missing, file.reserved)
                file.missing = without(file.missing, blocks)
                try:
                    await self._note_load()
                    file.reader = file.reader or await self._source.files.open_reader(file.path, size, entry.version)
                    await self._store(file, file.reader, blocks)
                finally:
                    self._cache.release(file.reserved)
        finally:
            if file.reader:
                file.reader.release()

    async def _note_load(self) -> None:
        """Records in the journal that the job has a load. This must happen before any data is written to the cache."""
        if not self._noting_load:
            self._log.record.has_load = True
            self._noting_load = SharedTask(self._log.note(HopEvent.FILLING))
        await self._noting_load.result()

    async def _store(self, file: _FileFetch, reader: Reader, blocks: list[Segment]) -> None:
        chunks: dict[int, Chunk] = {}  # by offset

        async def store(block: Segment, offset: int, data: bytes, digest: bytes) -> None:
            chunks[offset] = await self._cache.store(self._job.id, file.path, offset, data)
            file.reserved -= len(data)
            self._cache.release(len(data))
            self._tally.bytes_carried += len(data)
            self._log.record.load_size += len(data)

        def block_is_stored(block: Segment, digest: bytes) -> None:
            file.fetched[block] = digest
            chunk = chunks.pop(block.start)
            if block == blocks[-1] and not file.missing:
                file.last_chunk = chunk, digest
            else:
                self._cache.note(self._job.id, file.path, chunk, digest)

        await pump(reader, blocks, self._source.checksums.budget, store, block_is_stored)
