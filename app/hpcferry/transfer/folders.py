"""Opening a folder at the destination before its contents go in, and finishing it afterwards."""

import contextlib
import stat

from hpcferry.core import paths
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.errors import Denied, FileError, NotFound
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.draft import discard, recover_aside, remove_leftovers
from hpcferry.state.job_log import FolderRecord, JobLog
from hpcferry.transfer.attributes import stamp
from hpcferry.transfer.prepare import overlap_refusal, prove_apart
from hpcferry.transfer.run import Folder, Item, Run

_OWNER = stat.S_IRWXU


async def open_folder(run: Run, folder: Folder, item: Item) -> dict[bytes, Entry]:
    """Returns what the destination's folder already holds."""
    existing = None if item.replace else item.existing
    earlier = run.log.folders.get(folder.target)
    made = existing is None or (earlier is not None and earlier.made)
    mode = item.entry.mode & 0o1777
    if existing and not made:
        mode &= existing.mode | ~0o077  # other things may lie in it, so it never becomes more open
    folder.final_mode = mode
    folder.final_mtime = earlier.mtime if earlier and run.moving else item.entry.mtime
    if not run.request.dry_run:
        await run.log.open_folder(folder.target, FolderRecord(made, folder.final_mtime))
        await (_reopen(run, folder, item, existing) if existing else _make(run, folder, item))
    return await list_destination(run, folder.target) if existing else {}


async def _make(run: Run, folder: Folder, item: Item) -> None:
    if item.replace and (link := await run.destination.find(folder.target)) and link.kind is Kind.LINK:
        await run.destination.remove(folder.target)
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
        if paths.parent(target) == folder.target:  # its source is gone, or no longer needs sending
            await discard(run.destination, paths.join(folder.target, draft.name))
            run.log.clear_draft(target)
    now = await run.destination.stat(folder.target)
    if now.kind is not Kind.FOLDER:
        raise FileError(folder.target, "It was replaced by something else during the copy.")
    # Quotas hang on the setgid bit. A chmod by someone outside the group clears it, so avoid a needless one.
    mode = folder.final_mode | now.mode & stat.S_ISGID
    if mode != now.mode or now.mtime != folder.final_mtime:
        await stamp(run, folder.target, None if mode == now.mode else mode, folder.final_mtime)
    run.log.close_folder(folder.target)
    if run.moving and not folder.keeps_something:
        if run.relay:
            run.relay.hand_over_folder(folder)
        else:
            await remove_emptied(run.live_source, folder.source)


async def remove_emptied(source: Endpoint, folder: bytes) -> None:
    try:
        await source.remove_folder(folder)
    except NotFound:
        return
    except FileError as error:
        reason = error.reason if isinstance(error, Denied) else "Something new has appeared in it."
        raise FileError(folder, f"Its contents were moved, but the folder stays. {reason}") from error


async def recover_asides(destination: Endpoint, log: JobLog) -> None:
    for path, aside in await log.asides():
        await recover_aside(destination, path, aside)
        log.clear_aside(path)


async def clean_up(destination: Endpoint, log: JobLog, tag: str) -> None:
    """Remove all of a job's temporary files."""
    if (folders := await log.open_folders()) or await log.asides():
        await destination.settle()
    await recover_asides(destination, log)
    for path in folders:
        with contextlib.suppress(FileError):
            names = [entry.name for entry in await destination.list_folder(path)]
            await remove_leftovers(destination, path, names, tag)
        log.close_folder(path)
    for target in list(log.drafts):
        log.clear_draft(target)
