"""Turns the listing of a source folder into items, and records the entries that a rule leaves out."""

import asyncio
from collections.abc import AsyncGenerator

from hpcferry.copy.delivery import Delivery
from hpcferry.copy.hard_links import LinkGroups
from hpcferry.copy.items import Folder, Item
from hpcferry.copy.scope import Scope
from hpcferry.copy.tally import Tally
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.outcome_log import Deletion, EarlierOutcome
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.request import Request

_ENTRIES_BETWEEN_BREAKS = 1000  # a huge folder must not block the engine's loop


class Intake:
    def __init__(self, request: Request, scope: Scope, delivery: Delivery, log: JobLog, tally: Tally) -> None:
        self._request = request
        self._scope = scope
        self._delivery = delivery
        self._source = delivery.source
        self._destination = delivery.destination
        self._log = log
        self._tally = tally
        self._link_groups = LinkGroups(delivery.source, moving=request.is_move) if delivery.keeps_hard_links else None

    async def items(
        self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]
    ) -> AsyncGenerator[Item, None]:
        """Yields an item for each entry that is not left out. `present` is the listing of the folder's copy.

        Also stores in `folder` the data that its items will need.
        """
        is_resumed = self._destination.is_resumed
        taken = await self._without_left_out(folder, entries)
        if folder.item:
            self._source.note_listing(folder.source, entries, taken)
            may_go = self._scope.filter.wanted.names_folder(folder.relative) and not folder.item.is_behind_link
            if self._request.is_move and not may_go:
                folder.keeps_something = True
        has_history = is_resumed or self._request.watch  # a watch may have compared before, and sent nothing
        earlier_outcomes = await self._earlier_outcomes(folder, taken) if has_history else {}
        sent_names = await self._delivery.sent_outside_the_pass(folder, entries, present)
        link_groups = await self._link_groups.among(folder.source, entries) if self._link_groups else {}
        if any(_differs_only_in_time(entry, present.get(self._name_of(folder, entry))) for entry in taken):
            folder.retimed = await self._destination.times.retimed_in(folder.target)
        incoming = await self._note_incoming(folder, taken, present)
        spellings = {_lowered(name): name for name in present} if self._destination.manners.ignores_case else None
        self._tally.found_in(folder.source, taken)
        for number, entry in enumerate(taken, 1):
            if number % _ENTRIES_BETWEEN_BREAKS == 0:
                await asyncio.sleep(0)
            name = self._name_of(folder, entry)
            existing = present.get(name)
            may_conflict = existing is not None and not entry.matches(existing)
            if may_conflict and not folder.names and self._source.lists_whole_folders:  # it may need both listings
                folder.names = {sibling.name for sibling in entries}
                folder.present = present
            earlier = self._if_still_valid(folder, entry, earlier_outcomes.get(entry.name))
            is_on_record = earlier is not None and earlier.has_copy
            may_be_ours = is_resumed and (folder.is_new or entry.name in incoming) and not is_on_record
            yield Item(
                folder,
                self._request.with_mode_of_copy(entry),
                name,
                existing,
                earlier,
                problem=self._source.problem_with(entry),
                has_case_twin=spellings is not None and not existing and _has_case_twin(name, spellings),
                may_be_ours=may_be_ours,
                can_be_hashed=self._source.can_hash(entry),
                known_to_differ=self._scope.known_to_differ(folder.source, entry),
                sent_as=sent_names.get(entry.name, b""),
                link_group=link_groups.get(entry.name),
            )

    async def _earlier_outcomes(self, folder: Folder, entries: list[Entry]) -> dict[bytes, EarlierOutcome]:
        names = [entry.name for entry in entries]
        return await self._log.outcomes.earlier_in(folder.source, (min(names), max(names))) if names else {}

    def _name_of(self, folder: Folder, entry: Entry) -> bytes:
        """Returns the entry's name at the destination. Only a named source can get another name."""
        return entry.name if folder.item else self._request.name_of(paths.join(folder.source, entry.name))

    async def _without_left_out(self, folder: Folder, entries: list[Entry]) -> list[Entry]:
        taken = []
        for number, entry in enumerate(entries, 1):
            if number % _ENTRIES_BETWEEN_BREAKS == 0:
                await asyncio.sleep(0)
            if entry.kind is Kind.FOLDER and not folder.item:  # no rule leaves out a folder that the user has named
                taken.append(entry)
            elif not self._scope.concerns(folder.source, entry):
                folder.keeps_something = True
            elif rule := self._scope.rule_at(folder.source, paths.join(folder.relative, entry.name), entry):
                folder.keeps_something = True
                path = paths.join(folder.source, entry.name)
                self._tally.left_out(path, entry, rule)
                self._delivery.note_left_out(path)
            else:
                taken.append(entry)
        return taken

    async def _note_incoming(self, folder: Folder, taken: list[Entry], present: dict[bytes, Entry]) -> set[bytes]:
        """Records which names are about to be sent, and returns those that earlier passes were about to send.

        A folder that the job has made needs no such record, because the job has also made everything in it.
        """
        if folder.is_new or self._request.dry_run:
            return set()
        before = await self._log.known.incoming(folder.source) if self._destination.is_resumed else set()
        now = {entry.name for entry in taken if self._may_be_sent(entry, present.get(self._name_of(folder, entry)))}
        if not now <= before:
            await self._log.known.note_incoming(folder.source, now | before)
        return before

    def _may_be_sent(self, entry: Entry, there: Entry | None) -> bool:
        if entry.kind is Kind.FOLDER:
            return False
        if there is None:
            return True
        return not (entry.kind is there.kind is Kind.LINK or self._destination.manners.looks_alike(entry, there))

    def _if_still_valid(self, folder: Folder, entry: Entry, earlier: EarlierOutcome | None) -> EarlierOutcome | None:
        """Returns the entry's earlier outcome if it is still valid. Otherwise, removes the outcome from the journal.

        An outcome is invalid if the entry is a folder, or if it belongs to a file of the same name that a move has
        deleted.
        """
        if earlier and (entry.kind is Kind.FOLDER or earlier.deletion is Deletion.DONE):
            self._log.outcomes.forget(paths.join(folder.source, entry.name))
            return None
        return earlier


def _differs_only_in_time(entry: Entry, there: Entry | None) -> bool:
    return there is not None and entry.kind is Kind.FILE and entry.size == there.size and entry.mtime != there.mtime


def _has_case_twin(name: bytes, spellings: dict[str, bytes]) -> bool:
    """Returns whether another name in the folder differs from `name` only in upper and lower case.

    `spellings` contains the first spelling of each name in the folder. A new name is added to it.
    """
    return spellings.setdefault(_lowered(name), name) != name


def _lowered(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape").lower()
