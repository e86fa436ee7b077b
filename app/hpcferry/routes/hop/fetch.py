"""Filling the cache from the source."""

import asyncio
import contextlib
import hashlib
from dataclasses import dataclass, field

from hpcferry.copy.one_file import TRIES
from hpcferry.copy.pump import EndedEarly, pump
from hpcferry.copy.scope import SyncSelection
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Reader
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError, NotFound, SourceChanged
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK, Digests, Segment, blocks_within, total, without
from hpcferry.model.jobs.hop import HopEvent
from hpcferry.model.jobs.job_files import Step
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.cache.packs import Chunk, Damaged
from hpcferry.routes.hop.changed_parts import ChangedParts
from hpcferry.routes.hop.fetch_batches import Batch, BatchFetch
from hpcferry.routes.hop.hop_log import HopLog, SurveyedEntry
from hpcferry.system.tasks import SharedTask, all_of, both, for_each, hashed

_LARGE_FILES_AT_ONCE = 16
_NAMED_TO_CONSIDER = 64


@dataclass
class _FileFetch:
    """How far the fetching of one file has come."""

    path: bytes
    missing: list[Segment]
    needs_digests: bool  # usually not, because the delivery hashes the data
    reader: Reader | None = None
    reserved: int = 0  # room in the cache that is reserved for this file, and not used yet
    fetched: Digests = field(default_factory=dict)
    # The file's last chunk is noted only after the checks. So a file that was not checked is never complete.
    last_chunk: tuple[Chunk, bytes] | None = None


