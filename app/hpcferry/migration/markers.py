"""Proving that a destination is a second copy: on a shared disk, it may be the source under another name.

While the proof runs, each destination holds a marker file, which must not be visible from the source.
No step needs both centers at the same time.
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
async def _keeping_attributes(endpoint: Endpoint, folder: bytes) -> AsyncIterator[None]:
    """Makes a folder writable for the `with` block, and then restores its time and its permissions."""
    before = await endpoint.stat(folder)
    failure = None
    async with made_writable(endpoint, [folder]):
        try:
            yield
        except FileError as error:
            failure = error
    await set_what_is_possible(endpoint, folder, mtime=before.mtime)
    if failure:
        raise failure


async def put(session: MigrationSession, place: Location, destination: Endpoint) -> None:
    """Puts a marker file into `place`. A failure is ignored here, because `has_stayed` detects it later."""
    progress = session.progress
    with contextlib.suppress(FileError):
        folder = await destination.resolve(place.path)
        earlier = progress.markers.get(str(place))
        name = paths.basename(earlier.path) if earlier else temporary_name(progress.id, b"probe")
        progress.markers[str(place)] = marker = Location(place.site, paths.join(folder, name))
        await session.save()
        if not await destination.find(marker.path):
            async with _keeping_attributes(destination, folder):
                await destination.write_small(marker.path, b"")


async def overlap(session: MigrationSession, place: Location, folder: bytes, source: Endpoint) -> str:
    """Returns a sentence on how `place` overlaps the source's `folder`, or an empty string if they are separate."""
    if not (marker := session.progress.markers.get(str(place))):
        return ""
    found = await find_marker(source, marker.path, not_in=paths.lineage(folder), not_below=[folder])
    return f"It {found.relation} {shown(found.folder)} at the source." if found else ""


async def has_stayed(session: MigrationSession, place: Location, destination: Endpoint) -> bool:
    """Whether the marker is still at the destination.

    Without the marker, it proves nothing that the source did not show it. If `place` itself is missing, no proof is
    needed and the result is True.
    """
    try:
        folder = await destination.resolve(place.path)
        marker = session.progress.markers.get(str(place))
        await destination.stat(folder)
        return bool(marker and await destination.find(paths.join(folder, paths.basename(marker.path))))
    except FileError as error:
        return isinstance(error, NotFound)


async def remove_all(session: MigrationSession) -> None:
    """Removes the markers at all connected sites. The other markers stay on record, to be removed later."""

    async def remove(marker: bytes, destination: Endpoint) -> None:
        if await destination.find(marker):
            async with _keeping_attributes(destination, paths.parent(marker)):
                await remove_temporary(destination, marker)

    for place, marker in list(session.progress.markers.items()):
        if await session.if_connected(marker, functools.partial(remove, marker.path)):
            del session.progress.markers[place]
