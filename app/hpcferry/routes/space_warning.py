"""Warning early that a large transfer will not fit, or will lie where it is purged."""

import asyncio
import contextlib

from hpcferry.copy.items import Run
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.storage import find_areas, room_at
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.system.tasks import in_thread

LARGE_BYTES = 10_000_000_000
LARGE_FILES = 50_000
_SCANNED_ENOUGH = 150_000  # the scan does not run much further ahead of the copy


async def watch_room(run: Run) -> None:
    """Never ends."""
    tally = run.tally
    while tally.scanning and tally.counts.files_total < _SCANNED_ENOUGH:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    counts = tally.counts
    size, files = counts.bytes_total - counts.bytes_done, counts.files_total - counts.files_done
    if (size >= LARGE_BYTES or files >= LARGE_FILES) and not run.request.migration:
        with contextlib.suppress(FerryError):  # the pass itself deals with a lost link
            await _warn(run, size, files)
    await asyncio.Event().wait()


async def _warn(run: Run, size: int, files: int) -> None:
    destination, folder = run.destination, run.request.destination.path
    warnings = (await room_at(destination, folder)).shortfalls(size, files)
    if isinstance(destination, SftpEndpoint):
        site = await run.services.sites.named(destination.label)
        areas, _ = await find_areas(destination, await in_thread(lambda: run.services.presets.find(site.preset)))
        inside = [area for area in areas if area.place.path in paths.lineage(folder)]
        warnings += max(inside, key=lambda area: area.place.path).warnings(run.tally.oldest) if inside else []
    if warnings:
        run.tally.warn(f"{run.request.title}, at {destination.label}: {' '.join(warnings)}")
