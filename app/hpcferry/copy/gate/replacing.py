"""Giving a file its name. Nothing is replaced but the very file that was decided on."""

import asyncio
import contextlib
import weakref
from typing import Protocol

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import temporary_name
from hpcferry.model.errors import FileError, NameTaken, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.manners import Manners

_UNKNOWN_MANNERS = Manners()
_names_in_use: weakref.WeakValueDictionary[tuple[object, str, str], asyncio.Lock] = weakref.WeakValueDictionary()


class AsideLog(Protocol):
    """Keeps on disk which old files are out of their place."""

    async def note_aside(self, path: bytes, aside: bytes) -> None: ...

    def clear_aside(self, path: bytes) -> None: ...


async def rename_to_free_name(endpoint: Endpoint, old: bytes, new: bytes, manners: Manners = _UNKNOWN_MANNERS) -> None:
    """Raises `NameTaken` rather than replace anything.

    Without hard links, even a rename that refuses is a look and then a rename. So names that a disk may take for
    the same, such as `Run.log` and `run.log`, take turns.
    """
    key = asyncio.get_running_loop(), endpoint.label, paths.folded(new)
    async with _names_in_use.setdefault(key, asyncio.Lock()):
        if not manners.rename_refuses and await endpoint.find(new):
            raise NameTaken(new)
        await endpoint.rename(old, new)


class Replacer:
    def __init__(self, endpoint: Endpoint, manners: Manners, tag: str, log: AsideLog) -> None:
        self._endpoint, self._manners, self._tag, self._log = endpoint, manners, tag, log

    async def put_in_place(self, draft: bytes, target: bytes, replacing: Entry | None) -> None:
        """Gives a checked draft its final name. `replacing` is the file there as it was when that was decided."""
        endpoint = self._endpoint
        present = await endpoint.find(target) if replacing else None
        if not (present and replacing):
            await rename_to_free_name(endpoint, draft, target, self._manners)
        elif not present.unchanged_since(replacing):
            raise FileError(target, "It changed while its replacement was on the way.", "Retry to decide anew.")
        elif endpoint.replaces_atomically:
            await endpoint.replace(draft, target)
        else:
            await self._replace_in_two_steps(draft, target)

    async def _replace_in_two_steps(self, draft: bytes, target: bytes) -> None:
        aside = paths.join(paths.parent(target), temporary_name(self._tag, b"old"))
        await self._log.note_aside(target, aside)
        failure = None
        try:
            await self._endpoint.rename(target, aside)
            await rename_to_free_name(self._endpoint, draft, target, self._manners)
        except FileError as error:
            failure = error
        try:
            await recover_aside(self._endpoint, target, aside)
        except FileError as error:
            raise FileError(aside, "The old file is kept under this name.", "Retry to put it in order.") from error
        self._log.clear_aside(target)
        if failure:
            raise failure


async def recover_aside(endpoint: Endpoint, path: bytes, aside: bytes) -> None:
    """Finishes or undoes a replacement that stopped between its two renames."""
    with contextlib.suppress(NotFound):
        if await endpoint.find(path):
            await endpoint.remove(aside)
        else:
            await endpoint.rename(aside, path)


async def put_back(endpoint: Endpoint, aside: bytes, path: bytes, copy: Entry) -> None:
    """Undoes a replacement that another program has made for us. `copy` is the new file, as it was seen."""
    if not (await endpoint.stat(path)).matches(copy):
        raise FileError(aside, "The old file is kept under this name, because the new one has been changed.")
    if endpoint.replaces_atomically:
        await endpoint.replace(aside, path)
    else:
        await endpoint.remove(path)
        await rename_to_free_name(endpoint, aside, path)
