"""Walking the source, and feeding what it finds to workers while the walk goes on."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping

from hpcferry.copy import batches
from hpcferry.copy.batches import Bundles
from hpcferry.copy.conflicts import settle_conflict
from hpcferry.copy.delivery import Result, deliver
from hpcferry.copy.destination.folders import finish_folder, open_folder
from hpcferry.copy.destination.resolve import overlap_refusal
from hpcferry.copy.hard_links import holds_back, released_by
from hpcferry.copy.intake import Intake
from hpcferry.copy.items import Folder, Item, Postponed, Run
from hpcferry.copy.parts_in_place import take_up_part
from hpcferry.endpoints.temporary import is_temporary_of_job
from hpcferry.model.errors import FileError, NameTaken, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.segments import BLOCK
from hpcferry.system.tasks import both, first_of

_SCAN_AHEAD = 200_000  # files; bounds memory on huge trees


class Walk:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._folders: asyncio.Queue[Item] = asyncio.LifoQueue()  # depth first keeps few folders open
        self._small: asyncio.Queue[Item] = asyncio.Queue(_SCAN_AHEAD)
        self._large: asyncio.Queue[Item] = asyncio.Queue(_SCAN_AHEAD)
        self._bundled: asyncio.Queue[Item] = asyncio.Queue(_SCAN_AHEAD)
        self._bundles, self._intake = Bundles(run), Intake(run)
        self._conflicts: asyncio.Queue[Item] = asyncio.Queue()
        self._again: asyncio.Queue[Item] = asyncio.Queue()  # a worker must not wait for room in its own queue
        self._last: asyncio.Queue[Item] = asyncio.Queue()  # of their folders, and arrived
        self._unscanned = self._unfinished_roots = 0
        self._done = asyncio.Event()
        self._slots: list[asyncio.Semaphore] = []

    async def run(self, sources: Mapping[bytes, Entry], present: dict[bytes, Entry]) -> None:
        """`sources` are the named ones by path, and `present` is what the destination folder holds."""
        run = self._run
        capacities = {await run.source.capacity(), await run.destination.capacity()}
        # Jobs in opposite directions take their slots in the same order, or they would block each other.
        self._slots = [capacity.slots for capacity in sorted(capacities, key=id)]
        at_once = min(capacity.files for capacity in capacities)
        some = max(1, min(16, at_once // 8))
        crews: list[tuple[int, asyncio.Queue[Item], Callable[[Item], Awaitable[None]]]] = [
            (2 * some, self._folders, self._scan),
            (at_once, self._small, self._deliver_small),
            (some, self._large, self._deliver),
            (2 * some, self._last, lambda item: self._leave(item.folder)),
            (1, self._conflicts, self._settle),  # one question at a time
            (1, self._again, self._place),
        ]
        workers = [self._work(queue, step) for count, queue, step in crews for _ in range(count)]
        workers += [self._send_bundles() for _ in range(batches.AT_ONCE)]
        await first_of([self._feed(sources, present), *workers])

    async def _feed(self, sources: Mapping[bytes, Entry], present: dict[bytes, Entry]) -> None:
        by_parent: dict[bytes, list[Entry]] = {}
        for path, entry in sources.items():
            by_parent.setdefault(paths.parent(path), []).append(entry)
        names = set(map(self._run.request.name_of, sources))
        self._unfinished_roots = len(by_parent)
        self._count_unscanned(1)
        for parent, entries in by_parent.items():
            root = Folder(parent, self._run.request.destination.path, None, names=names, present=present)
            await self._take_in(root, entries, present)
        self._count_unscanned(-1)
        if by_parent:
            await self._done.wait()

    async def _work(self, queue: asyncio.Queue[Item], step: Callable[[Item], Awaitable[None]]) -> None:
        while True:
            item = await queue.get()
            try:
                await step(item)
            except FileError as error:
                if isinstance(error, NotFound):
                    await self._run.require_disks()
                await self._fail(item, error)
            except Postponed:
                if item.earlier:
                    self._run.log.outcomes.forget(item.source)
                if self._run.relay:
                    self._run.relay.postpone(item)
                item.folder.waits = True
                await self._leave(item.folder)

    async def _send_bundles(self) -> None:
        while True:
            items = await self._bundles.gather(self._bundled)
            for item, arrived in zip(items, await self._bundles.send(items), strict=True):
                if not arrived:
                    await self._small.put(item)
                    continue
                self._run.tally.copied(item.bytes_left)
                self._release_twins(item, arrived=True)
                if item.folder.unfinished > 1:
                    item.folder.unfinished -= 1
                else:  # finishing it takes round trips, and a bundle may finish hundreds
                    self._last.put_nowait(item)

    def _release_twins(self, item: Item, *, arrived: bool) -> None:
        for twin in released_by(item, arrived=arrived):
            self._again.put_nowait(twin)

    def _count_unscanned(self, change: int) -> None:
        self._unscanned += change
        self._run.tally.scanning = self._unscanned > 0

    async def _scan(self, item: Item) -> None:
        run, above = self._run, item.folder
        try:
            listing = run.source.list_folder(item.source) if run.relay else run.source_folders.list(item.source)
            (now, entries), _ = await both(both(run.source.stat(item.source), listing), self._require_above(item))
            if now.kind is not Kind.FOLDER:
                raise FileError(item.source, "It is no longer a folder.", "Retry to copy it as it is now.")
            item.entry = now
            if any(is_temporary_of_job(entry.name, run.tag) for entry in entries):
                raise overlap_refusal(run, run.request.destination.path, "lies inside", item.source)
            if run.carrier:
                entries = [entry for entry in entries if not run.carrier.owns(entry.name)]
            relative = paths.join(above.relative, item.entry.name) if above.item else b""
            folder = Folder(item.source, item.target, item, relative)
            await self._take_in(folder, entries, await open_folder(run, folder, item))
        finally:
            self._count_unscanned(-1)

    async def _require_above(self, item: Item) -> None:
        if not self._run.request.dry_run:
            await self._run.require_folder(item.folder)

    async def _take_in(self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]) -> None:
        async with contextlib.aclosing(self._intake.items(folder, entries, present)) as items:
            async for item in items:
                await (self._queue if item.handed_over else self._place)(item)
        await self._leave(folder)

    async def _place(self, item: Item) -> None:
        run = self._run
        doubt = await take_up_part(run, item) if run.request.in_place else None
        entry, existing = item.entry, item.existing
        if error := doubt or self._obstacle(item):
            await self._fail(item, error)
        elif (
            not existing
            or item.replace
            or (existing.kind is entry.kind and entry.kind is not Kind.FILE)
            or self._must_compare(item, existing)
        ):
            await self._queue(item)
        elif self._seems_to_be_there(item, existing):
            if _was_copied_earlier(item):
                self._release_twins(item, arrived=True)
            run.log.outcomes.note_already_there(item.folder.source, entry)
            run.tally.was_there(entry.size, copied_earlier=_was_copied_earlier(item))
            await self._leave(item.folder)
        else:
            self._conflicts.put_nowait(item)

    def _obstacle(self, item: Item) -> FileError | None:
        run, entry = self._run, item.entry
        if run.relay and (error := run.relay.earlier_failure(item)):
            return error
        if isinstance(entry, Unreadable):
            return FileError(item.source, entry.reason)
        if entry.kind is Kind.SPECIAL:
            return FileError(item.source, "Left out: it is a pipe, socket or device, not a file.")
        if problem := run.destination.name_problem(item.name):
            return FileError(item.source, problem, "Rename it, or send it to another system.")
        return NameTaken(item.target) if item.has_case_twin else None

    def _seems_to_be_there(self, item: Item, existing: Entry) -> bool:
        earlier, differs = item.earlier, self._run.scope.known_to_differ(item.source)
        # With no outcome, the copy may never have got its name, and this is still the file that it was to replace.
        if earlier and earlier.copy_still_holds(item.entry, existing) and (earlier.outcome or not differs):
            return True
        return self._run.looks_alike(item, existing) and not differs

    def _must_compare(self, item: Item, existing: Entry) -> bool:
        """Whether checksums must tell: before a source is deleted, and before a copy is called this job's."""
        run, entry = self._run, item.entry
        seems_to_be_there = self._seems_to_be_there(item, existing)
        if run.moving and seems_to_be_there:
            return True
        if not item.may_be_ours or (run.relay and not run.relay.has_data_of(item)):
            return False
        lost_its_time = not run.manners.time_step and existing.kind is Kind.FILE and existing.size == entry.size
        return seems_to_be_there or lost_its_time

    async def _queue(self, item: Item) -> None:
        if item.entry.kind is Kind.FOLDER:
            self._count_unscanned(1)
            self._folders.put_nowait(item)
        elif holds_back(item):
            return
        elif self._bundles.takes(item) and not (item.twins and item.twins.copy):
            await self._bundled.put(item)
        else:
            await (self._large if item.entry.data_size > BLOCK else self._small).put(item)

    async def _settle(self, item: Item) -> None:
        folder = item.folder
        if not folder.names:  # a look-alike turned out to differ; the listings were not kept for it
            folder.present = {entry.name: entry for entry in await self._run.destination.list_folder(folder.target)}
            folder.names = {entry.name for entry in await self._run.source.list_folder(folder.source)}
        if await settle_conflict(self._run, item):
            await self._place(item)
        else:
            self._count_if_folder(item)
            self._run.tally.skipped(item.source, item.entry, item.bytes_left)
            folder.keeps_something = True
            await self._leave(folder)

    async def _deliver_small(self, item: Item) -> None:
        await self._run.services.budget.pay_ahead(item.entry.data_size)
        async with contextlib.AsyncExitStack() as taken:
            for slot in self._slots:
                await taken.enter_async_context(slot)
            await self._deliver(item)

    async def _deliver(self, item: Item) -> None:
        result = await deliver(self._run, item)
        self._release_twins(item, arrived=result in (Result.COPIED, Result.ALREADY_THERE))
        if result is Result.DIFFERS:
            self._conflicts.put_nowait(item)
            return
        if result is Result.NOT_SENT:
            self._again.put_nowait(item)
            return
        if result is Result.COPIED:
            self._run.tally.copied(item.bytes_left)
        else:
            self._run.tally.was_there(item.bytes_left, copied_earlier=_was_copied_earlier(item))
        await self._leave(item.folder)

    def _count_if_folder(self, item: Item) -> None:
        """A folder that is not entered counts as one file, so that it shows in the result."""
        if item.entry.kind is Kind.FOLDER:
            self._run.tally.found(0)

    async def _fail(self, item: Item, error: FileError) -> None:
        self._release_twins(item, arrived=False)
        self._count_if_folder(item)
        self._run.tally.failed(item.source, item.bytes_left, error, item.entry)
        if self._run.relay:
            self._run.relay.failed(item, error)
        item.folder.keeps_something = True
        await self._leave(item.folder)

    async def _leave(self, folder: Folder) -> None:
        """One thing in the folder is dealt with. The last one finishes the folder, and so on upwards."""
        folder.unfinished -= 1
        while not folder.unfinished and (item := folder.item):
            try:
                if not (self._run.request.dry_run or folder.waits):
                    await finish_folder(self._run, folder)
            except FileError as error:
                await self._run.destination_folder.require_marker()
                self._run.tally.found(0)
                self._run.tally.failed(folder.source, 0, error, item.entry)
                folder.keeps_something = True
            item.folder.keeps_something |= folder.keeps_something
            item.folder.waits |= folder.waits
            folder = item.folder
            folder.unfinished -= 1
        if not folder.unfinished:
            self._unfinished_roots -= 1
            if not self._unfinished_roots:
                self._done.set()


def _was_copied_earlier(item: Item) -> bool:
    return item.earlier is not None and item.earlier.copy_mtime is not None
