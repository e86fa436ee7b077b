"""Walking the source, and feeding what it finds to workers while the walk goes on."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping

from hpcferry.core import paths
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.errors import FileError
from hpcferry.core.events import WouldLeaveOut
from hpcferry.core.segments import BLOCK
from hpcferry.core.tasks import both, first_of
from hpcferry.endpoints.draft import is_temporary
from hpcferry.transfer import bundles
from hpcferry.transfer.bundles import Bundles
from hpcferry.transfer.conflicts import settle_conflict
from hpcferry.transfer.deliver import Outcome, deliver
from hpcferry.transfer.folders import finish_folder, open_folder
from hpcferry.transfer.hard_links import HardLinks, holds_back, released_by
from hpcferry.transfer.prepare import overlap_refusal
from hpcferry.transfer.run import Folder, Item, Postponed, Run

_SCAN_AHEAD = 200_000  # files; bounds memory on huge trees


class Walk:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._folders: asyncio.Queue[Item] = asyncio.LifoQueue()  # depth first keeps few folders open
        self._small: asyncio.Queue[Item] = asyncio.Queue(_SCAN_AHEAD)
        self._large: asyncio.Queue[Item] = asyncio.Queue(_SCAN_AHEAD)
        self._bundled: asyncio.Queue[Item] = asyncio.Queue(_SCAN_AHEAD)
        self._bundles, self._hard_links = Bundles(run), HardLinks(run)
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
        workers += [self._send_bundles() for _ in range(bundles.AT_ONCE)]
        await first_of([self._feed(sources, present), *workers])

    async def _feed(self, sources: Mapping[bytes, Entry], present: dict[bytes, Entry]) -> None:
        by_parent: dict[bytes, list[Entry]] = {}
        for path, entry in sources.items():
            by_parent.setdefault(paths.parent(path), []).append(entry)
        names = {entry.name for entry in sources.values()}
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
                await self._fail(item, error)
            except Postponed:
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
            now, entries = await both(run.source.stat(item.source), run.source.list_folder(item.source))
            if now.kind is not Kind.FOLDER:
                raise FileError(item.source, "It is no longer a folder.", "Retry to copy it as it is now.")
            item.entry = now
            if any(is_temporary(entry.name, run.tag) for entry in entries):
                raise overlap_refusal(run, run.request.destination.path, "lies inside", item.source)
            if run.carrier:
                entries = [entry for entry in entries if not run.carrier.owns(entry.name)]
            relative = paths.join(above.relative, item.entry.name) if above.item else b""
            folder = Folder(item.source, item.target, item, relative)
            await self._take_in(folder, entries, await open_folder(run, folder, item))
        finally:
            self._count_unscanned(-1)

    async def _take_in(self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]) -> None:
        run = self._run
        arrivals = await run.log.arrivals(folder.source) if run.resumed and present else {}
        handed = await run.carrier.enter(folder, entries, present) if run.carrier else {}
        twins = await self._hard_links.among(folder, entries)
        for number, entry in enumerate(entries):
            if number % 1000 == 999:
                await asyncio.sleep(0)
            is_folder = entry.kind is Kind.FOLDER
            named_folder = is_folder and folder.item is None
            if not named_folder and run.scope.leaves_out(folder.source, paths.join(folder.relative, entry.name), entry):
                if run.request.dry_run:
                    run.services.emit(WouldLeaveOut(paths.join(folder.source, entry.name)))
                folder.keeps_something = True
                continue
            folder.unfinished += 1
            if not is_folder:
                run.tally.found(entry.data_size)
                run.tally.oldest = min(run.tally.oldest, entry.mtime)
            name = entry.name if folder.item else run.request.target_name or entry.name
            item = Item(
                folder, entry, name, present.get(name), arrival=arrivals.get(entry.name), twins=twins.get(entry.name)
            )
            if item.existing and not folder.names and not entry.matches(item.existing):
                folder.names, folder.present = {one.name for one in entries}, present
            if entry.name in handed:
                item.name, item.handed_over = handed[entry.name], True
            await (self._queue if item.handed_over else self._place)(item)
        await self._leave(folder)

    async def _place(self, item: Item) -> None:
        run, entry, existing, arrival = self._run, item.entry, item.existing, item.arrival
        if run.relay and (error := run.relay.earlier_failure(item)):
            await self._fail(item, error)
        elif entry.kind is Kind.SPECIAL:
            await self._fail(item, FileError(item.source, "Left out: it is a pipe, socket or device, not a file."))
        elif problem := run.destination.name_problem(item.name):
            await self._fail(item, FileError(item.source, problem, "Rename it, or send it to another system."))
        elif not existing or item.replace or (existing.kind is entry.kind and entry.kind is not Kind.FILE):
            await self._queue(item)
        elif not ((arrival and arrival.still_holds(entry, existing)) or self._looks_alike(item, existing)):
            self._conflicts.put_nowait(item)
        elif run.moving:
            await self._queue(item)
        else:
            if arrival:
                self._release_twins(item, arrived=True)
                run.tally.arrived_earlier(entry.size, this_run=arrival.this_run)
            else:
                run.tally.skipped(entry.size)
            await self._leave(item.folder)

    def _looks_alike(self, item: Item, existing: Entry) -> bool:
        return item.entry.matches(existing) and not self._run.scope.known_to_differ(item.source)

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
            self._run.tally.skipped(item.bytes_left)
            folder.keeps_something = True
            await self._leave(folder)

    async def _deliver_small(self, item: Item) -> None:
        await self._run.services.budget.pay_ahead(item.entry.data_size)
        async with contextlib.AsyncExitStack() as taken:
            for slot in self._slots:
                await taken.enter_async_context(slot)
            await self._deliver(item)

    async def _deliver(self, item: Item) -> None:
        outcome = await deliver(self._run, item)
        self._release_twins(item, arrived=outcome in (Outcome.COPIED, Outcome.ALREADY_THERE))
        if outcome in (Outcome.DIFFERS, Outcome.NOT_SENT):
            (self._conflicts if outcome is Outcome.DIFFERS else self._again).put_nowait(item)
            return
        tally = self._run.tally
        if outcome is Outcome.ALREADY_THERE and item.arrival:
            tally.arrived_earlier(item.bytes_left, this_run=item.arrival.this_run)
        else:
            (tally.copied if outcome is Outcome.COPIED else tally.skipped)(item.bytes_left)
        await self._leave(item.folder)

    def _count_if_folder(self, item: Item) -> None:
        """A folder that is not entered counts as one file, so that it shows in the result."""
        if item.entry.kind is Kind.FOLDER:
            self._run.tally.found(0)

    async def _fail(self, item: Item, error: FileError) -> None:
        self._release_twins(item, arrived=False)
        self._count_if_folder(item)
        self._run.tally.failed(item.source, item.bytes_left, error)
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
                self._run.tally.found(0)
                self._run.tally.failed(folder.source, 0, error)
                folder.keeps_something = True
            item.folder.keeps_something |= folder.keeps_something
            item.folder.waits |= folder.waits
            folder = item.folder
            folder.unfinished -= 1
        if not folder.unfinished:
            self._unfinished_roots -= 1
            if not self._unfinished_roots:
                self._done.set()
