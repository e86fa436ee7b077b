"""Gives a file its final name. An existing file is replaced only if it is the file that the job decided to replace."""

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.gate.remove_at_destination import remove_to_replace
from hpcferry.copy.items import Item
from hpcferry.endpoints.abilities import Renaming
from hpcferry.endpoints.base import Endpoint, Readable
from hpcferry.endpoints.presigned import PartVersions, PresignedUpload, ReadsBack
from hpcferry.endpoints.upload import Metadata, Upload
from hpcferry.journal.job_log import JobLog
from hpcferry.model.errors import FileError, NameTaken, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import Segment


async def commit(upload: Upload, sealed: Entry | None, replacing: Entry | None) -> Entry:
    """Commits a verified upload, and returns the file under its final name. `sealed` is what `seal` has returned."""
    copy = await upload.commit(replacing) or sealed
    assert copy
    return copy


async def give_final_name(upload: Upload, item: Item, sealed: Entry | None, log: JobLog) -> Entry:
    try:
        return await commit(upload, sealed, item.to_replace)
    except FileError:
        log.outcomes.forget(item.source)  # the arrival may be on record already
        raise


async def commit_presigned(
    upload: PresignedUpload, metadata: Metadata, sent: PartVersions, item: Item, reads_back: ReadsBack
) -> Entry:
    """Commits an upload whose parts a center has sent, and returns the file under its final name."""
    return await upload.commit(metadata, sent, item.to_replace, reads_back)


async def make_room_in_place(item: Item, old: Entry, source: Readable, part: Segment, destination: Destination) -> None:
    """Deletes the old file before writing in place. First checks that the source file can be read."""
    reader = await source.open_reader(item.source, part.size)
    try:
        await reader.read(part.start, min(1, part.size))
    finally:
        reader.release()
    await remove_to_replace(destination.endpoint, item.target, old)


async def rename_into_place(destination: Destination, draft: bytes, target: bytes, replacing: Entry | None) -> None:
    """Renames `draft` to its final name `target`. `replacing` is the existing entry that may be replaced.

    Use this for a link or a file that has a temporary name, but was not written through an `Upload`.
    """
    await _renaming(destination.endpoint, target).put_in_place(draft, target, replacing, destination.rules)


async def rename_to_free_name(endpoint: Endpoint, old: bytes, new: bytes) -> None:
    """Renames `old` to `new`. Raises `NameTaken` if `new` exists, and never replaces anything."""
    await _renaming(endpoint, old).rename_to_free_name(old, new)


async def rename_in_folder(endpoint: Endpoint, old: bytes, new: bytes) -> None:
    """Like `rename_to_free_name`, but `new` may be another spelling of `old` on a disk that ignores case or accents.

    There the entry itself takes up the new name, so it is renamed twice. The name in between is an ordinary one, which
    no job would remove as a temporary file after a crash.
    """
    try:
        await rename_to_free_name(endpoint, old, new)
    except NameTaken:
        folder, name = paths.split(new)
        if paths.folded(old) != paths.folded(new):
            raise
        if any(entry.name == name for entry in await endpoint.list_roughly(folder)):
            raise
        between = old + b".renaming"
        await rename_to_free_name(endpoint, old, between)
        try:
            await rename_to_free_name(endpoint, between, new)
        except FileError:
            await rename_to_free_name(endpoint, between, old)
            raise


async def put_back(endpoint: Endpoint, aside: bytes, path: bytes, copy: Entry) -> None:
    """Restores the old file from `aside` to `path`, after another program has replaced it for this job.

    `copy` is the new file as it was last seen. Raises `FileError` if the new file has changed since.
    """
    renaming = _renaming(endpoint, path)
    if not (await endpoint.stat(path)).matches(copy):
        raise FileError(aside, "The old file is kept under this name, because the new one has been changed.")
    if renaming.replaces_atomically:
        await renaming.replace(aside, path)
    else:
        await endpoint.remove(path)
        await renaming.rename_to_free_name(aside, path)


async def recover_asides(endpoint: Endpoint, log: JobLog) -> None:
    """Finishes or undoes each replacement that has stopped between its two renames."""
    for path, aside in await log.asides():
        await _renaming(endpoint, path).recover_aside(path, aside)
        log.clear_aside(path)


def _renaming(endpoint: Endpoint, path: bytes) -> Renaming:
    if not endpoint.renaming:
        raise Unsupported(path, f"{endpoint.label} cannot rename files.")
    return endpoint.renaming
