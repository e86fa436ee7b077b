"""Sends many new small files in one request, called a batch.

A file that a batch fails to deliver is then sent separately.
"""

import asyncio
import contextlib
import time

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.items import Arrival, Item
from hpcferry.copy.source.base import PassSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.abilities import BatchWriting
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.job_files import Step
from hpcferry.model.jobs.request import Request, how_checked
from hpcferry.system.tasks import all_of, both

FEWEST_FILES = 32
LARGEST_FILE = 128 << 10
MOST_BYTES = 2 << 20  # far below the limit on the output of a shell command
OVERHEAD_PER_FILE = 1536
_PLENTY_OF_FILES = 300
_GATHER_SECONDS = 0.1
_READS_AT_ONCE = 3  # this many reads fill the shell's channel, and more would delay browsing
MOST_FAILURES_IN_A_ROW = 5


class BatchSender:
    def __init__(
        self, writer: BatchWriting, source: PassSource, destination: Destination, tally: Tally, *, checksums: bool
    ) -> None:
        self._writer = writer
        self._source = source
        self._destination = destination
        self._tally = tally
        self._checksums = checksums
        self._gathering = asyncio.Lock()
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)
        self._failures_in_a_row = 0
        self._works = True

    @staticmethod
    def if_possible(
        request: Request, source: PassSource, destination: Destination, tally: Tally
    ) -> "BatchSender | None":
        """Returns a sender if the job can use batches. The destination must have been tried out.

        Batches are only for a plain copy between two sites. Within one site, the server copies faster by itself.
        """
        writer, rules = destination.endpoint.batch_writing, destination.rules
        if not (source.files.batch_reading and writer) or request.is_move or source.is_at(destination.endpoint):
            return None
        if not rules.manners.writes_anywhere or rules.manners.time_step != 1 or rules.in_place:
            return None
        return BatchSender(writer, source, destination, tally, checksums=request.checksums)

    def takes(self, item: Item) -> bool:
        entry = item.entry
        return (
            self._works
            and entry.kind is Kind.FILE
            and entry.size <= LARGEST_FILE
            and not item.existing
            and not item.folder.problem
            and not self._source.is_recent(entry)
            and self._source.can_hash(entry)  # a cache may have only a part of the file
            and self._writer.fits_into_batch(item.folder.target, entry)
        )

    async def gather(self, queue: asyncio.Queue[Item]) -> list[Item]:
        """Takes the items for one batch from the queue. While the source is being listed, waits briefly for more."""
        async with self._gathering:
            items = [await queue.get()]
            size = items[0].entry.size
            deadline = time.monotonic() + _GATHER_SECONDS
            while queue.qsize() < _PLENTY_OF_FILES and self._tally.scanning and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            while size < MOST_BYTES and not queue.empty():
                items.append(queue.get_nowait())
                size += items[-1].entry.size + OVERHEAD_PER_FILE
            return items

    async def send(self, items: list[Item]) -> list[Arrival | None]:
        """Sends the items as a batch. Returns each item's arrival, or None for an item that must be sent separately."""
        if len(items) < FEWEST_FILES or not await self._still_works():
            return [None] * len(items)
        async with contextlib.AsyncExitStack() as turns:
            chosen = [item for item in items if not item.link_group or await _is_first_name(item, turns)]
            files = [(item.folder.source, item.entry, 0) for item in chosen]
            with self._tally.activity.work(id(files), Step.SENDING, lambda: files):
                arrived = await self._send(chosen) if chosen else set()
            for item in arrived:
                if item.link_group:
                    item.link_group.copy = item.target
        checked = how_checked(checksums=self._checksums)
        return [
            Arrival(item.entry, item.target, item.entry.mtime, checked) if item in arrived else None for item in items
        ]

    async def _still_works(self) -> bool:
        if self._works:
            self._works = all(await both(self._source.can_batch(), self._writer.can_batch())) and self._works
        return self._works

    async def _send(self, items: list[Item]) -> set[Item]:
        """Returns the items that have arrived."""
        destination = self._destination
        size = sum(item.entry.size for item in items)
        arrived: set[Item] = set()
        await destination.budget.take(size)
        try:
            contents, may_write = await both(self._read(items), self._folders_are_in_place(items))
            if contents and may_write:
                targets = [(item.target, item.entry) for item in items]
                with self._tally.activity.writing:
                    results = await self._writer.write_batch(
                        targets,
                        contents,
                        destination.tag,
                        lambda: self._folders_are_in_place(items),
                        checksums=self._checksums,
                    )
                arrived = {item for item, has_arrived in zip(items, results, strict=True) if has_arrived}
        finally:
            destination.budget.give(size)
        self._failures_in_a_row = 0 if arrived else self._failures_in_a_row + 1
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            self._works = False
        self._tally.count_traffic(sum(item.entry.size for item in arrived))
        return arrived

    async def _read(self, items: list[Item]) -> list[memoryview] | None:
        reader = self._source.files.batch_reading
        assert reader
        with self._tally.activity.reading:
            async with self._reading:
                return await reader.read_batch([(item.source, item.entry) for item in items])

    async def _folders_are_in_place(self, items: list[Item]) -> bool:
        """Returns False if one of the items' folders at the destination has become a link, or no longer exists."""
        try:
            await all_of(map(self._destination.require_folder, {item.folder for item in items}))
        except FileError:
            return False
        return True


async def _is_first_name(item: Item, turns: contextlib.AsyncExitStack) -> bool:
    """Returns True if no other name of a hard-linked file has been sent or is being sent.

    In that case, the other names wait until `turns` is closed.
    """
    group = item.link_group
    assert group
    if group.copy or group.turn.locked():
        return False
    await turns.enter_async_context(group.turn)
    return not group.copy
