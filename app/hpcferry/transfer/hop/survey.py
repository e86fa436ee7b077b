"""Writing down what a side holds, for use when it is out of reach."""

import contextlib
import dataclasses

from hpcferry.core import paths
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.errors import FileError, NotFound
from hpcferry.core.tasks import all_of
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.draft import is_temporary
from hpcferry.endpoints.tree import Place, descend
from hpcferry.state.hop_log import Fate
from hpcferry.transfer.hop import markers
from hpcferry.transfer.hop.trip import Trip
from hpcferry.transfer.prepare import resolve_destination, resolve_sources


async def survey_source(trip: Trip, source: Endpoint) -> None:
    hop, tag, scope = trip.hop, trip.record.tag, trip.scope
    trip.record.request = dataclasses.replace(trip.request, sources=await resolve_sources(source, trip.request.sources))
    trip.journal.save_request(trip.record)
    hop.record.marked = trip.moving
    await hop.save()
    trip.tally.begin_pass(*await trip.log.moved_so_far())

    async def take(folder: bytes, relative: bytes, entry: Entry, proven: bool) -> list[Place]:
        path, link = paths.join(folder, entry.name), b""
        try:
            link = await source.read_link(path) if entry.kind is Kind.LINK else b""
            hop.add(folder, relative, entry, link=link, unproven=not proven)
        except FileError as error:
            fail(path, error)
        if entry.kind is Kind.FOLDER:
            return [(path, relative)]
        trip.tally.found(entry.data_size)
        return []

    def fail(path: bytes, error: FileError) -> None:
        folder, name = paths.split(path)
        hop.add(folder, name, Entry(name, Kind.SPECIAL, 0, 0, 0))
        hop.update(path, error=error.words)

    async def look(folder: bytes, relative: bytes) -> list[Place]:
        try:
            entries = [entry for entry in await source.list_folder(folder) if not is_temporary(entry.name, tag)]
        except FileError as error:
            fail(folder, error)
            return []
        if trip.moving:
            await trip.journal.database.flush()  # a marker lies only in a folder that is on record
        proven = not trip.moving or await markers.put(source, folder, markers.inside(tag))
        below = relative.partition(b"/")[2]
        kept = [one for one in entries if not scope.leaves_out(folder, paths.join(below, one.name), one)]
        if len(kept) < len(entries):
            hop.update(folder, fate=Fate.KEEPS)
        found: list[Place] = []
        for first in range(0, len(kept), 256):
            batch = (take(folder, paths.join(relative, one.name), one, proven) for one in kept[first : first + 256])
            found += [place for places in await all_of(batch) for place in places]
        return found

    roots: list[Place] = []
    parents = {paths.parent(path) for path in trip.request.sources}
    proven = {one: not trip.moving or await markers.put(source, one, markers.beside(tag)) for one in parents}

    async def begin(path: bytes) -> None:
        parent, name = paths.split(path)
        try:
            entry = await source.stat(path)
        except FileError as error:
            begun = trip.request.target_of(path) in trip.log.folders or await trip.log.has_arrived(path)
            if not (isinstance(error, NotFound) and trip.moving and begun):  # else it is moved already
                fail(path, error)
            return
        if entry.kind is Kind.FOLDER or not scope.leaves_out(parent, name, entry):
            roots.extend(await take(parent, trip.request.target_name or name, entry, proven[parent]))

    await all_of(map(begin, trip.request.sources))
    await descend(roots, look)
    trip.tally.scanning, hop.record.scanned = False, True
    await hop.save()


async def survey_destination(trip: Trip, destination: Endpoint) -> None:
    """Only to save carrying: whatever cannot be seen now is found out on delivery."""

    def take(relative: bytes, path: bytes, entry: Entry) -> list[Place]:
        if entry.kind is Kind.FILE:
            trip.hop.add_present(relative, entry)
        return [(path, relative)] if entry.kind is Kind.FOLDER else []

    async def look(folder: bytes, relative: bytes) -> list[Place]:
        found: list[Place] = []
        with contextlib.suppress(FileError):
            for entry in await destination.list_folder(folder):
                found += take(paths.join(relative, entry.name), paths.join(folder, entry.name), entry)
        return found

    async def begin(name: bytes) -> list[Place]:
        with contextlib.suppress(FileError):
            return take(name, paths.join(top, name), await destination.stat(paths.join(top, name)))
        return []

    top, missing = await resolve_destination(destination, trip.request.destination.path)
    trip.hop.record.free_space = await destination.free_space(paths.parent(missing[0]) if missing else top)
    names = filter(
        paths.is_plain_name, (trip.request.target_name or paths.basename(one) for one in trip.request.sources)
    )
    await descend([place for places in await all_of(map(begin, names)) for place in places], look)
