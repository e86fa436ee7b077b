"""Carrying out what was decided for an item. Each route has a subclass, which overrides what it does differently."""

import abc
import dataclasses
from collections.abc import Mapping

from hpcferry.copy import links, overlap
from hpcferry.copy.batches import BatchSender
from hpcferry.copy.decide import Decision
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.destination.folders import finish_copy, open_copy
from hpcferry.copy.gate.receipts import Moment, Receipt, points_to
from hpcferry.copy.hard_links import link_to_first_copy
from hpcferry.copy.items import Arrival, Folder, Item, LinkGroup
from hpcferry.copy.one_file import FileCopy
from hpcferry.copy.source.base import PassSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.temporary import is_temporary_of_job
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests, segments_of
from hpcferry.model.jobs.request import Request
from hpcferry.system.tasks import both

Result = Arrival | Item  # an `Item` is returned if new facts about it require a new decision


class Delivery(abc.ABC):
    """Delivers items to the destination. By default, the data passes through this computer's memory."""

    keeps_hard_links = False
    batches: BatchSender | None = None

    def __init__(self, request: Request, source: PassSource, destination: Destination, tally: Tally) -> None:
        self.request = request
        self.source = source
        self.destination = destination
        self.tally = tally

    @property
    def can_begin_to_follow_links(self) -> bool:
        """Whether the job can start over, and then copy the data that its links lead to."""
        return False

    # Files and links

    async def carry_out(self, decision: Decision, item: Item) -> Result:
        """Sends, compares or checks an item, as `decision` says.

        Raises `FileError` if the item fails, and `Postponed` if a later pass must deliver it.
        """
        if item.folder.problem:
            raise item.folder.problem.with_traceback(None)
        if decision is Decision.CHECK_SENT:
            return await self.check_sent(item)
        if decision is Decision.COMPARE:
            assert item.existing
            compare = self.compare_link if item.entry.kind is Kind.LINK else self.compare_file
            return await compare(item, item.existing)
        if item.entry.kind is Kind.LINK:
            if item.to_replace:
                await links.require_link_may_replace(item, item.to_replace, self.source, self.destination)
            return await self.send_link(item)
        if item.link_group and not item.existing:
            return await self._send_hard_link(item, item.link_group)
        return await self.send_file(item)

    async def send_file(self, item: Item) -> Arrival:
        return await self.file_copy(item).run()

    def file_copy(self, item: Item) -> FileCopy:
        return FileCopy(item, self.source, self.destination, self.tally, self.request)

    async def send_link(self, item: Item) -> Arrival:
        return await links.copy_link(item, self.source, self.destination)

    async def _send_hard_link(self, item: Item, group: LinkGroup) -> Result:
        async with group.turn:
            if not group.copy:
                arrival = await self.send_file(item)
                group.copy = arrival.target
                return arrival
        if not (copy := await link_to_first_copy(item, group, self.destination)):
            return await self.send_file(item)
        if not self.request.is_move:
            return Arrival(item.entry, item.target, copy.mtime, self.request.how_checked)
        return await self.compare_file(dataclasses.replace(item, existing=copy, may_be_ours=True), copy)

    async def compare_file(self, item: Item, existing: Entry) -> Result:
        digests = await self.digests_if_equal(item)
        if digests is None:
            return dataclasses.replace(item, found_to_differ=True)
        return _found_equal(item, existing, "checksum", digests=digests)

    async def digests_if_equal(self, item: Item) -> Digests | None:
        """Returns the digests of the file at the item's target, or None if that file differs from the source."""
        source, destination, size = self.source, self.destination, item.entry.size
        digests = await source.checksums.of(item.source, size, at_site=source.shell_proven)
        if len(digests) < len(segments_of(size)):
            return None
        differing = await destination.checksums.differing(item.target, digests, size, at_site=destination.shell_proven)
        return None if differing else digests

    async def compare_link(self, item: Item, existing: Entry) -> Result:
        link = await self.source.files.read_link(item.source)
        if not await points_to(self.destination.endpoint, item.target, link):
            return dataclasses.replace(item, found_to_differ=True)
        return _found_equal(item, existing, "target", link=link)

    # Data that travels outside of the pass

    async def sent_outside_the_pass(
        self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]
    ) -> Mapping[bytes, bytes]:
        """Returns the files in a folder that `check_sent` must look at, each with its name at the destination."""
        return {}

    async def check_sent(self, item: Item) -> Result:
        return dataclasses.replace(item, sent_as=b"")

    # Folders

    async def enter_folder(self, item: Item) -> tuple[Folder, list[Entry], dict[bytes, Entry]]:
        """Lists a folder and opens its copy. Returns the folder, its entries, and the entries of its copy."""
        listing = both(self.source.files.stat(item.source), self.source.list_folder(item.source))
        (now, entries), _ = await both(listing, self.require_folder(item.folder))
        if now.kind is not Kind.FOLDER:
            raise FileError(item.source, "It is no longer a folder.", "Retry to copy it as it is now.")
        if any(is_temporary_of_job(entry.name, self.destination.tag) for entry in entries):
            raise overlap.refusal(self.request, self.request.destination.path, overlap.inside(item.source))
        item = dataclasses.replace(item, entry=self.request.with_mode_of_copy(now))
        relative = paths.join(item.folder.relative, now.name) if item.folder.item else b""
        folder = Folder(item.source, item.target, item, relative)
        return folder, entries, await self.open_folder(folder, item)

    async def require_folder(self, folder: Folder) -> None:
        await self.destination.require_folder(folder)

    async def open_folder(self, folder: Folder, item: Item) -> dict[bytes, Entry]:
        return await open_copy(folder, item, self.source, self.destination, self.request)

    async def finish_folder(self, folder: Folder, item: Item) -> None:
        """Finishes a folder after all its items are processed. A move then removes the source folder if it can."""
        await finish_copy(folder, item, self.destination)
        if folder.keeps_something:
            return
        if self.request.is_move:
            await self.delete_source_folder(folder, item)
        else:
            self.destination.log.known.finish_source(folder.source)

    # A move

    async def hand_over_for_deletion(self, item: Item, arrival: Arrival) -> None:
        """Forces the copy onto the disk, and then passes a receipt on, so that the source is deleted."""
        await self.destination.flush(arrival)
        receipt = Receipt(
            item.source, arrival.entry, arrival.target, arrival.copy_mtime, arrival.digests, arrival.link, Moment.now()
        )
        await self.delete_source_file(receipt, was_compared=arrival.was_compared)

    @abc.abstractmethod
    async def delete_source_file(self, receipt: Receipt, *, was_compared: bool) -> None:
        """Asks the gate to delete the source that the receipt names, now or later."""

    @abc.abstractmethod
    async def delete_source_folder(self, folder: Folder, item: Item) -> None:
        """Asks the gate to remove a source folder whose contents have all arrived, now or later."""

    # What else happens to items

    def note_failed(self, item: Item, error: FileError) -> None:
        return

    def note_postponed(self, item: Item) -> None:
        return

    def note_left_out(self, path: bytes) -> None:
        return


def _found_equal(
    item: Item, copy: Entry, checked: str, *, digests: Digests | None = None, link: bytes = b""
) -> Arrival:
    """Returns the arrival for an existing copy that equals its source.

    If this job may have made the copy before a crash, the file counts as copied.
    """
    was_there = not item.may_be_ours
    return Arrival(item.entry, item.target, copy.mtime, checked, digests or {}, link, was_there, was_compared=True)
