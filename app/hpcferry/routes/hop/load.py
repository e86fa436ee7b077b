"""A load, as the source of an ordinary pass at the destination: the survey stands in for the site."""

import bisect
from collections.abc import Collection, Sequence
from typing import NoReturn

from hpcferry.copy.gate.receipts import Receipt
from hpcferry.copy.items import Folder, Item, Postponed
from hpcferry.copy.one_file import TRIES
from hpcferry.endpoints.base import Capacity, Reader, Source
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import site_label
from hpcferry.model.files.segments import BLOCK, Segment, without
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.cache.packs import Chunk, Damaged
from hpcferry.routes.hop.hop_log import MoveState, SurveyedEntry
from hpcferry.routes.hop.trip import Trip

_CLOCKS_DIFFER_SECONDS = 600  # between the hosts of one center


def _surveyed(item: Item) -> SurveyedEntry:
    assert isinstance(item.entry, SurveyedEntry)
    return item.entry


def still_to_deliver(entry: SurveyedEntry) -> bool:
    return entry.kind is Kind.FOLDER or entry.fate not in (MoveState.COPIED, MoveState.LOOK_ALIKE)


class Load(Source):
    """It is also the pass's `Relay`."""

    def __init__(self, trip: Trip) -> None:
        self._trip, self._hop, self._job = trip, trip.hop, trip.record.id
        self._capacity = Capacity(1024)
        self.label = site_label(trip.request.source_site)
        self._looked_up: dict[bytes, list[Chunk]] = {}  # a query for each small file would halve the rate
        self.postponed = 0
        self.proven_apart = False  # by a look at both sides at once
        self.destination_clock_ahead = 0.0

    # As a source

    async def capacity(self) -> Capacity:
        return self._capacity

    async def stat(self, path: bytes) -> SurveyedEntry:
        if not (entry := await self._hop.find(path)):
            raise NotFound(path)
        return entry

    async def list_folder(self, path: bytes) -> list[Entry]:
        self._looked_up |= await self._trip.cache.chunks_of_small_files(self._job, path)
        return [entry for entry in await self._hop.inside(path) if still_to_deliver(entry)]

    async def read_link(self, path: bytes) -> bytes:
        return (await self.stat(path)).link

    async def open_reader(self, path: bytes, size: int) -> Reader:
        chunks = await self._chunks_of(path) if size else []
        self._looked_up.pop(path, None)
        return _ChunkReader(self._trip, path, chunks)

    async def _chunks_of(self, path: bytes) -> list[Chunk]:
        return self._looked_up.get(path) or await self._trip.cache.chunks_of(self._job, path)

    async def digests_in_place(self, path: bytes, segments: Sequence[Segment], size: int) -> None:
        """The site is out of reach."""

    # As a relay

    def earlier_failure(self, item: Item) -> FileError | None:
        return FileError(item.source, error) if (error := _surveyed(item).error) else None

    def failed(self, item: Item, error: FileError) -> None:
        self._hop.update(item.source, error=error.words if error.path == item.source else str(error))

    def check_ready(self, item: Item) -> None:
        entry, existing = _surveyed(item), item.existing
        if existing and entry.unproven:
            reason = "Its folder cannot be written to, so it is not proven that the destination is another disk."
            raise FileError(item.source, f"{reason} It was left alone.", "Copy it instead.")
        if entry.kind is not Kind.FILE or (existing and not item.replace):
            return
        # On a shared disk, a file this new could be the source itself, edited since it was fetched. Another look tells.
        job_began = self._trip.record.created + self.destination_clock_ahead
        recent = existing and existing.mtime > max(entry.mtime, job_began - _CLOCKS_DIFFER_SECONDS)
        if existing and recent and entry.rival != existing.mtime and not (self._trip.moving or self.proven_apart):
            self._hop.update(item.source, rival=existing.mtime)
            self._again(item, "The file of this name at the destination keeps changing, and was left alone.")
        if entry.size and not entry.cached and item.target not in self._trip.log.drafts:
            if entry.wanted < self._hop.record.passes:
                self._again(item, "It had arrived, but keeps being removed or changed at the destination.")
            raise Postponed

    def _again(self, item: Item, reason: str) -> NoReturn:
        if self.set_back(item):
            raise Postponed
        raise FileError(item.source, reason, "Retry when nothing else works on it there.")

    async def at_hand(self, item: Item, missing: list[Segment]) -> list[Segment]:
        if not item.entry.size:
            return missing
        chunks = await self._chunks_of(item.source)
        return without(missing, without(missing, [Segment(chunk.start, chunk.size) for chunk in chunks]))

    def set_back(self, item: Item) -> bool:
        setbacks = _surveyed(item).setbacks + 1
        self._hop.update(item.source, setbacks=setbacks)
        return setbacks < TRIES

    def postpone(self, item: Item) -> None:
        self.postponed += 1
        log = self._trip.log
        for target in [target for target, draft in log.drafts.items() if draft.origin == item.source]:
            if target != item.target:  # a conflict has given it another name since
                log.clear_draft(target)
        self._hop.update(item.source, wanted=self._hop.record.passes + 1)

    def known_to_differ(self, item: Item) -> bool:
        return _surveyed(item).fate is MoveState.DIFFERS

    def has_data_of(self, item: Item) -> bool:
        entry = _surveyed(item)
        return entry.cached == entry.size <= BLOCK

    def hand_over(self, receipt: Receipt, *, look_alike: bool) -> None:
        fate = MoveState.LOOK_ALIKE if look_alike else MoveState.COPIED
        self._hop.hand_over(receipt.source, fate, receipt.digests, receipt.target, receipt.copy_mtime)

    def hand_over_folder(self, folder: Folder) -> None:
        if folder.item and _surveyed(folder.item).fate is not MoveState.KEEPS:
            self._hop.update(folder.source, fate=MoveState.COPIED)

    def shows_source(self, names: Collection[bytes]) -> bool:
        tag = self._trip.record.tag
        return markers.inside(tag) in names or markers.beside(tag) in names


class _ChunkReader:
    def __init__(self, trip: Trip, path: bytes, chunks: list[Chunk]) -> None:
        self._trip, self._path, self._chunks = trip, path, chunks

    async def read(self, offset: int, size: int) -> bytes:
        parts, end = [], offset + size
        while offset < end:
            chunk = self._chunks[bisect.bisect_right(self._chunks, offset, key=lambda one: one.start) - 1]
            try:
                if not chunk.start <= offset < chunk.start + chunk.size:
                    raise Damaged
                data = await self._trip.cache.fetch(self._trip.record.id, self._path, chunk)
            except Damaged:
                self._trip.tally.warn("Part of the cache was damaged or missing. It is fetched again.")
                raise Postponed from None
            parts.append(data[offset - chunk.start : end - chunk.start])
            offset += len(parts[-1])
        return b"".join(parts)

    def release(self) -> None:
        """It holds nothing open."""
