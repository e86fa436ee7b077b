"""Telling whether a file at the destination is the incomplete one that this job was writing in place."""

from hpcferry.copy.items import Item, Run
from hpcferry.journal.job_log import DraftRecord
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.conflicts import OnConflict


async def take_up_part(run: Run, item: Item) -> FileError | None:
    """If the file is ours, it is no conflict, and the item goes on with it. Returns an error if nobody can tell."""
    there, draft = item.existing, run.log.drafts.get(item.target)
    if not draft:
        return None
    # A file gets its source's time last of all. So one that has it is complete, and another job may have moved it here.
    if there and there.kind is Kind.FILE and draft.name == item.name and not there.matches(draft.source):
        fits = await _holds_what_was_written(run, item.target, there, draft)
        if fits and (there.size < draft.source.size or item.entry.unchanged_since(draft.source)):
            item.existing, item.replace = None, False
            return None
        if (fits or not draft.digests) and run.request.on_conflict not in (OnConflict.ASK, OnConflict.OVERWRITE):
            reason = "A file of this name is at the destination, and may be an incomplete copy from this job."
            return FileError(item.source, reason, "If it is, delete it there and retry.")
    run.log.clear_draft(item.target)
    return None


async def _holds_what_was_written(run: Run, path: bytes, there: Entry, draft: DraftRecord) -> bool:
    if not (there.size and draft.digests):
        return not there.size
    try:
        return not await run.destination_sums.differing(path, draft.digests, there.size, in_place=False)
    except FileError:
        return False
