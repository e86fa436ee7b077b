"""Opens the copy of a folder before its contents are copied, and finishes it afterwards."""

import contextlib
import stat
from collections.abc import Container, Sequence

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.gate.remove_at_destination import remove_to_replace
from hpcferry.copy.items import Folder, Item
from hpcferry.copy.source.base import PassSource
from hpcferry.endpoints.attributes import set_what_is_possible
from hpcferry.endpoints.temporary import is_temporary_name, remove_leftovers
from hpcferry.journal.job_log import FolderRecord
from hpcferry.model.errors import FileError, FolderGone
from hpcferry.model.files import paths
from hpcferry.model.files.entries import UNKNOWN_TIME, Entry, Kind
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.outcomes import EMPTY_FOLDER
from hpcferry.model.jobs.request import Request
from hpcferry.system.tasks import all_of, both, in_batches

_COPIES_TO_LOOK_FOR = 16
_LOOKUPS_AT_ONCE = 1024
_OWNER = stat.S_IRWXU
_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


async def open_copy(
    folder: Folder,
    item: Item,
    source: PassSource,
    destination: Destination,
    request: Request,
    *,
    few_names: Sequence[bytes] = (),
) -> dict[bytes, Entry]:
    """Makes the folder's copy, or makes the existing copy writable. Returns the entries in the copy.

    If the pass needs only `few_names` of a large folder, the result may lack the other entries.
    """
    existing = None if item.replace else item.existing
    earlier = destination.log.folders.get(folder.target)
    loss = await _loss_since(earlier, folder, existing, destination) if earlier else ""
    if earlier and loss and not earlier.accepted:
        raise FolderGone(destination.endpoint.label, folder.target, loss)
    folder.is_new = existing is None or (earlier is not None and earlier.made)
    folder.final_mode = item.entry.mode & 0o1777
    if existing and not (folder.is_new or request.chmod):  # it may contain other data, so others get no more access
        folder.final_mode &= existing.mode | ~_GROUP_AND_OTHERS
    # A move changes the time of its source folder when it deletes the first file.
    folder.final_mtime = earlier.mtime if earlier and request.is_move else item.entry.mtime
    await destination.note_open(folder.target, FolderRecord(folder.is_new, folder.final_mtime, accepted=bool(loss)))
    if not existing:
        await _make(destination, folder, item)
        return {}
    if existing.mode & _OWNER != _OWNER:
        await set_what_is_possible(destination.endpoint, folder.target, mode=existing.mode | _OWNER)
    await source.require_apart(folder, item, destination)
    if existing.mode & _GROUP_AND_OTHERS & ~folder.final_mode and destination.endpoint.folders:
        await destination.set_attributes(folder.target, folder.final_mode | _OWNER | existing.mode & stat.S_ISGID)
    if few_names and (present := await _look_up(folder.target, few_names, destination)) is not None:
        return present
    return await list_copy(folder.target, source, destination)


async def _look_up(path: bytes, names: Sequence[bytes], destination: Destination) -> dict[bytes, Entry] | None:
    """Returns the folders among the names. Returns None if only a listing of the whole folder can tell enough."""
    endpoint = destination.endpoint
    # Only a file system looks up a name cheaply. On one that ignores case, the result may be another name's file.
    if not endpoint.links or destination.manners.ignores_case:
        return None
    present: dict[bytes, Entry] = {}

    async def look(name: bytes) -> None:
        if entry := await endpoint.find(paths.join(path, name)):
            present[name] = entry

    try:
        await in_batches(look, names, _LOOKUPS_AT_ONCE)
    except FileError:
        return None
    return present if all(entry.kind is Kind.FOLDER for entry in present.values()) else None


async def _loss_since(earlier: FolderRecord, folder: Folder, existing: Entry | None, destination: Destination) -> str:
    """Returns in words what has happened to the folder's copy, if it has lost the files that had arrived in it.

    The cause may be a disk that was unmounted or mounted. If the job itself made the copy, only moved files count. So
    a half-made copy that the user has deleted is made again.
    """
    outcomes = destination.log.outcomes
    if not await outcomes.any_arrived_below(folder.source, moved=earlier.made):
        return ""
    if not existing:
        return "has gone, with files that had arrived"
    is_empty = all(is_temporary_name(entry.name) for entry in await destination.endpoint.first_entries(folder.target))
    # A folder that was there before the job may be a mount point. Its disk then brings other files, and hides ours.
    may_be_covered = not earlier.made and await outcomes.any_arrived_below(folder.source, moved=True)
    if is_empty or (may_be_covered and await _lacks_latest_copies(folder, destination)):
        return "no longer holds the files that had arrived"
    return ""


