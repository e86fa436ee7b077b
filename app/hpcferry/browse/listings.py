"""Lists folders for a pane. If a site cannot be reached, a remembered listing is shown."""

import asyncio
import contextlib
import dataclasses
import os
import posixpath
from collections.abc import Callable
from pathlib import Path

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sites import Sites
from hpcferry.journal import listings
from hpcferry.journal.database import Database
from hpcferry.model.errors import FileError, TurnedAway, Unreachable, WrongNetwork
from hpcferry.model.events import Listing
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.files.search import in_natural_order
from hpcferry.system.tasks import SharedTask, both, in_thread

_PROBE_SECONDS = 4  # the timeout for a site that needs a VPN, since such a site is often unreachable
_EARLY_SECONDS = 0.25
_EARLY_ENTRIES = 200

OnFirstRows = Callable[[Listing], None]  # receives the first rows of a folder that is slow to list


def has_permissions(place: Location, endpoint: Endpoint) -> bool:
    """On this computer, even Windows has one permission: a file can be read-only."""
    return not place.site or (endpoint.traits.has_permission_bits and endpoint.attributes is not None)


class Browser:
    def __init__(self, sites: Sites, database: Database, config: Path | None) -> None:
        self._sites = sites
        self._database = database
        self._config = config
        self._scope = os.fsencode(config or "")

    async def list_now(
        self, place: Location, probe_timeout: float | None = None, early: OnFirstRows | None = None
    ) -> Listing:
        endpoint = await self._sites.for_browsing(place.site, self._config, probe_timeout)
        with contextlib.ExitStack() as meanwhile:
            meanwhile.callback(SharedTask(endpoint.favor_browsing()).task.cancel)
            return await self._list(endpoint, place, early)

    async def _list(self, endpoint: Endpoint, place: Location, early: OnFirstRows | None) -> Listing:
        path = await endpoint.resolve(place.path)
        entry, free_space = await both(endpoint.stat(path), endpoint.free_space(path))
        if entry.kind is not Kind.FOLDER:
            raise FileError(place.path, "This is not a folder.")
        has_modes = has_permissions(place, endpoint)

        async def tell_early(early: OnFirstRows) -> None:
            await asyncio.sleep(_EARLY_SECONDS)
            if len(first := await endpoint.first_entries(path)) >= _EARLY_ENTRIES:
                early(
                    Listing(
                        Location(place.site, path),
                        in_natural_order(first),
                        free_space,
                        partial=True,
                        has_permissions=has_modes,
                    )
                )

        with contextlib.ExitStack() as meanwhile:
            if early:
                meanwhile.callback(SharedTask(tell_early(early)).task.cancel)
            entries = await endpoint.list_folder(path)
            ordered = await in_thread(lambda: in_natural_order(entries))
            return Listing(Location(place.site, path), ordered, free_space, has_permissions=has_modes)

    async def list_or_recall(self, place: Location, *, try_site: bool, early: OnFirstRows | None = None) -> Listing:
        if not place.site:
            return await self.list_now(place, None, early)
        vpn = (await self._sites.named(place.site)).vpn
        problem = None
        if try_site or self._sites.is_connected(place.site):
            try:
                listing = await self.list_now(place, _PROBE_SECONDS if vpn else None, early)
            except Unreachable as error:
                problem = error
            else:
                await listings.remember(self._database, self._scope, place.path, listing)
                return listing
        normalized = Location(place.site, posixpath.normpath(place.path or b"~"))
        recalled = await listings.recall(self._database, self._scope, normalized)
        if problem and not (recalled or vpn):
            raise problem
        listing = recalled or Listing(normalized, [], None, offline=True)
        return dataclasses.replace(
            listing, problem=problem if isinstance(problem, WrongNetwork | TurnedAway) or not vpn else None
        )
