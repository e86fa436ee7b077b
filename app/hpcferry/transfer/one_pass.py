"""One pass of a job, from two connected sides to its last file. After any interruption a new pass begins."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from hpcferry.core import paths
from hpcferry.core.conflicts import OnConflict
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.errors import Denied, FileError, MustPause, NotFound, OutOfSpace, Refused
from hpcferry.core.jobs import Action
from hpcferry.core.questions import UpdateEarlierCopy
from hpcferry.core.tasks import all_of, both, first_of
from hpcferry.endpoints.draft import discard
from hpcferry.state.job_log import FolderRecord
from hpcferry.state.journal import JobRecord, Journal
from hpcferry.transfer.conflicts import set_policy
from hpcferry.transfer.folders import clean_up, list_destination, recover_asides
from hpcferry.transfer.prepare import make_destination, parents_to_differ_from, prove_apart, resolve_request
from hpcferry.transfer.room import watch_room
from hpcferry.transfer.run import Run
from hpcferry.transfer.scan import Walk
from hpcferry.transfer.verify import shell_sees


class Declined(Exception):
    """The user chose not to go ahead."""


async def run_pass(run: Run, waiting: Callable[[str | None], None]) -> None:
    """`waiting` is told why the job stands still, and None when it moves again."""
    run.record.request, missing = await resolve_request(run)
    await take_turn(run.journal, run.record, waiting)
    await run.log.load()
    run.tally.begin_pass(*await run.log.moved_so_far())
    sources = await _find_sources(run)
    folder = run.request.destination.path
    if run.request.dry_run:
        await Walk(run).run(sources, {} if missing else await list_present(run, sources, b""))
        return

    async with writing_to(run, missing if sources else []):
        if sources:
            await _transfer(run, sources, fresh=bool(missing))
    if not run.resumed and not run.tally.files_failed:
        run.log.close_folder(folder)
    await clean_up(run.destination, run.log, run.tag)


@contextlib.asynccontextmanager
async def writing_to(run: Run, missing: list[bytes]) -> AsyncIterator[None]:
    """Puts in order what an earlier run left, and makes the destination. A job that is refused leaves nothing."""
    if run.resumed:
        await run.destination.settle()
        await recover_asides(run.destination, run.log)
    run.record.begun = True
    run.journal.save_request(run.record)
    try:
        await run.log.open_folder(run.request.destination.path, FolderRecord(made=False, mtime=0))
        await make_destination(run, missing)
        yield
    except OutOfSpace:
        await run.space.finish()
        raise
    except (Refused, Declined, FileError):
        await clean_up(run.destination, run.log, run.tag)
        for made in reversed(missing):
            with contextlib.suppress(FileError):
                await run.destination.remove_folder(made)
        raise


async def _transfer(run: Run, sources: dict[bytes, Entry], *, fresh: bool) -> None:
    folder = run.request.destination.path
    parents = {paths.parent(path) for path in sources}
    folders = [path for path, entry in sources.items() if entry.kind is Kind.FOLDER]

    async def mark() -> bytes:
        """The marker stays during the walk, which stops if it meets it at the source."""
        try:
            return await prove_apart(run, folder, parents_to_differ_from(run.request), folders)
        except Denied:
            return b""

    present: dict[bytes, Entry] = {}
    if fresh:
        marker = await mark()
    elif run.resumed:  # then the listing clears leftovers away, and must know the marker
        marker = await mark()
        present = await list_present(run, sources, paths.basename(marker))
    else:
        marker, present = await both(mark(), list_present(run, sources, b""))
    # Folders that are there already get their own proof.
    if not marker and len(_merging(run, sources, present)) < len(sources):
        raise Refused(f"You may not write to {run.request.destination}.", "Choose another folder.")
    await offer_update(run, sources, present)
    if run.moving:
        run.destination_shell_proven = await shell_sees(run.destination, folder, run.tag)
        run.source_shell_proven = all(await all_of(shell_sees(run.live_source, parent, run.tag) for parent in parents))
    if run.carrier:
        await run.carrier.prepare()
    await first_of([Walk(run).run(sources, present), watch_room(run)])
    if marker:
        await discard(run.destination, marker)


def _merging(run: Run, sources: dict[bytes, Entry], present: dict[bytes, Entry]) -> tuple[bytes, ...]:
    folders = (run.request.target_name or entry.name for entry in sources.values() if entry.kind is Kind.FOLDER)
    return tuple(name for name in folders if name in present and present[name].kind is Kind.FOLDER)


async def offer_update(run: Run, sources: dict[bytes, Entry], present: dict[bytes, Entry]) -> None:
    if run.request.offer_update:
        policy: OnConflict | None = run.request.on_conflict
        if merging := _merging(run, sources, present):
            policy = await run.services.asker.ask(UpdateEarlierCopy(merging, run.request.destination))
        if not policy:
            raise Declined
        set_policy(run, policy)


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
        if await journal.runs_unwatched(other):
            raise MustPause(
                f"Job {other} works on the same folders, and was left running at a center.",
                "Resume or cancel that job, and then resume this one.",
            )
        waiting(f"Waiting for job {other}, which works on the same folders.")
        await asyncio.sleep(0.5)
    waiting(None)


async def _find_sources(run: Run) -> dict[bytes, Entry]:
    found: dict[bytes, Entry] = {}

    async def look(path: bytes) -> None:
        try:
            found[path] = await run.source.stat(path)
        except FileError as error:
            target = run.request.target_of(path)
            if not (isinstance(error, NotFound) and run.moving and run.resumed and await run.destination.find(target)):
                run.tally.found(0)
                run.tally.failed(path, 0, error)

    await all_of(map(look, run.request.sources))
    return found


async def list_present(run: Run, sources: dict[bytes, Entry], marker: bytes) -> dict[bytes, Entry]:
    """A listing, because on a disk that ignores case only it tells `Run.log` from `run.log`."""
    destination = run.request.destination
    try:
        return await list_destination(run, destination.path, keep=marker)
    except Denied:  # a drop box
        looks = await all_of(run.destination.find(run.request.target_of(source)) for source in sources)
        return {entry.name: entry for entry in looks if entry}
