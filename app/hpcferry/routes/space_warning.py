"""Warns early if a large transfer will not fit, or if its destination is an area where old files are purged."""

import asyncio
import contextlib

from hpcferry.config.presets import Presets
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.storage import find_areas, room_at
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Request
from hpcferry.routes.sides import Sides
from hpcferry.system.tasks import in_thread

LARGE_BYTES = 10_000_000_000
LARGE_FILES = 50_000
_ENOUGH_FILES_TO_JUDGE = 150_000  # the walk does not run much further ahead of the copy


class SpaceWarning:
    def __init__(self, sides: Sides, presets: Presets, tally: Tally) -> None:
        self._sides = sides
        self._presets = presets
        self._tally = tally

    async def watch(self, request: Request, destination: Endpoint) -> None:
        """Warns once about the destination's space, when the walk has found enough files.

        Then waits until cancelled.
        """
        tally = self._tally
        while tally.scanning and tally.counts.files_total < _ENOUGH_FILES_TO_JUDGE:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        size = tally.counts.bytes_total - tally.counts.bytes_done
        files = tally.counts.files_total - tally.counts.files_done
        if (size >= LARGE_BYTES or files >= LARGE_FILES) and not request.migration:
            with contextlib.suppress(FerryError):  # the pass itself deals with a lost connection
                await self._warn(request, destination, size, files)
        await asyncio.Event().wait()

    async def _warn(self, request: Request, destination: Endpoint, size: int, files: int) -> None:
        folder = request.destination.path
        warnings = (await room_at(destination, folder)).shortfalls(size, files)
        if site := await self._sides.site(Side.DESTINATION):
            areas, _ = await find_areas(destination, await in_thread(lambda: self._presets.find(site.preset)))
            if around := [area for area in areas if area.place.path in paths.lineage(folder)]:
                innermost = max(around, key=lambda area: area.place.path)
                warnings += innermost.warnings(self._tally.oldest_mtime)
        if warnings:
            self._tally.warn(f"{request.title}, at {destination.label}: {' '.join(warnings)}")
