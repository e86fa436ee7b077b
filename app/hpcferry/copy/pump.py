"""Reading many blocks of a file at once, hashing them in order, and handing them on."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple

from hpcferry.copy.activity import Activity, Gauge
from hpcferry.copy.budget import Budget
from hpcferry.endpoints.base import Reader
from hpcferry.model.files.segments import BLOCK, Segment, total
from hpcferry.system.tasks import all_of, hashed

_BLOCKS_AT_ONCE = 32


class EndedEarly(Exception):
    """The file is shorter than it was said to be."""


class _SegmentHash:
    def __init__(self, segment: Segment, *, is_wanted: bool) -> None:
        self.segment = segment
        self.hasher = hashlib.sha256() if is_wanted else None
        self.bytes_to_deliver = segment.size


class _Block(NamedTuple):
    hash: _SegmentHash
    offset: int
    size: int
    previous_is_hashed: asyncio.Event
    is_hashed: asyncio.Event


async def pump(
    reader: Reader,
    segments: Sequence[Segment],
    budget: Budget,
    deliver: Callable[[Segment, int, bytes, bytes], Awaitable[None]] | None,
    finished: Callable[[Segment, bytes], None],
    *,
    block_size: int = BLOCK,
    far: bool = False,
    needs_digest: Callable[[], bool] = lambda: True,
    activity: Activity | None = None,
) -> None:
    """Reads and hashes the segments of a file, many blocks at once.

    `deliver` is called with each block's segment, offset and data, and with its digest if the block is the whole
    segment. `finished` is called with a segment's digest once all its blocks are delivered. With `far`, twice as many
    blocks are processed at once. `needs_digest` is asked when a segment begins. If it says no, the digest is empty.
    `activity` is told how many blocks are waiting to be read and to be delivered.
    """
    blocks = _blocks(segments, block_size, needs_digest)
    # Only one block at a time asks the budget. So earlier blocks get their memory first, and other files get a share.
    asking_budget = asyncio.Lock()
    reading, writing = (activity.reading, activity.writing) if activity else (Gauge(), Gauge())

    async def carry(block: _Block) -> None:
        with reading:
            data = await _read(reader, block.offset, block.size)
        if len(data) != block.size:
            raise EndedEarly
        hasher, digest = block.hash.hasher, b""
        if hasher:
            with reading:  # the block before it has not been read yet
                await block.previous_is_hashed.wait()
            digest = await hashed(hasher, data)
            block.is_hashed.set()
        if deliver and data:
            segment = block.hash.segment
            with writing:
                await deliver(segment, block.offset, data, digest if block.size == segment.size else b"")
        block.hash.bytes_to_deliver -= block.size
        if not block.hash.bytes_to_deliver:
            finished(block.hash.segment, hasher.digest() if hasher else b"")

    async def work() -> None:
        for block in blocks:
            async with asking_budget:
                await budget.take(block.size)
            try:
                await carry(block)
            finally:
                budget.give(block.size)

    most_workers = 2 * _BLOCKS_AT_ONCE if far else _BLOCKS_AT_ONCE
    await all_of(work() for _ in range(min(most_workers, total(segments) // block_size + 1)))


async def _read(reader: Reader, offset: int, size: int) -> bytes:
    """Reads a large block in pieces, so that a site can use all its channels for it."""
    if size <= BLOCK:
        return await reader.read(offset, size) if size else b""
    end = offset + size
    return b"".join(await all_of(reader.read(at, min(BLOCK, end - at)) for at in range(offset, end, BLOCK)))


def _blocks(segments: Sequence[Segment], block_size: int, needs_digest: Callable[[], bool]) -> Iterator[_Block]:
    """Yields the blocks of the segments in order. An empty segment has one empty block."""
    for segment in segments:
        segment_hash, previous_is_hashed = _SegmentHash(segment, is_wanted=needs_digest()), asyncio.Event()
        previous_is_hashed.set()
        for offset in range(segment.start, max(segment.end, segment.start + 1), block_size):
            is_hashed = asyncio.Event()
            yield _Block(segment_hash, offset, min(block_size, segment.end - offset), previous_is_hashed, is_hashed)
            previous_is_hashed = is_hashed
