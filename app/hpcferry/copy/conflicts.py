"""Settling a conflict: by an earlier answer, by the job's policy, or by asking the user."""

import dataclasses

from hpcferry.copy.decide import looks_alike
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.gate.extras import remove_extras
from hpcferry.copy.items import Item
from hpcferry.copy.links import require_link_may_replace
from hpcferry.copy.scope import SyncSelection
from hpcferry.copy.source.base import PassSource
from hpcferry.copy.tally import Tally
from hpcferry.journal.job_log import ConflictDecision
from hpcferry.journal.migrated_files import DAMAGED, Deliveries
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict, can_replace, choice_for, other_names
from hpcferry.model.questions import Asker, ResolveConflict

_WORDS = {Kind.FILE: "file", Kind.FOLDER: "folder", Kind.LINK: "link", Kind.SPECIAL: "special file"}


class ConflictResolver:
    def __init__(
        self,
        job: StoredJob,
        selection: SyncSelection | None,
        source: PassSource,
        destination: Destination,
        asker: Asker,
        tally: Tally,
    ) -> None:
        self._job = job
        self._request = job.request
        self._log = job.log
        self._selection = selection
        self._source = source
        self._destination = destination
        self._asker = asker
        self._tally = tally
        self.policy = job.request.on_conflict  # changes when the user gives one answer for all conflicts

    async def settle(self, item: Item) -> Item | None:
        """Settles a conflict, and returns the item with the decision applied, or None if the item is to be skipped.

        Raises `FileError` if the item fails.
        """
        existing = item.existing
        assert existing
        await self._fetch_listings(item)
        earlier = self._log.decisions.get(item.source)
        if self._log.deliveries and not earlier and await _keeps_edited_copy(self._log.deliveries, item, existing):
            return None
        decision = await self._decide(item, existing, earlier)
        item = dataclasses.replace(item, found_to_differ=False)
        if decision.choice is OnConflict.RENAME:
            there = item.folder.present.get(decision.name)
            return dataclasses.replace(
                item, name=decision.name, existing=there, renamed_from=item.renamed_from or item.name
            )
        if decision.choice is OnConflict.OVERWRITE:
            return await self._as_replacement(item, existing)
        return None

    async def _fetch_listings(self, item: Item) -> None:
        """Lists the item's folder and its copy again, if their listings are no longer in memory.

        That happens, for example, when only a checksum has shown the conflict.
        """
        folder = item.folder
        if not folder.names:
            copies = await self._destination.endpoint.list_folder(folder.target)
            folder.present = {entry.name: entry for entry in copies}
            folder.names = {entry.name for entry in await self._source.files.list_folder(folder.source)}

    # Choosing

    async def _decide(self, item: Item, existing: Entry, earlier: ConflictDecision | None) -> ConflictDecision:
        if item.renamed_from:  # the new name is taken as well
            return await self._record(item, OnConflict.RENAME, existing)
        if earlier and (earlier.existing_size, earlier.existing_mtime) == (existing.size, existing.mtime):
            return earlier
        choice = choice_for(self.policy, item.entry, existing)
        if self._request.watch and self.policy is OnConflict.NEWER:
            if _is_earlier_copy(item, existing):
                choice = OnConflict.OVERWRITE
            elif choice is OnConflict.OVERWRITE and self._was_edited(item, existing):
                reason = "It has changed at the source, but so has its copy, which was left alone."
                raise FileError(item.source, reason, "Rename or delete the copy to get the new file.")
        if choice is OnConflict.ASK:
            return await self._record(item, await self._ask(item, existing), existing)
        if choice is OnConflict.RENAME:
            return await self._record(item, choice, existing)
        return ConflictDecision(choice, item.name, existing.size, existing.mtime)

    def _was_edited(self, item: Item, existing: Entry) -> bool:
        """Whether a copy is newer than it was when the job made it or found it there."""
        earlier, manners = item.earlier, self._destination.manners
        if not earlier or earlier.mtime is None:
            return False
        if earlier.copy_mtime is not None:
            return existing.mtime > earlier.copy_mtime
        if not manners.time_step:  # the job knows only the source's time, which this copy never had
            return existing.data_size != earlier.size
        return existing.mtime > earlier.mtime and not manners.keeps_time(earlier.mtime, existing.mtime)

    async def _ask(self, item: Item, existing: Entry) -> OnConflict:
        request = self._request
        source, target = Location(request.source_site, item.source), Location(request.destination.site, item.target)
        question = ResolveConflict(self._job.id, source, target, item.entry, existing)
        choice = OnConflict.ASK
        while choice is OnConflict.ASK:
            answer = None if request.dry_run or request.unattended else await self._asker.ask(question)
            if not answer:
                advice = "Retry and choose what to do (in a script: --on-conflict)."
                if request.watch:
                    advice = "Rename one of them."
                elif request.unattended:
                    advice = "Retry and choose what to do, or change the saved job's setting for taken names."
                raise FileError(
                    item.source,
                    f"A different {_WORDS[existing.kind]} of this name is at the destination, and was left alone.",
                    advice,
                )
            if answer.for_all:
                self.policy = answer.choice
                self._job.store_answer(on_conflict=answer.choice, offer_update=False)
            choice = choice_for(answer.choice, item.entry, existing)
        return choice

    async def _record(self, item: Item, choice: OnConflict, existing: Entry) -> ConflictDecision:
        name = self._other_name(item) if choice is OnConflict.RENAME else item.name
        decision = ConflictDecision(choice, name, existing.size, existing.mtime)
        await self._log.note_decision(item.source, decision)
        return decision

    def _other_name(self, item: Item) -> bytes:
        """Returns a free name, or the name under which an earlier job has already put this very file."""
        folder = item.folder

        def is_usable(name: bytes) -> bool:
            if name == item.name or name in folder.names:
                return False
            return name not in folder.present or looks_alike(item, folder.present[name], self._destination.manners)

        name = next(filter(is_usable, other_names(item.renamed_from or item.name)))
        folder.names.add(name)
        return name

    # Replacing

    async def _as_replacement(self, item: Item, existing: Entry) -> Item:
        self._require_as_compared(item, existing)
        if not can_replace(item.entry, existing):
            await self._remove_what_is_in_the_way(item, existing)
            return dataclasses.replace(item, existing=None)
        if item.entry.kind is Kind.LINK:
            await self._require_sync_may_replace_with_link(item, existing)
        return dataclasses.replace(item, replace=True)

    def _require_as_compared(self, item: Item, existing: Entry) -> None:
        """In a sync, raises `FileError` if the file to replace has changed since the comparison.

        A copy that the job itself has made may still be replaced.
        """
        if not self._selection or self._log.deliveries or self._selection.has_shown(item.source, existing):
            return
        if not _is_own_copy(item, existing):
            reason = "It has changed at the destination since the comparison, and was left alone."
            raise FileError(item.source, reason, "Sync again to see it as it is now.")

    async def _require_sync_may_replace_with_link(self, item: Item, existing: Entry) -> None:
        if not self._selection or self._request.migration or existing.kind is not Kind.FILE:
            return
        if item.source not in self._selection.in_the_way:
            # Check this first. The advice to use --delete is wrong if the link may never replace the file.
            await require_link_may_replace(item, existing, self._source, self._destination)
            reason = "It is a link, but the destination has a file of this name, which was left alone."
            raise FileError(item.source, reason, "To replace that file, sync with deleting (--delete).")

    async def _remove_what_is_in_the_way(self, item: Item, existing: Entry) -> None:
        """Deletes the entry that has the item's name at the destination, or raises `FileError`.

        Only a sync deletes it, and only if the user has agreed to deleting.
        """
        endpoint = self._destination.endpoint
        if self._selection and item.source in self._selection.in_the_way:
            await remove_extras(endpoint, self._selection.in_the_way[item.source], self._tally)
            if not await endpoint.find(item.target):
                return
        there, ours = _WORDS[existing.kind], _WORDS[item.entry.kind]
        reason = f"A {there} of this name is in the way, and a {ours} never replaces one."
        raise FileError(item.source, reason, "Rename one of them.")