class Fetch:
    def __init__(
        self,
        source: LiveSource,
        job: StoredJob,
        log: HopLog,
        cache: Cache,
        cache_limit: int,
        tally: Tally,
        selection: SyncSelection | None,
    ) -> None:
        self._source = source
        self._job = job
        self._log = log
        self._cache = cache
        self._cache_limit = cache_limit
        self._tally = tally
        # The target path of each partly uploaded file, by its source path.
        self._begun = {draft.origin: target for target, draft in job.log.drafts.items() if draft.digests}
        self._old_copies = selection.copies if selection else {}
        self._changed_parts = ChangedParts(job)
        self._batches = BatchFetch(source, job.id, cache, cache_limit, self._begun)
        self._link_check = LinkCheck(source.files, for_reading=True)
        self._large_slots = asyncio.Semaphore(_LARGE_FILES_AT_ONCE)
        self._noting_load: SharedTask[None] | None = None
        self._is_full = False
        self._bytes_fetched: dict[bytes, int] = {}  # of the files under way, by their paths

    async def run(self) -> bool:
        """Fetches the wanted files until the cache is full. Returns whether all of them are now in the cache."""
        source = self._source
        named = await all_of(map(self._log.find, self._job.request.sources[:_NAMED_TO_CONSIDER]))
        preparing = SharedTask(source.prepare_for(filter(None, named)))
        capacity, source.clock = await both(source.files.capacity(), source.files.clock())

        async def fetch_file(file: SurveyedEntry) -> None:
            async with self._large_slots if file.size > BLOCK else capacity.slots:
                if not self._is_full:
                    await self._fetch_in_view(file)

        async def fetch(work: Batch | SurveyedEntry) -> None:
            if not isinstance(work, Batch):
                await fetch_file(work)
            elif await self._fetch_batch(work):
                self._count(sum(file.size for file in work.files))
            else:
                await all_of(map(fetch_file, work.files))
                work.is_dealt_with.set()

        wanted = self._batches.grouped(self._log.wanted(self._job.request.on_conflict))
        await for_each(wanted, fetch, capacity.files, until=lambda: self._is_full)
        await both(self._cache.flush_load(self._job.id), preparing.result())
        return not self._is_full

    async def _fetch_batch(self, batch: Batch) -> bool:
        activity = self._tally.activity
        work = activity.work(id(batch), Step.FETCHING, lambda: ((file.folder, file, 0) for file in batch.files))
        with work, activity.reading:
            return await self._batches.fetch(batch, self._note_load)

    async def _fetch_in_view(self, file: SurveyedEntry) -> None:
        """Fetches a file, and shows it as under way meanwhile."""
        path, fetched = file.path, self._bytes_fetched
        fetched[path] = file.cached
        with self._tally.activity.work(path, Step.PREPARING, lambda: [(file.folder, file, fetched[path])]):
            await self._fetch_or_fail(file)
        del fetched[path]

    async def _fetch_or_fail(self, file: SurveyedEntry) -> None:
        try:
            await self._link_check.require(file.folder)
            await self._try_repeatedly(file)
        except FileError as error:
            if isinstance(error, NotFound):
                await self._source.require_present()
                self._start_over(file, file.setbacks)
            self._cache.forget_file(self._job.id, file.path)
            self._log.update(file.path, error=error.reason_and_advice)

    async def _try_repeatedly(self, file: SurveyedEntry) -> None:
        known: Entry = file
        carried = await self._already_carried(file)
        if carried and total(carried) == file.size:
            return
        for setbacks in range(file.setbacks, TRIES + 1):
            now = await self._source.files.stat(file.path)
            if now.kind is not Kind.FILE:
                raise FileError(file.path, "It is no longer a regular file.", "Retry to copy it as it is now.")
            if not carried and not (now.unchanged_since(known) and now.version == known.version):
                known = now
                self._log.refresh(file.path, now)
            if now.unchanged_since(known) and await self._fetch_changed_parts(file.path, now, carried):
                return
            self._start_over(file, setbacks + 1)
            carried = {}
            if setbacks + 1 >= TRIES:
                break
            await asyncio.sleep(setbacks)
        raise SourceChanged(file.path)

    async def _already_carried(self, file: SurveyedEntry) -> Digests:
        """Returns the parts that are in the cache, or at the destination in an unfinished upload or in an old file."""
        at_destination = await self._changed_parts.left_out_of(file.path, file)
        target = self._begun.get(file.path, b"")
        if (draft := self._job.log.drafts.get(target)) and file.unchanged_since(draft.source):
            await self._hash_sent_parts(file, target)
            at_destination = dict(draft.digests)
        chunks = await self._cache.chunks_of(self._job.id, file.path) if file.cached else []
        cached = {Segment(chunk.start, chunk.size): chunk for chunk in chunks}
        only_cached = [segment for segment in without(cached, at_destination) if segment in cached]
        if total(at_destination) + total(only_cached) == file.size:
            return at_destination | dict.fromkeys(only_cached, b"")  # the file was checked when it was fetched
        for segment in only_cached:
            with contextlib.suppress(Damaged):
                at_destination[segment] = await self._digest_of(file.path, cached[segment])
        return at_destination

    async def _digest_of(self, path: bytes, chunk: Chunk) -> bytes:
        return chunk.sha256 or await hashed(hashlib.sha256(), await self._cache.fetch(self._job.id, path, chunk))

    async def _hash_sent_parts(self, file: SurveyedEntry, target: bytes) -> None:
        """Hashes the parts that were streamed without hashing, because the delivery cannot ask the source."""
        draft = self._job.log.drafts[target]
        if unhashed := [part for part, digest in draft.digests.items() if not digest]:
            at_site = await self._source.shell_sees_home()
            found = await self._source.checksums.of_segments(file.path, unhashed, file.size, at_site=at_site)
            for part, digest in found.items():
                self._job.log.note_part(target, part, digest, draft.part_tokens[part])

    async def _fetch_changed_parts(self, path: bytes, entry: Entry, carried: Digests) -> bool:
        """Like `_fetch`, but leaves out the parts that the file's old copy has."""
        if carried:
            return await self._fetch(path, entry, carried)
        left_out = await self._changed_parts.find_parts_to_leave_out(
            path, entry, self._source, self._old_copies.get(path), self._cache_limit
        )
        is_unchanged = await self._fetch(path, entry, left_out)
        if left_out and is_unchanged:
            self._changed_parts.note_left_out(path, left_out)
        return is_unchanged

    def _start_over(self, file: SurveyedEntry, setbacks: int) -> None:
        path = file.path
        self._changed_parts.stop_leaving_out(path, file)
        self._cache.forget_file(self._job.id, path)
        self._log.update(path, setbacks=setbacks)
        if target := self._begun.pop(path, None):
            self._job.log.forget_parts(target)

    async def _fetch(self, path: bytes, entry: Entry, carried: Digests) -> bool:
        """Fetches as much of the file as fits. Returns False if the file has changed."""
        is_in_doubt = self._source.is_recent(entry) and self._job.request.checksums
        self._bytes_fetched[path] = total(carried)
        file = _FileFetch(path, without([Segment(0, entry.size)], carried), needs_digests=is_in_doubt)
        try:
            await self._fetch_what_fits(file, entry)
            if total(file.missing):
                self._is_full = True
                return True
            self._tally.activity.set_step(path, Step.VERIFYING if is_in_doubt else Step.FINISHING)
            await self._source.require_unchanged(path, entry, carried, file.fetched if is_in_doubt else {})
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
                    file.reader = file.reader or await self._source.open_reader(file.path, entry, size)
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
            self._count(len(data))
            self._bytes_fetched[file.path] += len(data)

        def block_is_stored(block: Segment, digest: bytes) -> None:
            file.fetched[block] = digest
            chunk = chunks.pop(block.start)
            if block == blocks[-1] and not file.missing:
                file.last_chunk = chunk, digest
            else:
                self._cache.note(self._job.id, file.path, chunk, digest)

        budget, activity = self._source.checksums.budget, self._tally.activity
        activity.set_step(file.path, Step.FETCHING)
        await pump(
            reader, blocks, budget, store, block_is_stored, needs_digest=lambda: file.needs_digests, activity=activity
        )

    def _count(self, size: int) -> None:
        self._tally.bytes_carried += size
        self._log.record.load_size += size
