"""Permanently deletes the files and folders that the user has named."""

import asyncio

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.text import counted
from hpcferry.system.tasks import all_of

_AT_ONCE = 256


async def remove_trees(endpoint: Endpoint, targets: list[bytes]) -> None:
    """Deletes the targets with all their contents. Links are removed, never followed.

    If an item cannot be deleted, the other items are still deleted, and an error is raised at the end.
    """
    failures: list[FileError] = []
    listings = asyncio.Semaphore(16)

    async def remove(path: bytes, entry: Entry | None) -> bool:
        try:
            if (entry or await endpoint.stat(path)).kind is not Kind.FOLDER:
                await endpoint.remove(path)
                return True
            async with listings:
                children = await endpoint.list_roughly(path)
            gone = []
            for first in range(0, len(children), _AT_ONCE):
                batch = children[first : first + _AT_ONCE]
                gone += await all_of(remove(paths.join(path, child.name), child) for child in batch)
            if all(gone) and endpoint.folders:
                await endpoint.folders.remove_folder(path)
            return all(gone)
        except NotFound:
            return True
        except FileError as error:
            failures.append(error)
            return False

    await all_of(remove(path, None) for path in targets)
    if failures:
        first = failures[0]
        raise FileError(first.path, first.reason, f"{counted(len(failures), 'item')} could not be deleted.")
