"""Going through a tree, many folders at a time, without following links."""

import asyncio
import unicodedata
from collections.abc import Awaitable, Callable, Iterable

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError
from hpcferry.system.tasks import SharedLookup, first_of, with_workers

Place = tuple[bytes, bytes]  # a folder's absolute path, and its path relative to the top of the tree


async def descend(
    roots: Iterable[Place], visit: Callable[[bytes, bytes], Awaitable[Iterable[Place]]], at_once: int = 32
) -> None:
    """Calls `visit` for each root, and then for each folder that a visit returns."""
    waiting: asyncio.LifoQueue[Place] = asyncio.LifoQueue()

    async def work_on(place: Place) -> None:
        for below in await visit(*place):
            waiting.put_nowait(below)
        waiting.task_done()

    for root in roots:
        waiting.put_nowait(root)
    await first_of([waiting.join(), with_workers(waiting.get, work_on, at_once)])


def _composed(path: bytes) -> str:
    """Returns the path in Unicode's composed form. Some disks return accents as separate characters."""
    return unicodedata.normalize("NFC", path.decode("utf-8", "surrogateescape"))


class LinkCheck:
    """Checks that no folder in a path has been replaced by a link since the path was listed.

    A check `for_reading` accepts links if the job follows them, but not a folder that is missing. A check before a
    change never accepts links.
    """

    def __init__(self, endpoint: Endpoint, *, for_reading: bool = False) -> None:
        self._is_needed = endpoint.traits.follows_links
        self._accepts_links = for_reading and endpoint.traits.shows_link_targets
        self._resolve = SharedLookup(endpoint.resolve)

    async def require(self, folder: bytes) -> None:
        """Asks the site again, and raises `FileError` if the folder is missing or is reached through a link."""
        if not self._is_needed:
            return
        real = await self._resolve(folder)
        if not self._accepts_links and real != folder and _composed(real) != _composed(folder):
            raise FileError(
                folder, "This is no longer a folder, so what was in it is left alone.", "Retry to look anew."
            )
