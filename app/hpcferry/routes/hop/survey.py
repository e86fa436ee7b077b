"""Writing down what a side holds, for use when it is out of reach."""

import contextlib
import dataclasses

from hpcferry.copy.destination.known_folder import DestinationFolder
from hpcferry.copy.destination.resolve import resolve_destination
from hpcferry.copy.source.known_folders import note_listing
from hpcferry.copy.source.named import resolve_sources
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import is_temporary_of_job
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.locations import Location
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.hop_log import MoveState
from hpcferry.routes.hop.trip import Trip
from hpcferry.system.tasks import all_of, both


async def survey_source(trip: Trip, source: Endpoint) -> None:
    hop, tag, scope = trip.hop, trip.record.tag, trip.scope
    trip.record.request = await resolve_sources(source, trip.request, trip.services.asker, trip.tally)
    trip.journal.save_request(trip.record)
    scope.filter = trip.request.filter(trip.record.created)
    folders, gate = trip.folders_at(source), trip.gate_at(source)
    named = await folders.find_named()
    hop.record.marked = trip.moving
    await hop.save()
    trip.tally.begin_pass(*await trip.log.outcomes.moved_so_far())

    def is_taken(folder: bytes, relative: bytes, entry: Entry) -> bool:
        """`relative` is the entry's path below the named source."""
        if not scope.concerns(folder, entry):
            return False
        if rule := scope.rule_against(relative, entry):
            trip.tally.left_out(paths.join(folder, entry.name), entry, rule)
        return not rule

    async def take(folder: bytes, relative: bytes, entry: Entry, proven: bool) -> list[Place]:
        path, link = paths.join(folder, entry.name), b""
        try:
            if isinstance(entry, Unreadable):
                raise FileError(path, entry.reason)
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
            entries = [entry for entry in await folders.list(folder) if not is_temporary_of_job(entry.name, tag)]
        except FileError as error:
            fail(folder, error)
            return []
        if trip.moving:
            await trip.journal.database.flush()  # a marker lies only in a folder that is on record
        proven = not trip.moving or await markers.put(source, gate, folder, markers.inside(tag))
        below = relative.partition(b"/")[2]
        kept = [one for one in entries if is_taken(folder, paths.join(below, one.name), one)]
        note_listing(trip.log.known, folder, entries, kept)
        if len(kept) < len(entries):
            hop.update(folder, fate=MoveState.KEEPS)
        found: list[Place] = []
        for first in range(0, len(kept), 256):
            batch = (take(folder, paths.join(relative, one.name), one, proven) for one in kept[first : first + 256])
            found += [place for places in await all_of(batch) for place in places]
        return found

    roots: list[Place] = []
    parents = {paths.parent(path) for path in trip.request.sources}
    proven = {one: not trip.moving or await markers.put(source, gate, one, markers.beside(tag)) for one in parents}

    async def begin(path: bytes) -> None:
        (parent, name), entry = paths.split(path), named[path]
        if isinstance(entry, FileError):
            fail(path, entry)
        elif entry.kind is Kind.FOLDER or is_taken(parent, name, entry):
            roots.extend(await take(parent, trip.request.name_of(path), entry, proven[parent]))

    await all_of(map(begin, named))
    await descend(roots, look)
    await folders.note_inodes([path for path, _ in roots])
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
    known = DestinationFolder(destination, trip.log)
    await known.recognize(dataclasses.replace(trip.request, destination=Location(destination.label, top)), missing)
    trip.hop.record.free_space, _ = await both(
        destination.free_space(paths.parent(missing[0]) if missing else top), known.remember()
    )
    names = filter(paths.is_plain_name, map(trip.request.name_of, trip.request.sources))
    await descend([place for places in await all_of(map(begin, names)) for place in places], look)
