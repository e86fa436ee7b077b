"""A visit to the destination: an ordinary pass that takes what the cache has, and puts off the rest."""

import contextlib
import dataclasses

from hpcferry.copy.checksums import shell_sees
from hpcferry.copy.destination.folders import clean_up
from hpcferry.copy.destination.preparation import writing_to
from hpcferry.copy.destination.resolve import (
    MOVED_FOLDER,
    overlap_refusal,
    parents_to_differ_from,
    prove_apart,
    resolve_destination,
)
from hpcferry.copy.gate.receipts import Moment
from hpcferry.copy.items import Run
from hpcferry.copy.walk import Walk
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard
from hpcferry.model.errors import Denied, FileError, MustPause
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.hop import HopEvent
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.last_look import carry_again, changed_copies
from hpcferry.routes.hop.load import Load, still_to_deliver
from hpcferry.routes.hop.trip import Trip
from hpcferry.system.tasks import all_of, both


async def unload(trip: Trip, destination: Endpoint, source: Endpoint | None) -> None:
    """`source` is given if it happens to be in reach too."""
    hop, load = trip.hop, Load(trip)
    await hop.note(HopEvent.DELIVERING)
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
        await hop.note(HopEvent.MORE_WANTED)
    else:
        await clean_up(destination, trip.log, run.tag, keep=trip.log.kept_drafts)
        await hop.note(HopEvent.SOURCES_LEFT if trip.moving else HopEvent.ALL_ARRIVED)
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
