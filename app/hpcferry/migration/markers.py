"""Proving that a destination is a second copy: on a shared disk, it may be the source under another name.

A marker lies in each destination while the proof runs, and the source must not show it. No step needs both centers.
"""

import contextlib
import functools
from collections.abc import AsyncIterator

from hpcferry.copy.overlap import find_marker
from hpcferry.endpoints.attributes import made_writable, set_what_is_possible
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import remove_temporary, temporary_name
from hpcferry.migration.session import MigrationSession
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown


@contextlib.asynccontextmanager
async def _unnoticed(endpoint: Endpoint, folder: bytes) -> AsyncIterator[None]:
    """The folder keeps its time and its permissions."""
    before, failure = await endpoint.stat(folder), None
    async with made_writable(endpoint, [folder]):
        try:
            yield
        except FileError as error:
            failure = error
    await set_what_is_possible(endpoint, folder, mtime=before.mtime)
    if failure:
        raise failure


async def put(session: MigrationSession, place: Location, destination: Endpoint) -> None:
    """If that fails, `has_stayed` tells."""
    progress = session.progress
    with contextlib.suppress(FileError):
        folder, earlier = await destination.resolve(place.path), progress.markers.get(str(place))
        name = paths.basename(earlier.path) if earlier else temporary_name(progress.id)
        progress.markers[str(place)] = marker = Location(place.site, paths.join(folder, name))
        await session.save()
        if not await destination.find(marker.path):
            async with _unnoticed(destination, folder):
                await destination.write_small(marker.path, b"")


async def overlap(session: MigrationSession, place: Location, folder: bytes, source: Endpoint) -> str:
    """How `place` stands to the source's `folder`, unless they are apart."""
    if not (marker := session.progress.markers.get(str(place))):
        return ""
    found = await find_marker(source, marker.path, not_in=paths.lineage(folder), not_below=[folder])
    return f"It {found.relation} {shown(found.folder)} at the source." if found else ""


async def has_stayed(session: MigrationSession, place: Location, destination: Endpoint) -> bool:
    """If it is not there, the source's not showing it has proved nothing. A place that is missing needs no proof."""
    try:
        folder, marker = await destination.resolve(place.path), session.progress.markers.get(str(place))
        await destination.stat(folder)
        return bool(marker and await destination.find(paths.join(folder, paths.basename(marker.path))))
    except FileError as error:
        return isinstance(error, NotFound)


async def remove_all(session: MigrationSession) -> None:
    """Those out of reach stay on record."""

    async def remove(marker: bytes, destination: Endpoint) -> None:
        if await destination.find(marker):
            async with _unnoticed(destination, paths.parent(marker)):
                await remove_temporary(destination, marker)

    for place, marker in list(session.progress.markers.items()):
        if await session.if_connected(marker, functools.partial(remove, marker.path)):
            del session.progress.markers[place]
