"""Runs a pass while both sides are connected. All routes share this code."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from hpcferry.copy.count_ahead import count_ahead
from hpcferry.copy.delivery import Delivery
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.destination.leftovers import clean_up
from hpcferry.copy.gate.delete_sources import restore_folder_modes
from hpcferry.copy.gate.receipts import CopyChanged, CopyInspector, Receipt
from hpcferry.copy.items import Folder, Item
from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.scope import Scope, SyncSelection
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.request import Request
from hpcferry.routes.space_warning import SpaceWarning
from hpcferry.routes.waiting import Waiting
from hpcferry.system.tasks import SharedTask, both, first_of


class LiveDelivery(Delivery):
    """A delivery with both sides connected. A move deletes each source as soon as its copy has arrived."""

    source: LiveSource

    async def warm_up(self, named: Mapping[bytes, Entry]) -> None:
        """Lets a subclass do early work while the destination is being tried out.

        The call is never cancelled, so it may make trial files.
        """

    async def prepare(self) -> None:
        """Prepares the walk, once the destination is ready. For a move, this proves the shells of both sides."""
        if self.request.is_move:
            await self.destination.prove_shell()
            await self.source.prove_shell()

    @functools.cached_property
    def _copies(self) -> CopyInspector:
        destination = self.destination
        return CopyInspector(
            destination.checksums,
            destination.endpoint,
            shell_proven=destination.shell_proven,
            require_folder=destination.known_folder.require_marker,
        )

    async def delete_source_file(self, receipt: Receipt, *, was_compared: bool) -> None:
        source = self.source
        try:
            await source.gate.delete(
                receipt, self._copies, shell_proven=source.shell_proven, hash_again=not was_compared
            )
        except CopyChanged:
            await self.destination.known_folder.require_marker()
            self.destination.log.outcomes.forget(receipt.source)
            raise

    async def delete_source_folder(self, folder: Folder, item: Item) -> None:
        await self.source.gate.remove_emptied(folder.source)


SomeDelivery = TypeVar("SomeDelivery", bound=LiveDelivery)


@dataclass(frozen=True)
class OpenedPass:
    source: LiveSource
    destination: Destination
    named: dict[bytes, Entry]  # those of the job's sources that exist, by their paths
    missing: list[bytes]  # the folders that are missing on the way to the destination


class LivePass:
    def __init__(
        self, job: StoredJob, steps: PassSteps, tally: Tally, waiting: Waiting, space_warning: SpaceWarning
    ) -> None:
        self._job = job
        self._steps = steps
        self._tally = tally
        self._waiting = waiting
        self._space_warning = space_warning

    async def open(
        self, source_endpoint: Endpoint, destination_endpoint: Endpoint, selection: SyncSelection | None
    ) -> OpenedPass:
        """Resolves the paths, waits for the job's turn, and looks up the sources. It creates nothing."""
        log = self._job.log
        missing = await self._steps.resolve(source_endpoint, destination_endpoint)
        await self._waiting.take_turn(self._job)
        await log.load()
        await restore_folder_modes(source_endpoint, log)
        self._tally.begin_pass(*await log.outcomes.moved_so_far())
        source = self._steps.source_at(source_endpoint)
        named: dict[bytes, Entry] = {}
        for path, found in (await source.find_named(selection)).items():
            if isinstance(found, FileError):
                self._tally.found_failed(path, found)
            else:
                named[path] = found
        return OpenedPass(source, self._steps.destination_at(destination_endpoint), named, missing)

    async def run(
        self,
        source_endpoint: Endpoint,
        destination_endpoint: Endpoint,
        selection: SyncSelection | None,
        make_delivery: Callable[[Request, LiveSource, Destination, Tally], SomeDelivery],
    ) -> SomeDelivery:
        """Runs a whole pass, and returns the delivery that was made for it."""
        job, log = self._job, self._job.log
        clock = SharedTask(source_endpoint.clock())
        opened = await self.open(source_endpoint, destination_endpoint, selection)
        source, destination, named = opened.source, opened.destination, opened.named
        delivery = make_delivery(job.request, source, destination, self._tally)
        warming_up = SharedTask(delivery.warm_up(named))

        async def walk() -> None:
            await delivery.prepare()
            warn = self._space_warning.watch(job.request, destination_endpoint)
            count = count_ahead(source_endpoint, named, Scope.of(job, selection), self._tally)
            await first_of([self._steps.walk(delivery, named, present, selection), warn, count])

        async with self._steps.writing(source, destination, named, opened.missing) as present:
            source.clock = await clock.result()
            if named:
                await both(walk(), self._remember_folders(opened))
        await warming_up.result()
        await restore_folder_modes(source_endpoint, log)
        may_have_leftovers = destination.is_resumed or bool(self._tally.counts.files_failed)
        await clean_up(destination_endpoint, log, job.tag, log.kept_drafts, may_have_leftovers=may_have_leftovers)
        return delivery

    async def _remember_folders(self, opened: OpenedPass) -> None:
        """Records the details that let a later pass recognize the folders on both sides."""
        new_folders = [
            path
            for path, entry in opened.named.items()
            if entry.kind is Kind.FOLDER and self._job.request.target_of(path) not in self._job.log.folders
        ]
        await both(opened.destination.known_folder.remember(), opened.source.folders.note_inodes(new_folders))
