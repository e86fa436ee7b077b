"""Turning the listing of a source folder into the items of a pass. What is left out gets its outcome here."""

import asyncio
from collections.abc import AsyncGenerator

from hpcferry.copy.hard_links import HardLinks
from hpcferry.copy.items import Folder, Item, Run
from hpcferry.copy.source.known_folders import note_listing
from hpcferry.journal.outcome_log import Deletion
from hpcferry.model.events import WouldLeaveOut
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind

_ENTRIES_BETWEEN_BREAKS = 1000  # a huge folder must not hold up the engine's loop


class Intake:
    def __init__(self, run: Run) -> None:
        self._run, self._hard_links = run, HardLinks(run)

    async def items(
        self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]
    ) -> AsyncGenerator[Item, None]:
        """`present` is what the folder holds at the destination."""
        run = self._run
        taken = await self._not_left_out(folder, entries)
        if folder.item and not run.relay:
            note_listing(run.log.known, folder.source, entries, taken)
        earlier = await run.log.outcomes.earlier_in(folder.source) if run.resumed else {}
        handed = await run.carrier.enter(folder, entries, present) if run.carrier else {}
        twins = await self._hard_links.among(folder, entries)
        if any(_differs_only_in_time(one, present.get(self._name_of(folder, one))) for one in taken):
            folder.retimed = await run.times.retimed_in(folder.target)
        incoming = await self._note_incoming(folder, taken, present)
        spellings = {_lowered(name): name for name in present} if run.manners.ignores_case else None
        for number, entry in enumerate(taken, 1):
            if number % _ENTRIES_BETWEEN_BREAKS == 0:
                await asyncio.sleep(0)
            name = self._name_of(folder, entry)
            item = Item(folder, entry, name, present.get(name), earlier=earlier.get(entry.name))
            item.twins = twins.get(entry.name)
            self._count(item)
            item.may_be_ours = run.resumed and (folder.made or entry.name in incoming) and not _has_arrived(item)
            if spellings is not None and not item.existing:
                item.has_case_twin = spellings.setdefault(_lowered(name), name) != name
            if item.existing and not folder.names and not entry.matches(item.existing):
                folder.names, folder.present = {one.name for one in entries}, present
            if entry.name in handed:
                item.name, item.handed_over = handed[entry.name], True
            yield item

    def _name_of(self, folder: Folder, entry: Entry) -> bytes:
        return entry.name if folder.item else self._run.request.name_of(paths.join(folder.source, entry.name))

    async def _not_left_out(self, folder: Folder, entries: list[Entry]) -> list[Entry]:
        run, taken = self._run, []
        for number, entry in enumerate(entries, 1):
            if number % _ENTRIES_BETWEEN_BREAKS == 0:
                await asyncio.sleep(0)
            if entry.kind is Kind.FOLDER and not folder.item:  # no rule leaves out a folder that the user has named
                taken.append(entry)
            elif not run.scope.concerns(folder.source, entry):
                folder.keeps_something = True
            elif rule := run.scope.rule_against(paths.join(folder.relative, entry.name), entry):
                folder.keeps_something = True
                run.tally.left_out(path := paths.join(folder.source, entry.name), entry, rule)
                if run.request.dry_run:
                    run.services.emit(WouldLeaveOut(path))
            else:
                taken.append(entry)
        return taken

    async def _note_incoming(self, folder: Folder, taken: list[Entry], present: dict[bytes, Entry]) -> set[bytes]:
        """Returns the names that earlier passes were about to send. In a folder that the job made, all are."""
        run = self._run
        if folder.made or run.request.dry_run:
            return set()
        before = await run.log.known.incoming(folder.source) if run.resumed else set()
        now = {
            entry.name
            for entry in taken
            if entry.kind is not Kind.FOLDER
            and not _needs_no_sending(run, entry, present.get(self._name_of(folder, entry)))
        }
        if not now <= before:
            await run.log.known.note_incoming(folder.source, now | before)
        return before

    def _count(self, item: Item) -> None:
        run, entry, earlier = self._run, item.entry, item.earlier
        item.folder.unfinished += 1
        if earlier and (entry.kind is Kind.FOLDER or earlier.deletion is Deletion.DONE):
            run.log.outcomes.forget(item.source)  # that was about another entry of this name, or no longer holds
            item.earlier = None
        if entry.kind is not Kind.FOLDER:
            run.tally.found(entry.data_size)
            run.tally.oldest = min(run.tally.oldest, entry.mtime)


def _has_arrived(item: Item) -> bool:
    return item.earlier is not None and (item.earlier.has_arrived or item.earlier.copy_mtime is not None)


def _needs_no_sending(run: Run, entry: Entry, there: Entry | None) -> bool:
    return there is not None and (entry.kind is there.kind is Kind.LINK or run.manners.looks_alike(entry, there))


def _differs_only_in_time(entry: Entry, there: Entry | None) -> bool:
    return there is not None and entry.kind is Kind.FILE and entry.size == there.size and entry.mtime != there.mtime


def _lowered(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape").lower()
