"""Deleting a sync's extras: the entries at the destination that the user has agreed to delete."""

from collections.abc import Sequence

from hpcferry.copy.gate.remove_at_destination import remove_as_seen
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.attributes import made_writable
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.system.tasks import in_batches

Extra = tuple[bytes, Entry]  # a path at the destination, and the entry as the comparison has shown it


async def remove_extras(destination: Endpoint, extras: Sequence[Extra], tally: Tally) -> None:
    """Deletes the extras: first the files, and then the folders, deepest first.

    An entry that has changed since the comparison is not deleted, and neither is its folder.
    """
    link_check = LinkCheck(destination)

    async def remove(extra: Extra) -> None:
        path, entry = extra
        try:
            is_removed = await remove_as_seen(destination, path, entry, link_check)
        except NotFound:
            if entry.kind is Kind.SPECIAL and await _is_listed(destination, path):
                tally.found_failed(path, FileError(path, "It could not be deleted, because no path leads to it."))
            return
        except FileError as error:
            tally.found_failed(path, FileError(path, f"It could not be deleted. {error.reason}"))
            return
        if entry.kind is Kind.FOLDER:
            return
        if is_removed:
            tally.extra_deleted(path)
        else:
            tally.warn("Some extras are kept, because they have changed since the comparison.")

    folders_by_depth: dict[int, list[Extra]] = {}
    for path, entry in extras:
        if entry.kind is Kind.FOLDER:
            folders_by_depth.setdefault(path.count(b"/"), []).append((path, entry))
    async with made_writable(destination, {paths.parent(path) for path, _ in extras}):
        await in_batches(remove, [(path, entry) for path, entry in extras if entry.kind is not Kind.FOLDER])
        for depth in sorted(folders_by_depth, reverse=True):
            await in_batches(remove, folders_by_depth[depth])


async def _is_listed(destination: Endpoint, path: bytes) -> bool:
    """A store lists a key such as a//b under a made-up name, by which it cannot be found."""
    folder, name = paths.split(path)
    try:
        return any(entry.name == name for entry in await destination.list_roughly(folder))
    except NotFound:
        return False
    except FileError:
        return True
