"""Getting the destination ready for a pass: recognizing it, making it, marking it, and trying it out."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Mapping

from hpcferry.copy.conflicts import set_policy
from hpcferry.copy.destination.folders import clean_up, list_destination, recover_asides
from hpcferry.copy.destination.resolve import make_destination, parents_to_differ_from, prove_apart
from hpcferry.copy.gate.removing import remove_if_empty
from hpcferry.copy.items import Declined, Run
from hpcferry.endpoints.file_system.trials import Trials, forbidden_in
from hpcferry.journal.job_log import FolderRecord
from hpcferry.model.errors import Denied, FileError, FolderGone, OutOfSpace, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Route
from hpcferry.model.questions import UpdateEarlierCopy, WriteInPlace
from hpcferry.system.tasks import SharedTask, all_of, both


@contextlib.asynccontextmanager
async def writing_to(
    run: Run, missing: list[bytes], sources: Mapping[bytes, Entry]
) -> AsyncIterator[dict[bytes, Entry]]:
    """Gives what the destination folder holds. A job that is refused leaves nothing behind."""
    folder = run.request.destination.path
    await run.destination_folder.recognize(run.request, missing)
    if missing and await _has_lost_moved_files(run):
        raise FolderGone(run.destination.label, folder, "has gone, with files that were moved there")
    if run.resumed:
        await run.destination.settle()
        await recover_asides(run.destination, run.log)
    missing = missing if sources else []
    run.record.begun = True
    run.journal.save_request(run.record)
    try:
        await run.log.open_folder(folder, FolderRecord(made=False, mtime=0))
        yield await _get_ready(run, missing, sources) if sources else {}
        await run.destination_folder.remove_marker()
    except OutOfSpace:
        await run.space.finish()
        raise
    except (Refused, Declined, FileError):
        await clean_up(run.destination, run.log, run.tag)
        for made in reversed(missing):
            await remove_if_empty(run.destination, made)
        run.log.known.forget_destination()
        raise


async def _has_lost_moved_files(run: Run) -> bool:
    earlier = run.log.folders.get(run.request.destination.path)
    return bool(earlier and not earlier.accepted and (await run.log.outcomes.moved_so_far())[0])


async def _get_ready(run: Run, missing: list[bytes], sources: Mapping[bytes, Entry]) -> dict[bytes, Entry]:
    folder = run.request.destination.path
    nearest = paths.parent(missing[0]) if missing else folder
    forbidden, merged = await both(
        forbidden_in(run.destination, nearest, run.tag), _only_folder_merged_into(run, {} if missing else sources)
    )
    await _require_allowed(run, forbidden)
    await make_destination(run, missing)
    # Each trial ends by itself, since a cancel would leave its files behind.
    trying = SharedTask(_try_out(run, [*merged, folder], may_delete="deleting" not in forbidden))

    async def mark() -> bytes:
        marker = await _put_marker(run, sources)
        run.destination_folder.watch(marker)
        return marker

    present: dict[bytes, Entry] = {}
    try:
        if missing or run.resumed:
            marker = await mark()
        else:
            marker, present = await both(mark(), list_present(run, sources, b""))
    except (Refused, FileError, OutOfSpace):
        await trying.result()
        raise
    await _require_allowed(run, await trying.result())
    if run.resumed and not missing:  # this listing clears leftovers away, so the trials must be over
        present = await list_present(run, sources, paths.basename(marker))
    # Folders that are there already get their own proof.
    if not marker and len(_merging(run, sources, present)) < len(sources):
        raise Refused(f"You may not write to {run.request.destination}.", "Choose another folder.")
    await _offer_update(run, sources, present)
    return present


async def _put_marker(run: Run, sources: Mapping[bytes, Entry]) -> bytes:
    """The marker stays during the walk, which stops if it meets it at the source."""
    folders = [path for path, entry in sources.items() if entry.kind is Kind.FOLDER]
    try:
        return await prove_apart(run, run.request.destination.path, parents_to_differ_from(run.request), folders)
    except Denied:
        return b""


async def _only_folder_merged_into(run: Run, sources: Mapping[bytes, Entry]) -> list[bytes]:
    """It may be a disk of its own, such as a memory stick, so that is where the destination is tried out."""
    if len(sources) == 1:
        with contextlib.suppress(FileError):
            target = run.request.target_of(*sources)
            if all(one.kind is Kind.FOLDER for one in (*sources.values(), await run.destination.stat(target))):
                return [target]
    return []


async def _try_out(run: Run, folders: list[bytes], *, may_delete: bool) -> list[str]:
    """Finds the manners of the first folder that can be written to. Returns what turned out to be forbidden."""
    for folder in folders if may_delete else ():
        trials = Trials(run.destination, folder, run.tag)
        if manners := await trials.manners():
            run.manners = manners
            run.times.note_manners(run.request.destination.path, manners)
            return sorted(trials.forbidden, reverse=True)
    return []


async def _require_allowed(run: Run, forbidden: list[str]) -> None:
    if not forbidden:
        return
    request = run.request
    reason = f"{run.destination.label} does not allow {' or '.join(forbidden)} files."
    if not request.in_place:
        may_ask = not (request.saved_as or request.migration or request.route is Route.DIRECT)
        if not (may_ask and await run.services.asker.ask(WriteInPlace(reason))):
            raise Refused(
                f"{reason} HPC Ferry needs that to give each file its name only when it is complete. Nothing was sent.",
                "You can copy with --in-place. An interrupted file then lies incomplete under its final name.",
            )
        run.record.request = dataclasses.replace(request, in_place=True)
        run.journal.save_request(run.record)
    if "deleting" in forbidden:
        run.tally.warn(f"{reason} A few tiny files named .hpcferry-… therefore stay there.")


def _merging(run: Run, sources: Mapping[bytes, Entry], present: dict[bytes, Entry]) -> tuple[bytes, ...]:
    folders = (run.request.name_of(path) for path, entry in sources.items() if entry.kind is Kind.FOLDER)
    return tuple(name for name in folders if name in present and present[name].kind is Kind.FOLDER)


async def _offer_update(run: Run, sources: Mapping[bytes, Entry], present: dict[bytes, Entry]) -> None:
    if run.request.offer_update:
        policy: OnConflict | None = run.request.on_conflict
        if merging := _merging(run, sources, present):
            policy = await run.services.asker.ask(UpdateEarlierCopy(merging, run.request.destination))
        if not policy:
            raise Declined
        set_policy(run, policy)


async def list_present(run: Run, sources: Mapping[bytes, Entry], marker: bytes) -> dict[bytes, Entry]:
    """A listing, because on a disk that ignores case only it tells `Run.log` from `run.log`."""
    destination = run.request.destination
    try:
        return await list_destination(run, destination.path, keep=marker)
    except Denied:  # a drop box
        looks = await all_of(run.destination.find(run.request.target_of(source)) for source in sources)
        return {entry.name: entry for entry in looks if entry}
