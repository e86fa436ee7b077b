"""Finds out whether a file at the destination is an incomplete copy that this job was writing in place."""

import dataclasses

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.items import Item
from hpcferry.journal.job_log import DraftRecord
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.conflicts import OnConflict


async def take_up_partial_file(item: Item, destination: Destination, policy: OnConflict) -> Item:
    """Returns the item, without its conflict if the existing file is this job's own incomplete copy.

    The item then resumes that copy. Raises `FileError` if the file's origin is unclear, unless `policy` is to ask or to
    overwrite.
    """
    there, draft = item.existing, destination.log.drafts.get(item.target)
    if not draft or draft.token != item.target:
        return item
    # Only a file that does not match its source can be incomplete, because a copy gets its source's time last.
    # A matching file may be from another job.
    if there and there.kind is Kind.FILE and not there.matches(draft.source):
        fits = await _holds_what_was_written(destination, item.target, there, draft)
        if fits and (there.size < draft.source.size or item.entry.unchanged_since(draft.source)):
            return dataclasses.replace(item, existing=None, replace=False)
        if (fits or not draft.digests) and policy not in (OnConflict.ASK, OnConflict.OVERWRITE):
            reason = "A file of this name is at the destination, and may be an incomplete copy from this job."
            raise FileError(item.source, reason, "If it is, delete it there and retry.")
    destination.log.clear_draft(item.target)
    return item


async def _holds_what_was_written(destination: Destination, path: bytes, there: Entry, draft: DraftRecord) -> bool:
    if not (there.size and draft.digests):
        return not there.size
    try:
        return not await destination.checksums.differing(path, draft.digests, there.size, at_site=False)
    except FileError:
        return False
