"""Settling one conflict: by an earlier answer, by the job's policy, or by asking."""

import dataclasses

from hpcferry.copy.items import Item, Run
from hpcferry.journal.deliveries import DAMAGED
from hpcferry.journal.job_log import ConflictDecision
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict, can_replace, decide, other_names
from hpcferry.model.questions import ResolveConflict

_WORDS = {Kind.FILE: "file", Kind.FOLDER: "folder", Kind.LINK: "link", Kind.SPECIAL: "special file"}


async def settle_conflict(run: Run, item: Item) -> bool:
    """Changes the item so that it can go ahead, or returns False if it is to be skipped."""
    existing = item.existing
    assert existing
    decision = run.log.decisions.get(item.source)
    if run.log.deliveries and not decision:
        delivery = await run.log.deliveries.of(item.source)
        if not (delivery and delivery.copy_is_untouched(existing)):
            if delivery and delivery.copy_is_edited(item.entry, existing):
                return False
            if delivery and delivery.copy_seems_damaged(item.entry, existing):
                raise FileError(item.source, *DAMAGED)
            both = delivery and not delivery.source_is_unchanged(item.entry)
            reason = "It has changed at both centers" if both else "Something else has this name at the destination"
            raise FileError(item.source, f"{reason}, and was left alone.", "Rename one of them, and catch up again.")
    if item.name != item.first_name:
        decision = await _record(run, item, OnConflict.RENAME, existing)  # the new name is taken as well
    elif not decision or (decision.existing_size, decision.existing_mtime) != (existing.size, existing.mtime):
        choice = decide(run.request.on_conflict, item.entry, existing)
        if choice is OnConflict.ASK:
            decision = await _record(run, item, await _ask(run, item, existing), existing)
        elif choice is OnConflict.RENAME:
            decision = await _record(run, item, choice, existing)
        else:
            decision = ConflictDecision(choice, item.name, existing.size, existing.mtime)

    if decision.choice is OnConflict.RENAME:
        item.name, item.existing = decision.name, item.folder.present.get(decision.name)
    elif decision.choice is OnConflict.OVERWRITE:
        _require_as_shown(run, item, existing)
        if not can_replace(item.entry, existing):
            if run.scope.make_room and await run.scope.make_room(run.destination, item.source):
                item.existing = None
                return True
            raise FileError(
                item.source,
                f"A {_WORDS[existing.kind]} of this name is in the way, and a {_WORDS[item.entry.kind]} "
                "never replaces one.",
                "Rename one of them.",
            )
        item.replace = True
    return decision.choice is not OnConflict.SKIP


def _require_as_shown(run: Run, item: Item, existing: Entry) -> None:
    differing, earlier = run.scope.differing, item.earlier
    ours = earlier and (earlier.size, earlier.copy_mtime) == (existing.data_size, existing.mtime)
    if differing and not (ours or run.log.deliveries or differing.has_shown(item.source, existing)):
        reason = "It has changed at the destination since the comparison, and was left alone."
        raise FileError(item.source, reason, "Sync again to see it as it is now.")


async def _ask(run: Run, item: Item, existing: Entry) -> OnConflict:
    request = run.request
    source, target = Location(request.source_site, item.source), Location(request.destination.site, item.target)
    question = ResolveConflict(run.record.id, source, target, item.entry, existing)
    if request.dry_run or not (answer := await run.services.asker.ask(question)):
        raise FileError(
            item.source,
            f"A different {_WORDS[existing.kind]} of this name is at the destination, and was left alone.",
            "Retry and choose what to do (in a script: --on-conflict).",
        )
    if answer.for_all:
        set_policy(run, answer.choice)
    choice = decide(answer.choice, item.entry, existing)
    return await _ask(run, item, existing) if choice is OnConflict.ASK else choice


def set_policy(run: Run, policy: OnConflict) -> None:
    run.record.request = dataclasses.replace(run.request, on_conflict=policy, offer_update=False)
    run.journal.save_request(run.record)


async def _record(run: Run, item: Item, choice: OnConflict, existing: Entry) -> ConflictDecision:
    name = _second_name(run, item) if choice is OnConflict.RENAME else item.name
    decision = ConflictDecision(choice, name, existing.size, existing.mtime)
    await run.log.note_decision(item.source, decision)
    return decision


def _second_name(run: Run, item: Item) -> bytes:
    """A free name, or the one under which an earlier job already put this very file."""
    folder = item.folder
    for name in other_names(item.first_name):
        there = folder.present.get(name)
        usable = there is None or run.looks_alike(item, there)
        if usable and name != item.name and name not in folder.names:
            folder.names.add(name)
            return name
    raise AssertionError
