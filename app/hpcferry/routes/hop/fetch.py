"""Filling the cache from the source."""

import asyncio

from hpcferry.copy.checksums import Checksums
from hpcferry.copy.one_file import TRIES
from hpcferry.copy.pump import EndedEarly, pump
from hpcferry.endpoints.base import Endpoint, Reader
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import FileError, NotFound, SourceChanged
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Clock
from hpcferry.model.files.segments import BLOCK, Digests, Segment, blocks_within, total, without
from hpcferry.model.jobs.hop import HopEvent
from hpcferry.routes.hop.cache.packs import Chunk
from hpcferry.routes.hop.hop_log import SurveyedEntry
from hpcferry.routes.hop.trip import Trip
from hpcferry.system.tasks import SharedTask, both, for_each

_LARGE_AT_ONCE = 16


class Fill:
    def __init__(self, trip: Trip, source: Endpoint) -> None:
        self._trip, self._source, self._job = trip, source, trip.record.id
        self._sums = Checksums(source, trip.services.budget)
        self._drafts = {draft.origin: (target, draft) for target, draft in trip.log.drafts.items()}
        self._folders = LinkCheck(source)
        self._large = asyncio.Semaphore(_LARGE_AT_ONCE)
        self._begun: SharedTask[None] | None = None
        self._full = False
        self._clock = Clock()

    async def run(self) -> bool:
        """Whether all that is wanted is now in the cache."""
        capacity, self._clock = await both(self._source.capacity(), self._source.clock())
        known_folders = self._trip.folders_at(self._source)

        async def one(file: SurveyedEntry) -> None:
            async with self._large if file.size > BLOCK else capacity.slots:
                try:
                    if not self._full:
                        await self._folders.require(file.folder)
                        await self._with_retries(file)
                except FileError as error:
                    if isinstance(error, NotFound):
                        await known_folders.require_named()
                        self._start_over(file.path, file.setbacks)
                    self._trip.cache.forget_file(self._job, file.path)
                    self._trip.hop.update(file.path, error=error.words)

        wanted = self._trip.hop.wanted(self._trip.request.on_conflict)
        await for_each(wanted, one, capacity.files, until=lambda: self._full)
        await self._trip.cache.secure(self._job)
        return not self._full

    async def _with_retries(self, file: SurveyedEntry) -> None:
        known: Entry = file
        held = await self._already_carried(file)
        for tried in range(file.setbacks, TRIES + 1):
            if total(held) == known.size and held:
                return
            now = await self._source.stat(file.path)
            if now.kind is not Kind.FILE:
                raise FileError(file.path, "It is no longer a plain file.", "Retry to copy it as it is now.")
            if now.unchanged_since(known) or not held:
                if not now.unchanged_since(known):
                    self._trip.hop.refresh(file.path, known := now)
                if await self._fetch(file.path, now, held):
                    return
            self._start_over(file.path, tried + 1)
            held = {}
            if tried + 1 >= TRIES:
                break
            await asyncio.sleep(tried)
        raise SourceChanged(file.path)

    async def _already_carried(self, file: SurveyedEntry) -> Digests:
        """The parts that are in the cache, or in a draft at the destination."""
        chunks = await self._trip.cache.chunks_of(self._job, file.path) if file.cached else []
        held = {Segment(chunk.start, chunk.size): chunk.sha256 for chunk in chunks}
        if (found := self._drafts.get(file.path)) and file.unchanged_since(found[1].source):
            cached = set(without(held, found[1].digests))
            held = found[1].digests | {segment: held[segment] for segment in held if segment in cached}
        return held

    def _start_over(self, path: bytes, setbacks: int) -> None:
        self._trip.cache.forget_file(self._job, path)
        self._trip.hop.update(path, setbacks=setbacks)
        if found := self._drafts.pop(path, None):
            self._trip.log.clear_draft(found[0])

    async def _fetch(self, path: bytes, entry: Entry, earlier: Digests) -> bool:
        """As much as fits. False if the file changed.

        The last chunk is noted only after the checks, so a file that was not checked is never complete in the cache.
        """
        trip, young = self._trip, self._clock.is_recent(entry.mtime)
        missing, fetched = without([Segment(0, entry.size)], earlier), Digests()
        last: list[tuple[Chunk, bytes]] = []
        reader: Reader | None = None
        try:
            while total(missing) and (room := await trip.cache.reserve(total(missing), trip.limit)):
                blocks = blocks_within(missing, room)
                missing, unused = without(missing, blocks), [room]
                try:
                    await self._note_filling()
                    reader = reader or await self._source.open_reader(path, total(blocks) + total(missing))
                    await self._carry(path, reader, blocks, unused, fetched, None if missing else last)
                finally:
                    trip.cache.release(unused[0])
        except EndedEarly:
            return False
        finally:
            if reader:
                reader.release()
        if total(missing):
            self._full = True
            return True
        if not await self._unchanged(path, entry, earlier, fetched if young and trip.request.checksums else {}):
            return False
        for chunk, digest in last:
            trip.cache.note(self._job, path, chunk, digest)
        return True

    async def _note_filling(self) -> None:
        if not self._begun:
            self._trip.hop.record.has_load = True
            self._begun = SharedTask(self._trip.hop.note(HopEvent.FILLING))
        await self._begun.result()

    async def _carry(
        self,
        path: bytes,
        reader: Reader,
        blocks: list[Segment],
        unused: list[int],
        fetched: Digests,
        last: list[tuple[Chunk, bytes]] | None,
    ) -> None:
        trip = self._trip
        stored: dict[int, Chunk] = {}

        async def store(offset: int, data: bytes) -> None:
            stored[offset] = await trip.cache.store(self._job, path, offset, data)
            unused[0] -= len(data)
            trip.cache.release(len(data))
            trip.tally.bytes_carried += len(data)
            trip.hop.record.load_size += len(data)

        def finished(block: Segment, digest: bytes) -> None:
            fetched[block], chunk = digest, stored.pop(block.start)
            if last is not None and block == blocks[-1]:
                last.append((chunk, digest))
            else:
                trip.cache.note(self._job, path, chunk, digest)

        await pump(reader, blocks, trip.services.budget, store, finished)

    async def _unchanged(self, path: bytes, entry: Entry, earlier: Digests, young: Digests) -> bool:
        if not (await self._source.stat(path)).unchanged_since(entry):
            return False
        if young and await self._sums.differing(path, young, entry.size, in_place=True):
            return False
        # A change can keep size and time. That is checked only where it costs no traffic.
        return not earlier or await self._sums.in_place(path, list(earlier), entry.size) in (None, earlier)
