"""Reading many blocks of a file at once, hashing them in order, and handing them on."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple

from hpcferry.copy.budget import Budget
from hpcferry.endpoints.base import Reader
from hpcferry.model.files.segments import BLOCK, Segment, total
from hpcferry.system.tasks import all_of

_BLOCKS_AT_ONCE = 32


class EndedEarly(Exception):
    """The file is shorter than it was said to be."""


class _SegmentHash:
    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.hasher = hashlib.sha256()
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
    deliver: Callable[[int, bytes], Awaitable[None]] | None,
    finished: Callable[[Segment, bytes], None],
    *,
    block_size: int = BLOCK,
    far: bool = False,
) -> None:
    """Reads and hashes the segments of a file, many blocks at once.

    `deliver` is called with each block's offset and data. `finished` is called with a segment's digest once all its
    blocks are delivered. With `far`, twice as many blocks are processed at once.
    """
    blocks = _blocks(segments, block_size)
    # Only one block at a time asks the budget. So earlier blocks get their memory first, and other files get a share.
    asking_budget = asyncio.Lock()

    async def carry(block: _Block) -> None:
        data = await reader.read(block.offset, block.size) if block.size else b""
        if len(data) != block.size:
            raise EndedEarly
        await block.previous_is_hashed.wait()
        block.hash.hasher.update(data)
        block.is_hashed.set()
        if deliver and data:
            await deliver(block.offset, data)
        block.hash.bytes_to_deliver -= block.size
        if not block.hash.bytes_to_deliver:
            finished(block.hash.segment, block.hash.hasher.digest())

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


def _blocks(segments: Sequence[Segment], block_size: int) -> Iterator[_Block]:
    """Yields the blocks of the segments in order. An empty segment has one empty block."""
    for segment in segments:
        segment_hash, previous_is_hashed = _SegmentHash(segment), asyncio.Event()
        previous_is_hashed.set()
        for offset in range(segment.start, max(segment.end, segment.start + 1), block_size):
            is_hashed = asyncio.Event()
            yield _Block(segment_hash, offset, min(block_size, segment.end - offset), previous_is_hashed, is_hashed)
            previous_is_hashed = is_hashed
