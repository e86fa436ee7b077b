"""The quick way for new small files, where both sites have a shell. What it does not deliver goes the usual way."""

import asyncio
import time

from hpcferry.copy.items import Item, Run
from hpcferry.endpoints.sftp import tar
from hpcferry.endpoints.sftp.bundle import Bundle, File, read_bundle
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Kind
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import all_of, both

AT_ONCE = 12
_READS_AT_ONCE = 3  # these fill the shell's channel, and more would make browsing wait
FEWEST_FILES = 32
_LARGEST_FILE = 128 << 10
_MOST_BYTES = 2 << 20  # with tar's headers, well within what a shell may print
_OVERHEAD = 1536  # for each file
_PLENTY = 300
_GATHER_SECONDS = 0.1
_MOST_MISSES = 5  # in a row


def sides_for_bundles(run: Run) -> tuple[SftpEndpoint, SftpEndpoint] | None:
    """None if the job is no plain copy between two sites."""
    source, destination = run.source, run.destination
    if run.moving or run.carrier or run.request.dry_run or run.request.in_place:
        return None
    if isinstance(source, SftpEndpoint) and isinstance(destination, SftpEndpoint):
        return (source, destination) if source.session is not destination.session else None
    return None


class Bundles:
    def __init__(self, run: Run) -> None:
        self._run, self._gathering, self._misses = run, asyncio.Lock(), 0
        self._sides = sides_for_bundles(run) if run.manners.writes_anywhere and run.manners.time_step == 1 else None
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)

    def takes(self, item: Item) -> bool:
        entry = item.entry
        return (
            self._sides is not None
            and entry.kind is Kind.FILE
            and entry.size <= _LARGEST_FILE
            and not item.existing
            and bool(entry.mode & 0o400)
            and 0 <= entry.mtime <= tar.LATEST
            and not self._run.source_clock.is_recent(entry.mtime)
            and not item.folder.problem
            and b"\n" not in item.folder.target  # it could pass for a second line of output
        )

    async def gather(self, queue: asyncio.Queue[Item]) -> list[Item]:
        async with self._gathering:
            items = [await queue.get()]
            size = items[0].entry.size
            deadline = time.monotonic() + _GATHER_SECONDS
            while queue.qsize() < _PLENTY and self._run.tally.scanning and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            while size < _MOST_BYTES and not queue.empty():
                items.append(queue.get_nowait())
                size += items[-1].entry.size + _OVERHEAD
            return items

    async def _folders_are_sound(self, items: list[Item]) -> bool:
        """False if one has become a link, or has gone."""
        try:
            await all_of(map(self._run.require_folder, {item.folder for item in items}))
        except FileError:
            return False
        return True

    async def _read(self, shell: Shell, sources: list[File]) -> list[memoryview] | None:
        async with self._reading:
            return await read_bundle(shell, sources)

    async def send(self, items: list[Item]) -> list[bool]:
        """Which have arrived."""
        run, arrived = self._run, [False] * len(items)
        if not (sides := self._sides) or len(items) < FEWEST_FILES:
            return arrived
        (reading, writing), sound = await both(
            both(sides[0].gnu_shell(), sides[1].gnu_shell()), run.source_shell_is_sound()
        )
        if not (reading and writing and sound):
            self._sides = None
            return arrived
        await run.services.budget.take(size := sum(item.entry.size for item in items))
        try:
            sources, targets = [(one.source, one.entry) for one in items], [(one.target, one.entry) for one in items]
            contents, sound = await both(self._read(reading, sources), self._folders_are_sound(items))
            if contents and sound:
                bundle, checksums = Bundle(sides[1], writing, run.tag, targets), run.request.checksums
                arrived = await bundle.deliver(contents, lambda: self._folders_are_sound(items), checksums=checksums)
        finally:
            run.services.budget.give(size)
        self._misses = 0 if any(arrived) else self._misses + 1
        if self._misses >= _MOST_MISSES:
            self._sides = None
        for item in (item for item, done in zip(items, arrived, strict=True) if done):
            run.log.note_arrival(item.folder.source, item.entry, item.entry.mtime, run.how_checked)
            run.tally.bytes_sent += item.entry.size
            run.tally.bytes_carried += item.entry.size
        return arrived
