"""Walking the source, and handing each item to a worker while the walk goes on."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping

from hpcferry.copy.batches import BatchSender
from hpcferry.copy.conflicts import ConflictResolver
from hpcferry.copy.decide import Decision, decide, obstacle
from hpcferry.copy.delivery import Delivery
from hpcferry.copy.destination_limits import DestinationLimits
from hpcferry.copy.in_place import take_up_partial_file
from hpcferry.copy.intake import Intake
from hpcferry.copy.items import Arrival, Folder, Item, Postponed
from hpcferry.copy.source.base import require_both_sides
from hpcferry.copy.tally import Tally
from hpcferry.model.errors import FileError, NoLinks, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import BLOCK
from hpcferry.model.jobs.job_files import Step
from hpcferry.model.jobs.outcomes import NO_LINKS
from hpcferry.model.jobs.request import Request
from hpcferry.system.tasks import first_of, with_workers

_MOST_WAITING = 200_000  # files in each queue; this bounds the memory for a huge tree
_BATCHES_AT_ONCE = 12
_FIRST_STEPS = {Decision.COMPARE: Step.COMPARING, Decision.CHECK_SENT: Step.VERIFYING}


class Walk:
    """Lists the source, and passes its items to workers through queues.

    Each queue has its own workers, so that neither large files nor a question to the user delay the other items.
    """

    def __init__(
        self,
        request: Request,
        intake: Intake,
        conflicts: ConflictResolver,
        limits: DestinationLimits,
        delivery: Delivery,
        tally: Tally,
    ) -> None:
        self._request = request
        self._intake = intake
        self._resolver = conflicts
        self._limits = limits
        self._delivery = delivery
        self._destination = delivery.destination
        self._tally = tally
        self._folders: asyncio.Queue[Item] = asyncio.LifoQueue()  # depth first keeps few folders open
        self._small: asyncio.Queue[Item] = asyncio.Queue(_MOST_WAITING)
        self._large: asyncio.Queue[Item] = asyncio.Queue(_MOST_WAITING)
        self._for_batches: asyncio.Queue[Item] = asyncio.Queue(_MOST_WAITING)
        self._undecided: asyncio.Queue[Item] = asyncio.Queue()  # unlimited, so that workers never block when adding
        self._refused_links: asyncio.Queue[tuple[Item, NoLinks]] = asyncio.Queue()
        self._complete_folders: asyncio.Queue[Folder] = asyncio.Queue()
        self._slots: list[asyncio.Semaphore] = []
        self._folders_to_list = 0
        self._unfinished_roots = 0
        self._done = asyncio.Event()

    async def run(self, named: Mapping[bytes, Entry], present: dict[bytes, Entry]) -> None:
        """Processes all sources. `named` has the job's sources by path. `present` lists the destination folder."""
        capacities = {await self._delivery.source.files.capacity(), await self._destination.endpoint.capacity()}
        # Jobs in opposite directions take their slots in the same order, or they would block each other.
        self._slots = [capacity.slots for capacity in sorted(capacities, key=id)]
        many = min(capacity.files for capacity in capacities)
        few = max(1, min(16, many // 8))
        workers = [
            self._work_on_items(self._folders, self._enter, at_once=2 * few),
            self._work_on_items(self._small, self._deliver_small, at_once=many),
            self._work_on_items(self._large, self._deliver, at_once=few),
            self._work_on_items(self._undecided, self._settle, at_once=1),  # one question at a time
            with_workers(self._refused_links.get, self._settle_link, at_once=1),
            with_workers(self._complete_folders.get, self._leave_folder, at_once=2 * few),
        ]
        if batches := self._delivery.batches:
            workers += [self._work_on_batches(batches) for _ in range(_BATCHES_AT_ONCE)]
        await first_of([self._begin(named, present), *workers])

    # Listing

    async def _begin(self, named: Mapping[bytes, Entry], present: dict[bytes, Entry]) -> None:
        by_parent: dict[bytes, list[Entry]] = {}
        for path, entry in named.items():
            by_parent.setdefault(paths.parent(path), []).append(entry)
        names = set(map(self._request.name_of, self._request.sources))
        self._unfinished_roots = len(by_parent)
        self._count_folders_to_list(1)
        for parent, entries in by_parent.items():
            root = Folder(parent, self._request.destination.path, None, names=names, present=present)
            await self._take_in(root, entries, present)
        self._count_folders_to_list(-1)
        if by_parent:
            await self._done.wait()

    async def _enter(self, item: Item) -> None:
        try:
            await self._take_in(*await self._delivery.enter_folder(item))
        finally:
            self._count_folders_to_list(-1)

    def _count_folders_to_list(self, change: int) -> None:
        self._folders_to_list += change
        self._tally.scanning = self._folders_to_list > 0

    async def _take_in(self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]) -> None:
        async with contextlib.aclosing(self._intake.items(folder, entries, present)) as items:
            async for item in items:
                folder.unfinished += 1
                await self._dispatch(item)
        self._count_as_dealt_with(folder)

    # Deciding

    def _decide(self, item: Item) -> Decision:
        return decide(item, self._destination.manners, moving=self._deletes(item))

    def _deletes(self, item: Item) -> bool:
        return self._request.is_move and not item.is_behind_link

    async def _dispatch(self, item: Item) -> None:
        """Puts an item into the queue for what it needs."""
        if self._request.is_move and item.is_behind_link:
            item.folder.keeps_something = True
        if self._limits.must_ask_about_name(item, self._destination.endpoint):
            self._undecided.put_nowait(item)
            return
        try:
            if self._request.in_place:
                item = await take_up_partial_file(item, self._destination, self._resolver.policy)
            if error := obstacle(item, self._limits.name_error(item, self._destination.endpoint)):
                raise error
        except FileError as error:
            self._fail(item, error)
            return
        decision = self._decide(item)
        if decision is Decision.ALREADY_THERE:
            self._tally.already_there(item)
            if item.link_group and item.was_copied_earlier and not item.link_group.copy:
                item.link_group.copy = item.target
            self._count_as_dealt_with(item.folder)
        elif decision is Decision.CONFLICT:
            self._undecided.put_nowait(item)
        elif decision is Decision.ENTER:
            self._count_folders_to_list(1)
            self._folders.put_nowait(item)
        elif decision is Decision.SEND and self._delivery.batches and self._delivery.batches.takes(item):
            await self._for_batches.put(item)
        else:
            await (self._large if item.entry.data_size > BLOCK else self._small).put(item)

    async def _settle(self, item: Item) -> None:
        if self._limits.must_ask_about_name(item, self._destination.endpoint):
            await self._limits.ask_about_names(item, self._destination.endpoint)
        if self._decide(item) is not Decision.CONFLICT:
            await self._dispatch(item)
        elif settled := await self._resolver.settle(item):
            await self._dispatch(settled)
        else:
            self._tally.skipped(item)
            item.folder.keeps_something = True
            self._count_as_dealt_with(item.folder)

    async def _settle_link(self, refused: tuple[Item, NoLinks]) -> None:
        item, error = refused
        can_copy_data = self._delivery.can_begin_to_follow_links
        # In place, the file that the link was to replace is gone already, so that must show as a failure.
        if not item.to_replace and await self._limits.leaves_out_link(item, error, can_copy_data=can_copy_data):
            self._tally.left_out_after_all(item, NO_LINKS)
            item.folder.keeps_something = True
            self._count_as_dealt_with(item.folder)
        else:
            self._fail(item, error)

    # Carrying out

    async def _work_on_items(
        self, queue: asyncio.Queue[Item], step: Callable[[Item], Awaitable[None]], at_once: int
    ) -> None:
        async def work_on(item: Item) -> None:
            try:
                await step(item)
            except NoLinks as error:
                self._refused_links.put_nowait((item, error))
            except FileError as error:
                if isinstance(error, NotFound):
                    await require_both_sides(self._delivery.source, self._destination)
                self._fail(item, error)
            except Postponed:
                self._tally.postponed(item)
                self._delivery.note_postponed(item)
                item.folder.is_postponed = True
                self._count_as_dealt_with(item.folder)

        await with_workers(queue.get, work_on, at_once)

    async def _deliver_small(self, item: Item) -> None:
        """Delivers a small item while it occupies one slot at each site.

        Waits for speed limits and hard links before taking the slots, because other jobs need the slots too.
        """
        await self._destination.budget.pay_ahead(item.entry.data_size)
        if item.link_group:
            async with item.link_group.turn:
                pass
        async with contextlib.AsyncExitStack() as taken:
            for slot in self._slots:
                await taken.enter_async_context(slot)
            await self._deliver(item)

    async def _deliver(self, item: Item) -> None:
        decision = self._decide(item)
        with self._tally.working_on(item, _FIRST_STEPS.get(decision, Step.PREPARING)):
            result = await self._delivery.carry_out(decision, item)
        if isinstance(result, Item):
            self._undecided.put_nowait(result)
            return
        self._record(item, result)
        if self._deletes(item):
            with self._tally.working_on(item, Step.DELETING):
                await self._delivery.hand_over_for_deletion(item, result)
        self._tally.count_arrival(item, result)
        self._count_as_dealt_with(item.folder)

    async def _work_on_batches(self, batches: BatchSender) -> None:
        while True:
            items = await batches.gather(self._for_batches)
            for item, arrival in zip(items, await batches.send(items), strict=True):
                if arrival:
                    self._record(item, arrival)
                    self._tally.count_arrival(item, arrival)
                    self._count_as_dealt_with(item.folder)
                else:
                    await self._small.put(item)

    # Recording

    def _record(self, item: Item, arrival: Arrival) -> None:
        """Records an arrival in the journal. This must happen before a move deletes the source."""
        self._tally.note_arrival(item, arrival)
        self._destination.note_arrival(arrival)
        if item.link_group and not item.link_group.copy:
            item.link_group.copy = arrival.target

    def _fail(self, item: Item, error: FileError) -> None:
        self._tally.item_failed(item, error)
        self._delivery.note_failed(item, error)
        item.folder.keeps_something = True
        self._count_as_dealt_with(item.folder)

    def _count_as_dealt_with(self, folder: Folder) -> None:
        folder.unfinished -= 1
        if not folder.unfinished:
            self._complete_folders.put_nowait(folder)

    async def _leave_folder(self, folder: Folder) -> None:
        if folder.item:
            await self._finish(folder, folder.item)
        else:
            self._unfinished_roots -= 1
            if not self._unfinished_roots:
                self._done.set()

    async def _finish(self, folder: Folder, item: Item) -> None:
        try:
            if not folder.is_postponed:
                await self._delivery.finish_folder(folder, item)
        except FileError as error:
            await self._destination.known_folder.require_marker()
            self._tally.item_failed(item, error)
            folder.keeps_something = True
        item.folder.keeps_something |= folder.keeps_something
        item.folder.is_postponed |= folder.is_postponed
        self._count_as_dealt_with(item.folder)