async def _lacks_latest_copies(folder: Folder, destination: Destination) -> bool:
    """Whether none of the latest copies below the folder is there. Copies that a conflict has renamed do not count."""
    log = destination.log

    def has_own_name(source: bytes) -> bool:
        decisions = filter(None, map(log.decisions.get, paths.lineage(source)))
        return all(decision.choice is not OnConflict.RENAME for decision in decisions)

    async def is_there(source: bytes, copy: Entry) -> bool:
        with contextlib.suppress(FileError):
            now = await destination.endpoint.stat(folder.target + source[len(folder.source) :])
            return now.matches(copy) or now.kind is copy.kind is Kind.LINK  # the journal has no size for a link
        return False

    latest = await log.outcomes.latest_copies_below(folder.source, _COPIES_TO_LOOK_FOR)
    found = await all_of(is_there(source, copy) for source, copy in latest.items() if has_own_name(source))
    return bool(found) and not any(found)


async def _make(destination: Destination, folder: Folder, item: Item) -> None:
    if item.to_replace and item.to_replace.kind is Kind.LINK:
        await remove_to_replace(destination.endpoint, folder.target, item.to_replace)
    if folders := destination.endpoint.folders:
        mode = folder.final_mode | _OWNER
        await destination.space.guard(item.folder.target, lambda: folders.make_folder(folder.target, mode))


async def list_copy(
    path: bytes,
    source: PassSource,
    destination: Destination,
    keep: bytes = b"",
    *,
    wanted: Container[bytes] | None = None,
) -> dict[bytes, Entry]:
    """Lists a folder at the destination. If `wanted` is given, only those names need their true time and mode.

    If the job was resumed, it also removes the job's temporary files there, except the file named `keep` and the files
    of uploads that can continue.
    """
    endpoint = destination.endpoint
    entries = await (endpoint.list_folder(path) if wanted is None else endpoint.list_roughly(path, wanted))
    present = {entry.name: entry for entry in entries}
    source.require_not_listed(path, present)
    if destination.is_resumed:
        resumable = {destination.endpoint.temporary_name_in(draft.token) for draft in destination.log.drafts.values()}
        await remove_leftovers(destination.endpoint, path, present, destination.tag, {keep, *resumable})
    return present


async def finish_copy(folder: Folder, item: Item, destination: Destination) -> None:
    """Gives the copy its final time and permissions."""
    endpoint, log = destination.endpoint, destination.log
    for target, draft in list(log.drafts.items()):
        if paths.parent(target) == folder.target and target not in log.kept_drafts:
            await endpoint.discard_upload(target, draft.token)  # its source is gone, or no longer needs sending
            log.clear_draft(target)
    if endpoint.folders:
        await _set_final_attributes(folder, item, destination)
    elif not (folder.keeps_something or await endpoint.find(folder.target)):
        if not await log.outcomes.any_below(folder.source):  # otherwise those outcomes say why it is empty
            log.outcomes.note_left_out(folder.source, item.entry, EMPTY_FOLDER)
        folder.keeps_something = True
    if not any(paths.parent(target) == folder.target for target in log.kept_drafts):
        log.close_folder(folder.target)


async def _set_final_attributes(folder: Folder, item: Item, destination: Destination) -> None:
    now, _ = await both(destination.endpoint.stat(folder.target), destination.require_folder(item.folder))
    if now.kind is not Kind.FOLDER:
        raise FileError(folder.target, "It was replaced by something else during the copy.")
    # Quotas depend on the setgid bit. A chmod by someone outside the group clears it, so a needless chmod is avoided.
    mode = folder.final_mode | now.mode & stat.S_ISGID
    mtime = now.mtime if folder.final_mtime == UNKNOWN_TIME else folder.final_mtime
    if mode != now.mode or mtime != now.mtime:
        await destination.set_attributes(folder.target, None if mode == now.mode else mode, mtime)
