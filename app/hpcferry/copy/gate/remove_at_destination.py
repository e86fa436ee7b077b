"""Removing something at a destination that was decided on earlier, if it is still as it was seen then."""

import contextlib

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import ChangedMeanwhile, FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.system.tasks import both


async def remove_as_seen(endpoint: Endpoint, path: bytes, seen: Entry, link_check: LinkCheck | None = None) -> bool:
    """Returns False if the entry stays, because it has changed or is a folder that still holds something."""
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
    """For a replacement that cannot be made by a rename."""
    with contextlib.suppress(NotFound):
        if not await remove_as_seen(endpoint, path, seen):
            raise ChangedMeanwhile(path)


async def remove_if_empty(endpoint: Endpoint, folder: bytes) -> None:
    """For a folder that a job has made and does not need after all."""
    with contextlib.suppress(FileError):
        if endpoint.folders:
            await endpoint.folders.remove_folder(folder)
