"""Removes an entry at the destination, but only if it has not changed since the decision to remove it."""

import contextlib

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import ChangedMeanwhile, FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.system.tasks import both


async def remove_as_seen(endpoint: Endpoint, path: bytes, seen: Entry, link_check: LinkCheck | None = None) -> bool:
    """Removes an entry and returns True. Returns False instead if it has changed, or is a folder with contents."""
    now, _ = await both(endpoint.stat(path), (link_check or LinkCheck(endpoint)).require(paths.parent(path)))
    if seen.kind is now.kind is Kind.FOLDER:
        if not endpoint.folders or await endpoint.list_folder(path):
            return False
        await endpoint.folders.remove_folder(path)
        return True
    if not now.matches(seen):
        return False
    await endpoint.remove(path, now.version)
    return True


async def remove_to_replace(endpoint: Endpoint, path: bytes, seen: Entry) -> None:
    """Removes an entry that cannot be replaced by a rename. Raises `ChangedMeanwhile` if the entry has changed."""
    with contextlib.suppress(NotFound):
        if not await remove_as_seen(endpoint, path, seen):
            raise ChangedMeanwhile(path)


async def remove_if_empty(endpoint: Endpoint, folder: bytes) -> None:
    """Removes a folder that the job has made but does not need, if the folder is empty. Ignores errors."""
    with contextlib.suppress(FileError):
        if endpoint.folders:
            await endpoint.folders.remove_folder(folder)
