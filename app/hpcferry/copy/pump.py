"""Reads many blocks of a file at once, hashes them in order, and hands them on."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator, Sequence

from hpcferry.copy.budget import Budget
from hpcferry.endpoints.base import Reader
from hpcferry.model.files.segments import BLOCK, Segment, total
from hpcferry.system.tasks import all_of

_BLOCKS_AT_ONCE = 32

Deliver = Callable[[int, bytes], Awaitable[None]]


class EndedEarly(Exception):
    """The file is shorter than it was said to be."""


class _Hashing:
    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.hasher = hashlib.sha256()
        self.undelivered = segment.size


async def pump(
    reader: Reader,
    segments: Sequence[Segment],
    budget: Budget,
    deliver: Deliver | None,
    finished: Callable[[Segment, bytes], None],
    *,
    far: bool = False,
) -> None:
    """`finished` gets each segment's digest once all its blocks are delivered."""
    blocks = _blocks(segments)
    # One claim at a time: earlier blocks get their memory first, and other files get a share.
    claiming = asyncio.Lock()

    async def carry(hashing: _Hashing, offset: int, size: int, turn: asyncio.Event, passed: asyncio.Event) -> None:
        data = await reader.read(offset, size) if size else b""
        if len(data) != size:
            raise EndedEarly
        await turn.wait()
        hashing.hasher.update(data)
        passed.set()
        if deliver and data:
            await deliver(offset, data)
        hashing.undelivered -= size
        if not hashing.undelivered:
            finished(hashing.segment, hashing.hasher.digest())

    async def lane() -> None:
        for hashing, offset, size, turn, passed in blocks:
            async with claiming:
                await budget.take(size)
            try:
                await carry(hashing, offset, size, turn, passed)
            finally:
                budget.give(size)

    lanes = min(_BLOCKS_AT_ONCE * (1 + far), total(segments) // BLOCK + 1)
    await all_of(lane() for _ in range(lanes))


def _blocks(segments: Sequence[Segment]) -> Iterator[tuple[_Hashing, int, int, asyncio.Event, asyncio.Event]]:
    for segment in segments:
        hashing, turn = _Hashing(segment), asyncio.Event()
        turn.set()
        for offset in range(segment.start, max(segment.end, segment.start + 1), BLOCK):
            passed = asyncio.Event()
            yield hashing, offset, min(BLOCK, segment.end - offset), turn, passed
            turn = passed
