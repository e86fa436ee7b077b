"""Finds out what a server really does. Servers differ widely, and some do harm where they should refuse."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from hpcferry.endpoints.base import TrialResult
from hpcferry.endpoints.temporary import temporary_name
from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import TEMPORARY, Api, Call
from hpcferry.endpoints.webdav.plain_requests import (
    delete_ours,
    discard,
    file_deletion,
    make_folder,
    move,
    time_header,
)
from hpcferry.endpoints.webdav.reader import FileReader
from hpcferry.endpoints.webdav.server_hash import ASK_FOR_HASH, hashes_in, hashes_of
from hpcferry.model.errors import Denied, FileError, NameTaken, OutOfSpace, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.manners import Manners
from hpcferry.system.tasks import SharedTask, all_of, all_settled

T = TypeVar("T")

EXPECT_CONTINUE = {"Expect": "100-continue"}
_TRIAL_TIME = 1_700_000_003
_TRIAL_DATA = b"abcdef"
_CONTINUE_SECONDS = 10  # a server that does not know Expect never asks for the body
_ONCE = frozenset({429, 503})  # a trial may well be answered with another error, which need not be waited out


class Trials:
    """Runs each trial once for each login, when its result is first needed. It uses a temporary name in `folder`."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._results: dict[str, SharedTask[Any]] = {}

    async def takes_ranges(self, folder: bytes, tag: str) -> bool:
        """Whether PUT with Content-Range writes into a file. Some servers replace the whole file instead."""
        return await self._once("ranges", self._takes_ranges, folder, tag, False)

    async def redirects_uploads(self, folder: bytes, tag: str) -> bool:
        """Whether the server sends an upload to a data server, if we wait for its answer before we send the body."""
        return await self._once("redirects", self._redirects_uploads, folder, tag, False)

    async def hash_name(self, folder: bytes, tag: str) -> str:
        """Returns the checksum that the server was seen to compute rightly, or an empty text."""
        return await self._once("hash", self._hash_name, folder, tag, "")

    async def renames_with(self, text: bytes, folder: bytes, tag: str) -> bool:
        """Whether MOVE keeps this text in the new name. WsgiDAV cuts the name off at a question mark, for example."""
        return await self._once(f"name {text!r}", lambda probe: self._renames_with(text, probe), folder, tag, False)

    async def guards_folders(self, folder: bytes, *, has_etag: bool) -> bool:
        """Whether the server refuses our DELETE for a file if the name belongs to a folder."""
        etag = '"of-a-file"' if has_etag else ""
        return await self._once(f"guard {etag}", lambda probe: self._guards_folders(etag, probe), folder, "any", False)

    async def _once(self, key: str, trial: Callable[[bytes], Awaitable[T]], folder: bytes, tag: str, safe: T) -> T:
        """Returns `safe` if the trial cannot be made in this folder. The next caller then tries again."""
        if key not in self._results:
            self._results[key] = self._api.start_unstoppable(trial(_probe_in(folder, tag)))
        running: SharedTask[T] = self._results[key]
        try:
            return await running.result()
        except Exception as error:
            if self._results.get(key) is running:
                del self._results[key]
            if isinstance(error, FileError | OutOfSpace):
                return safe
            raise

    @contextlib.asynccontextmanager
    async def _removing(self, *probes: bytes) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await all_of(discard(self._api, probe) for probe in probes)

    async def _takes_ranges(self, probe: bytes) -> bool:
        async with self._removing(probe):
            await self._api.call(Call("PUT", probe))
            for start in (4, 0, 2):
                headers = {"Content-Range": f"bytes {start}-{start + 1}/*"}
                call = Call("PUT", probe, headers, _TRIAL_DATA[start : start + 2])
                if not (await self._api.send(call, waits_out=_ONCE)).is_ok:
                    return False
            reader = FileReader(self._api, probe, 0, b"")
            try:
                return await reader.read(0, 2 * len(_TRIAL_DATA)) == _TRIAL_DATA
            finally:
                reader.release()

    async def _redirects_uploads(self, probe: bytes) -> bool:
        async with self._removing(probe):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CONTINUE_SECONDS):
                    call = Call("PUT", probe, EXPECT_CONTINUE, _TRIAL_DATA, is_long=True)
                    reply = await self._api.send(call, waits_out=_ONCE)
                    return reply.is_ok and reply.url != self._api.root.url_of(probe)
        return False

    async def _hash_name(self, probe: bytes) -> str:
        async with self._removing(probe):
            reply = await self._api.call(Call("PUT", probe, ASK_FOR_HASH, _TRIAL_DATA))
            found = hashes_in(reply.headers) or await hashes_of(self._api, probe, is_nextcloud=False)
        right = (
            name for name in found if found[name] == hashlib.new(name, _TRIAL_DATA, usedforsecurity=False).digest()
        )
        return max(right, default="")

    async def _renames_with(self, text: bytes, probe: bytes) -> bool:
        folder, name = paths.split(probe)
        # Whatever the server makes of this name, it still begins with the name of the probe.
        new = probe + b".probe" + text + b"x.probe"
        try:
            await self._api.call(Call("PUT", probe))
            await move(self._api, probe, new)
        except FileError:
            await discard(self._api, probe)
            raise
        if await listing.find(self._api, new):
            await discard(self._api, new)
            return True
        for entry in await listing.list_folder(self._api, folder):
            if entry.name.startswith(name):
                await discard(self._api, paths.join(folder, entry.name))
        return False

    async def _guards_folders(self, etag: str, probe: bytes) -> bool:
        await make_folder(self._api, probe)
        reply = await self._api.send(file_deletion(probe, etag), waits_out=_ONCE)
        if not await listing.find(self._api, probe):
            return False
        await delete_ours(self._api, probe, is_folder=True)
        return reply.status not in TEMPORARY  # a passing failure is no guard


def _probe_in(folder: bytes, tag: str) -> bytes:
    return paths.join(folder, temporary_name(tag, b"probe"))


async def try_out(api: Api, folder: bytes, tag: str, *, may_rename: bool) -> TrialResult | None:
    """Finds the manners of one folder. Without `may_rename`, the path is one that MOVE would get wrong."""
    first, second, third = (_probe_in(folder, tag) for _ in range(3))
    made = {first, second}
    forbidden = []
    try:
        await all_settled(api.call(Call("PUT", probe, time_header(_TRIAL_TIME))) for probe in (first, second))
        upper_case = paths.join(folder, paths.basename(first).upper())
        stamped, twin = await all_settled([listing.stat(api, first), listing.find(api, upper_case)])
        rename_refuses = False
        try:
            if may_rename:
                made.add(third)
                await move(api, first, third)
                made.remove(first)
                await move(api, third, second)
        except NameTaken:
            rename_refuses = True
        except (Denied, Unsupported):
            forbidden.append("renaming")
        try:
            await delete_ours(api, second)
        except (Denied, Unsupported):
            forbidden.append("deleting")
        made.remove(second)
    except FileError:
        return None
    finally:
        await all_of(discard(api, probe) for probe in made)
    manners = Manners(
        rename_refuses=rename_refuses,
        ignores_case=twin is not None,
        time_step=int(stamped is not None and stamped.mtime == _TRIAL_TIME),
        keeps_modes=False,
        clock=api.client.clock,
    )
    return TrialResult(manners, tuple(forbidden))