def _is_own_copy(item: Item, existing: Entry) -> bool:
    earlier = item.earlier
    return earlier is not None and (earlier.size, earlier.copy_mtime) == (existing.data_size, existing.mtime)


def _is_earlier_copy(item: Item, existing: Entry) -> bool:
    """Whether a file is an earlier state of the source, although it is no older. A log can grow within one second."""
    has_grown = existing.mtime == item.entry.mtime and existing.size < item.entry.size
    return existing.kind is item.entry.kind is Kind.FILE and (has_grown or _is_own_copy(item, existing))


async def _keeps_edited_copy(deliveries: Deliveries, item: Item, existing: Entry) -> bool:
    """Returns True if a migration must skip the item, because the user has edited the migration's copy.

    Returns False if that copy is untouched and may be replaced. Raises `FileError` in all other cases.
    """
    delivery = await deliveries.of(item.source)
    if delivery and delivery.copy_is_untouched(existing):
        return False
    if delivery and delivery.copy_is_edited(item.entry, existing):
        return True
    if delivery and delivery.copy_seems_damaged(item.entry, existing):
        raise FileError(item.source, *DAMAGED)
    both_changed = delivery and not delivery.source_is_unchanged(item.entry)
    reason = "It has changed at both centers" if both_changed else "Something else has this name at the destination"
    raise FileError(item.source, f"{reason}, and was left alone.", "Rename one of them, and copy the changes again.")
