"""One pass of a job, from two connected sides to its last file. After any interruption a new pass begins."""

import asyncio
import dataclasses
from collections.abc import Callable

from hpcferry.copy.batches import sides_for_bundles
from hpcferry.copy.checksums import shell_sees
from hpcferry.copy.destination.folders import clean_up
from hpcferry.copy.destination.preparation import list_present, writing_to
from hpcferry.copy.destination.resolve import MOVED_FOLDER, resolve_destination
from hpcferry.copy.gate.sources import lock_again
from hpcferry.copy.items import Run
from hpcferry.copy.source.named import resolve_sources
from hpcferry.copy.walk import Walk
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.model.errors import FileError, MustPause
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action
from hpcferry.routes.space_warning import watch_room
from hpcferry.system.tasks import SharedTask, all_of, both, first_of


async def run_pass(run: Run, waiting: Callable[[str | None], None]) -> None:
    """`waiting` is told why the job stands still, and None when it moves again."""
    clock = None if run.request.dry_run else SharedTask(run.live_source.clock())
    missing = await resolve_request(run)
    await take_turn(run.journal, run.record, waiting)
    await run.log.load()
    await lock_again(run.live_source, run.log)
    run.tally.begin_pass(*await run.log.outcomes.moved_so_far())
    sources = await _find_sources(run)
    if not clock:
        run.manners = await run.times.manners_at(run.request.destination.path)
        await Walk(run).run(sources, {} if missing else await list_present(run, sources, b""))
        return

    has_folders = any(entry.kind is Kind.FOLDER for entry in sources.values())
    # Bundles need this proof, and it takes ten round trips. It ends by itself, since a cancel would leave its file.
    proof = SharedTask(run.source_shell_is_sound()) if has_folders and sides_for_bundles(run) else None
    async with writing_to(run, missing, sources) as present:
        run.source_clock = await clock.result()
        if sources:
            await both(_transfer(run, sources, present), _remember_folders(run, sources))
    if proof:
        await proof.result()
    await lock_again(run.live_source, run.log)
    if not run.resumed and not run.tally.counts.files_failed:
        run.log.close_folder(run.request.destination.path)
    await clean_up(run.destination, run.log, run.tag, keep=run.log.kept_drafts)


async def resolve_request(run: Run) -> list[bytes]:
    """Gives the job's request absolute paths. Returns the folders that are missing on the way to its destination."""
    before = run.request
    (folder, missing), request = await both(
        resolve_destination(run.destination, before.destination.path),
        resolve_sources(run.live_source, before, run.services.asker, run.tally),
    )
    if run.resumed and (request.sources, folder) != (before.sources, before.destination.path):
        raise MustPause(*MOVED_FOLDER)
    run.record.request = dataclasses.replace(request, destination=Location(before.destination.site, folder))
    run.scope.filter = run.request.filter(run.record.created)
    return missing


async def _transfer(run: Run, sources: dict[bytes, Entry], present: dict[bytes, Entry]) -> None:
    if run.moving:
        parents = {paths.parent(path) for path in sources}
        run.destination_shell_proven = await shell_sees(run.destination, run.request.destination.path, run.tag)
        run.source_shell_proven = all(await all_of(shell_sees(run.live_source, parent, run.tag) for parent in parents))
    if run.carrier:
        await run.carrier.prepare()
    await first_of([Walk(run).run(sources, present), watch_room(run)])


async def _remember_folders(run: Run, sources: dict[bytes, Entry]) -> None:
    new_folders = [
        path
        for path, entry in sources.items()
        if entry.kind is Kind.FOLDER and run.request.target_of(path) not in run.log.folders
    ]
    await both(run.destination_folder.remember(), run.source_folders.note_inodes(new_folders))


async def job_in_the_way(journal: Journal, record: JobRecord) -> int | None:
    """If there is none, this job's paths are now reserved."""
    request = record.request
    targets = list(map(request.target_of, request.sources))
    if not request.action.writes:
        return await journal.claim(record.id, [], [*targets, *request.sources])
    writes = [*targets, *request.sources] if request.action is Action.MOVE else targets
    return await journal.claim(record.id, writes, request.sources)


async def take_turn(journal: Journal, record: JobRecord, waiting: Callable[[str | None], None]) -> None:
    while other := await job_in_the_way(journal, record):
        if await journal.blocks_while_stopped(other):
            at_a_center = await journal.runs_at_a_center(other)
            why = "was left running at a center" if at_a_center else "has originals left to delete"
            raise MustPause(
                f"Job {other} works on the same folders, and {why}.",
                "Resume or cancel that job, and then resume this one.",
            )
        waiting(f"Waiting for job {other}, which works on the same folders.")
        await asyncio.sleep(0.5)
    waiting(None)


async def _find_sources(run: Run) -> dict[bytes, Entry]:
    found: dict[bytes, Entry] = {}
    for path, entry in (await run.source_folders.find_named()).items():
        if isinstance(entry, FileError):
            run.tally.found(0)
            run.tally.failed(path, 0, entry)
        else:
            found[path] = entry
    return found
