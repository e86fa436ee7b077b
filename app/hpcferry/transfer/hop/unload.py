"""A visit to the destination: an ordinary pass that takes what the cache has, and puts off the rest."""

import contextlib
import dataclasses

from hpcferry.core import paths
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.errors import Denied, FileError, MustPause
from hpcferry.core.hop import Happening
from hpcferry.core.locations import Location
from hpcferry.core.tasks import all_of, both
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.draft import discard
from hpcferry.transfer.folders import clean_up
from hpcferry.transfer.gate.receipts import Moment
from hpcferry.transfer.hop import markers
from hpcferry.transfer.hop.last_look import carry_again, changed_copies
from hpcferry.transfer.hop.load import Load, still_to_deliver
from hpcferry.transfer.hop.trip import Trip
from hpcferry.transfer.prepare import (
    MOVED_FOLDER,
    overlap_refusal,
    parents_to_differ_from,
    prove_apart,
    resolve_destination,
)
from hpcferry.transfer.run import Run
from hpcferry.transfer.scan import Walk
from hpcferry.transfer.verify import shell_sees
from hpcferry.transfer.writing import writing_to


async def unload(trip: Trip, destination: Endpoint, source: Endpoint | None) -> None:
    """`source` is given if it happens to be in reach too."""
    hop, load = trip.hop, Load(trip)
    await hop.note(Happening.DELIVERING)
    folder, missing = await resolve_destination(destination, trip.request.destination.path)
    if trip.record.begun and folder != trip.request.destination.path:
        raise MustPause(*MOVED_FOLDER)
    trip.record.request = dataclasses.replace(trip.request, destination=Location(trip.request.destination.site, folder))
    run = trip.run(load, destination, load)
    if not trip.has_current_look:
        await hop.take_back_all()
    trip.last_look = None
    await trip.log.load()
    moved, handed = await trip.log.outcomes.moved_so_far(), await hop.handed_over()
    trip.tally.begin_pass(moved[0] + handed[0], moved[1] + handed[1])
    found = await all_of(map(hop.find, trip.request.sources))
    sources: dict[bytes, Entry] = {entry.path: entry for entry in found if entry and still_to_deliver(entry)}
    usable = {entry.path: entry for entry in found if entry and not entry.error}

    if trip.moving:
        await _refuse_if_inside_source(run)
    async with writing_to(run, missing, usable) as present:
        load.destination_clock_ahead = run.manners.clock.ahead_of_ours
        if trip.moving:
            run.destination_shell_proven = await shell_sees(destination, folder, run.tag)
        elif source and usable:
            load.proven_apart = await _prove_apart(trip.run(source, destination), sources)
        await both(Walk(run).run(sources, present), run.destination_folder.remember())
        changed = await changed_copies(trip, destination, shell_proven=run.destination_shell_proven)
    load.postponed += sum(carry_again(trip, file) for file in changed)
    trip.last_look = Moment.now()

    hop.record.passes += 1
    hop.record.loads += hop.record.has_load
    hop.record.has_load, hop.record.load_size = False, 0
    if load.postponed:
        hop.record.free_space = await destination.free_space(folder)
        await hop.note(Happening.MORE_WANTED)
    else:
        await clean_up(destination, trip.log, run.tag, keep=trip.log.kept_drafts)
        await hop.note(Happening.SOURCES_LEFT if trip.moving else Happening.ALL_ARRIVED)
    await trip.cache.drop(trip.record.id)


async def _refuse_if_inside_source(run: Run) -> None:
    folder = run.request.destination.path

    async def marked(above: bytes) -> bool:
        with contextlib.suppress(FileError):
            return await run.destination.find(paths.join(above, markers.inside(run.tag))) is not None
        return False

    if any(await all_of(map(marked, paths.lineage(folder)))):
        raise overlap_refusal(run, folder, "lies inside", run.request.sources[0])
    if await run.destination.find(paths.join(folder, markers.beside(run.tag))):
        raise overlap_refusal(run, folder, "is the same folder as", paths.parent(run.request.sources[0]))


async def _prove_apart(run: Run, sources: dict[bytes, Entry]) -> bool:
    folders = [path for path, entry in sources.items() if entry.kind is Kind.FOLDER]
    with contextlib.suppress(Denied):
        marker = await prove_apart(run, run.request.destination.path, parents_to_differ_from(run.request), folders)
        await discard(run.destination, marker)
        return True
    return False
