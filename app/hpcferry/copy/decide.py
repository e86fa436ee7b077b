"""Deciding what an item needs. These functions are pure: they read nothing and change nothing."""

import enum

from hpcferry.copy.items import Item
from hpcferry.journal.destination_times import is_retimed_copy
from hpcferry.model.errors import FileError, NameTaken
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Manners


class Decision(enum.Enum):
    ENTER = enum.auto()  # list a folder, and make its copy if that is missing
    SEND = enum.auto()
    COMPARE = enum.auto()  # compare the contents, to find out whether the existing entry is a copy
    CHECK_SENT = enum.auto()  # the data was sent outside of the pass
    ALREADY_THERE = enum.auto()
    CONFLICT = enum.auto()


def decide(item: Item, manners: Manners, *, moving: bool) -> Decision:
    kind, existing = item.entry.kind, item.existing
    if item.sent_as:
        return Decision.CHECK_SENT
    if not existing or item.replace:
        return Decision.ENTER if kind is Kind.FOLDER else Decision.SEND
    if item.found_to_differ or existing.kind is not kind:
        return Decision.CONFLICT
    if kind is Kind.FOLDER:
        return Decision.ENTER
    if kind is Kind.LINK:
        return Decision.COMPARE
    # Equal size and time are not enough to delete a source, or to conclude that this job made the copy.
    must_tell_whose = item.may_be_ours and item.can_be_hashed
    if _seems_to_be_a_copy(item, existing, manners):
        return Decision.COMPARE if moving or must_tell_whose else Decision.ALREADY_THERE
    may_have_lost_its_time = not manners.time_step and existing.size == item.entry.size
    return Decision.COMPARE if must_tell_whose and may_have_lost_its_time else Decision.CONFLICT


def obstacle(item: Item, name_error: FileError | None) -> FileError | None:
    """Returns the error that prevents copying an item, or None.

    `name_error` says why the destination does not accept the item's name, if that is so.
    """
    if item.sent_as:
        return None
    if item.problem:
        return FileError(item.source, item.problem)
    if item.entry.kind is Kind.SPECIAL:
        return FileError(item.source, "Left out: it is a pipe, socket or device, not a file.")
    if name_error:
        return name_error
    return NameTaken(item.target) if item.has_case_twin else None


def looks_alike(item: Item, there: Entry, manners: Manners) -> bool:
    """Whether size and time say that the file `there` is a copy of the item."""
    return manners.looks_alike(item.entry, there) or is_retimed_copy(item.folder.retimed, item.entry, there)


def _seems_to_be_a_copy(item: Item, existing: Entry, manners: Manners) -> bool:
    earlier = item.earlier
    # A record without an outcome was written just before a copy's final rename, and that rename may not have happened.
    # `existing` may then still be the old file. So such a record is ignored if the old file is known to differ.
    if earlier and earlier.copy_still_holds(item.entry, existing) and (earlier.outcome or not item.known_to_differ):
        return True
    return looks_alike(item, existing, manners) and not item.known_to_differ
