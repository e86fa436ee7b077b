"""Opening a folder at the destination before its contents go in, and finishing it afterwards."""

import contextlib
import stat
from collections.abc import Collection

from hpcferry.copy.destination.attributes import stamp
from hpcferry.copy.destination.resolve import overlap_refusal, prove_apart
from hpcferry.copy.gate.removing import remove_to_replace
from hpcferry.copy.gate.replacing import recover_aside
from hpcferry.copy.items import Folder, Item, Run
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, is_temporary_name, is_temporary_of_job, remove_leftovers
from hpcferry.journal.job_log import FolderRecord, JobLog
from hpcferry.model.errors import Denied, FileError, FolderGone
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.system.tasks import both

_OWNER = stat.S_IRWXU


async def open_folder(run: Run, folder: Folder, item: Item) -> dict[bytes, Entry]:
    """Returns what the destination's folder already holds."""
    existing = None if item.replace else item.existing
    earlier = run.log.folders.get(folder.target)
    if earlier and not earlier.accepted:
        await _require_not_emptied(run, folder, earlier, existing)
    folder.made = made = existing is None or (earlier is not None and earlier.made)
    mode = item.entry.mode & 0o1777
    if existing and not made:
        mode &= existing.mode | ~0o077  # other things may lie in it, so it never becomes more open
    folder.final_mode = mode
    folder.final_mtime = earlier.mtime if earlier and run.moving else item.entry.mtime
    if not run.request.dry_run:
        await run.log.open_folder(folder.target, FolderRecord(made, folder.final_mtime))
        await (_reopen(run, folder, item, existing) if existing else _make(run, folder, item))
    return await list_destination(run, folder.target) if existing else {}


async def _require_not_emptied(run: Run, folder: Folder, earlier: FolderRecord, existing: Entry | None) -> None:
    """A half-made copy that the user has deleted is made again. Any other empty folder may be a mount point."""
    if not await run.log.outcomes.any_arrived_below(folder.source, moved=earlier.made):
        return
    if not existing:
        raise FolderGone(run.destination.label, folder.target, "has gone, with files that had arrived")
    if all(is_temporary_name(entry.name) for entry in await run.destination.first_entries(folder.target)):
        raise FolderGone(run.destination.label, folder.target, "no longer holds the files that had arrived")


async def _make(run: Run, folder: Folder, item: Item) -> None:
    if item.replace and item.existing and item.existing.kind is Kind.LINK:
        await remove_to_replace(run.destination, folder.target, item.existing)
    mode = folder.final_mode | _OWNER
    await run.space.guard(item.folder.target, lambda: run.destination.make_folder(folder.target, mode))


async def _reopen(run: Run, folder: Folder, item: Item, existing: Entry) -> None:
    if existing.mode & _OWNER != _OWNER:
        with contextlib.suppress(FileError):
            await run.destination.set_attributes(folder.target, mode=existing.mode | _OWNER)
    # A move trusts equal files here enough to delete their sources, so each such folder needs its own proof.
    if not run.relay and (run.moving or item.folder.item is None):
        try:
            above = paths.lineage(folder.source) if item.folder.item is None else [folder.source]
            inside = [folder.source] if item.folder.item is None else []
            await discard(run.destination, await prove_apart(run, folder.target, above, inside))
        except Denied:
            if run.moving:
                raise
    if existing.mode & 0o077 & ~folder.final_mode:
        await stamp(run, folder.target, folder.final_mode | _OWNER | existing.mode & stat.S_ISGID, None)


async def list_destination(run: Run, path: bytes, keep: bytes = b"") -> dict[bytes, Entry]:
    """Also clears away what an earlier run left there and cannot be resumed."""
    present = {entry.name: entry for entry in await run.destination.list_folder(path)}
    if run.relay and run.relay.shows_source(present):
        raise overlap_refusal(run, path, "is part of", run.request.sources[0])
    if run.resumed:
        resumable = {draft.name for draft in run.log.drafts.values()}
        await remove_leftovers(run.destination, path, present, run.tag, {keep, *resumable})
    return present


async def finish_folder(run: Run, folder: Folder) -> None:
    for target, draft in list(run.log.drafts.items()):
        # Its source is gone, or no longer needs sending.
        if paths.parent(target) == folder.target and target not in run.log.kept_drafts:
            if is_temporary_of_job(draft.name, run.tag):
                await discard(run.destination, paths.join(folder.target, draft.name))
            run.log.clear_draft(target)
    assert folder.item
    now, _ = await both(run.destination.stat(folder.target), run.require_folder(folder.item.folder))
    if now.kind is not Kind.FOLDER:
        raise FileError(folder.target, "It was replaced by something else during the copy.")
    # Quotas hang on the setgid bit. A chmod by someone outside the group clears it, so avoid a needless one.
    mode = folder.final_mode | now.mode & stat.S_ISGID
    if mode != now.mode or now.mtime != folder.final_mtime:
        await stamp(run, folder.target, None if mode == now.mode else mode, folder.final_mtime)
    if not any(paths.parent(target) == folder.target for target in run.log.kept_drafts):
        run.log.close_folder(folder.target)
    if folder.keeps_something:
        return
    if not run.moving:
        run.log.known.finish_source(folder.source)
    elif run.relay:
        run.relay.hand_over_folder(folder)
    else:
        await run.gate.remove_emptied(folder.source)


async def recover_asides(destination: Endpoint, log: JobLog) -> None:
    for path, aside in await log.asides():
        await recover_aside(destination, path, aside)
        log.clear_aside(path)


async def clean_up(destination: Endpoint, log: JobLog, tag: str, keep: Collection[bytes] = ()) -> None:
    """Removes all of a job's temporary files, except the drafts for the targets in `keep`."""
    if (folders := await log.open_folders()) or await log.asides():
        await destination.settle()
    await recover_asides(destination, log)
    kept = {target: draft.name for target, draft in log.drafts.items() if target in keep}
    for path in folders:
        with contextlib.suppress(FileError):
            names = [entry.name for entry in await destination.list_folder(path)]
            await remove_leftovers(destination, path, names, tag, set(kept.values()))
        if not any(paths.parent(target) == path for target in kept):
            log.close_folder(path)
    for target in log.drafts.keys() - kept.keys():
        log.clear_draft(target)
