"""Fetches many small files into the cache with one request. A file that a batch does not bring is fetched by itself."""

import asyncio
import bisect
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from dataclasses import dataclass, field

from hpcferry.copy import batches
from hpcferry.copy.source.live import LiveSource
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import FileError
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.hop_log import SurveyedEntry
from hpcferry.system.tasks import all_of, both

_BATCHES_AT_ONCE = 6


@dataclass(frozen=True)
class Batch:
    """Files for which room in the cache is reserved."""

    files: list[SurveyedEntry]
    reserved: int
    is_dealt_with: asyncio.Event = field(default_factory=asyncio.Event)


class BatchFetch:
    """`begun` has the paths of the files that are partly at the destination."""

    def __init__(self, source: LiveSource, job: int, cache: Cache, cache_limit: int, begun: Container[bytes]) -> None:
        self._source = source
        self._job = job
        self._cache = cache
        self._cache_limit = cache_limit
        self._begun = begun
        self._link_check = LinkCheck(source.files, for_reading=True)
        self._slots = asyncio.Semaphore(_BATCHES_AT_ONCE)
        self._failures_in_a_row = 0

    def _takes(self, file: SurveyedEntry) -> bool:
        is_untouched = not (file.cached or file.setbacks or file.path in self._begun)
        works = (
            self._source.files.batch_reading is not None and self._failures_in_a_row < batches.MOST_FAILURES_IN_A_ROW
        )
        return works and is_untouched and 0 < file.size <= batches.LARGEST_FILE and not self._source.is_recent(file)

    async def grouped(self, wanted: AsyncIterator[SurveyedEntry]) -> AsyncIterator[Batch | SurveyedEntry]:
        """Yields the files, and the small ones in batches. Each batch must be given to `fetch`."""
        async for files, is_worth_a_batch in self._gathered(wanted):
            if is_worth_a_batch and await self._source.can_batch():
                while files:
                    yield (batch := await self._reserve_for(files))
                    files = files[len(batch.files) :]
                    if not batch.reserved:  # the cache is probably full, and more files would be begun in vain
                        await batch.is_dealt_with.wait()
            else:
                for file in files:
                    yield file

    async def _gathered(self, wanted: AsyncIterator[SurveyedEntry]) -> AsyncIterator[tuple[list[SurveyedEntry], bool]]:
        small: list[SurveyedEntry] = []
        size = 0
        async for file in wanted:
            if not self._takes(file):
                yield [file], False
                continue
            small.append(file)
            size += file.size + batches.OVERHEAD_PER_FILE
            if size >= batches.MOST_BYTES or (size >= self._cache_limit and len(small) >= batches.FEWEST_FILES):
                yield small, True
                small, size = [], 0
        yield small, len(small) >= batches.FEWEST_FILES

    async def _reserve_for(self, files: list[SurveyedEntry]) -> Batch:
        """Returns the first files that fit into the cache. If none fits, returns the first without a reservation."""
        await self._slots.acquire()
        sizes = list(itertools.accumulate(file.size for file in files))
        reserved = await self._cache.reserve(sizes[-1], self._cache_limit)
        if count := bisect.bisect_right(sizes, reserved):
            return Batch(files[:count], reserved)
        self._cache.release(reserved)
        return Batch(files[:1], 0)

    async def fetch(self, batch: Batch, before_storing: Callable[[], Awaitable[None]]) -> bool:
        """Returns whether the files are now in the cache. Their archive has shown that they have not changed."""
        budget = self._source.checksums.budget
        try:
            if not batch.reserved:
                return False
            await budget.take(batch.reserved)
            try:
                return await self._read_and_store(batch.files, before_storing)
            finally:
                budget.give(batch.reserved)
        finally:
            self._cache.release(batch.reserved)
            self._slots.release()

    async def _read_and_store(self, files: list[SurveyedEntry], before_storing: Callable[[], Awaitable[None]]) -> bool:
        reader = self._source.files.batch_reading
        assert reader
        listed = [(file.path, file) for file in files]
        try:
            checks = all_of(map(self._link_check.require, {file.folder for file in files}))
            contents, _ = await both(reader.read_batch(listed), checks)
        except FileError:
            contents = None
        self._failures_in_a_row = 0 if contents else self._failures_in_a_row + 1
        if not contents:
            return False
        await before_storing()
        pairs = zip(listed, contents, strict=True)
        await self._cache.store_small_files(self._job, [(path, bytes(data)) for (path, _), data in pairs])
        return True
