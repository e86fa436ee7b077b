"""Removing something at a destination that was decided on earlier, if it is still as it was seen then."""

import contextlib

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.system.tasks import both


async def remove_as_seen(endpoint: Endpoint, path: bytes, seen: Entry, link_free: LinkCheck | None = None) -> bool:
    """False if it stays: because it has changed, or is a folder that still holds something."""
    now, _ = await both(endpoint.stat(path), (link_free or LinkCheck(endpoint)).require(paths.parent(path)))
    if seen.kind is now.kind is Kind.FOLDER:
        if await endpoint.list_folder(path):
            return False
        await endpoint.remove_folder(path)
        return True
    if not now.matches(seen):
        return False
    await endpoint.remove(path)
    return True


async def remove_to_replace(endpoint: Endpoint, path: bytes, seen: Entry) -> None:
    """For a replacement that cannot be made by a rename."""
    with contextlib.suppress(NotFound):
        if not await remove_as_seen(endpoint, path, seen):
            raise FileError(path, "It changed while its replacement was on the way.", "Retry to decide anew.")


async def remove_if_empty(endpoint: Endpoint, folder: bytes) -> None:
    """For a folder that a job has made and does not need after all."""
    with contextlib.suppress(FileError):
        await endpoint.remove_folder(folder)
