"""Works out the differences between two trees that are recorded in the journal."""

import collections
import dataclasses
from collections.abc import AsyncIterator, Callable

from hpcferry.endpoints.temporary import is_temporary_name
from hpcferry.journal.destination_times import DestinationTimes, Retimed, is_retimed_copy
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.manners import Manners
from hpcferry.model.jobs.comparison import Change, ComparedEntry, Comparison, Difference, change_between
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Request
from hpcferry.sync.sync_log import ComparedListing, SyncLog

_MANY_FILES = 100


async def below(
    log: SyncLog, side: Side, top: bytes, entry: ComparedEntry
) -> AsyncIterator[tuple[bytes, ComparedEntry]]:
    """Yields `top` and everything in it that is not filtered out. Each folder comes before its contents."""
    if entry.filtered:
        return
    yield top, entry
    if entry.kind is Kind.FOLDER:
        async for folder, children, _ in log.folders(side, top):
            for child in children.values():
                if not child.filtered:
                    yield paths.join(folder, child.name), child


async def compare(
    log: SyncLog, times: DestinationTimes, request: Request, note: Callable[[Difference], None]
) -> tuple[Comparison, dict[bytes, tuple[ComparedEntry, ComparedEntry]]]:
    """Returns the comparison, and the folders that exist on both sides.

    `note` is called for each difference, and also for each file that is the same on both sides.
    """
    result, destination = Comparison(), request.destination.path
    shared = dict[bytes, tuple[ComparedEntry, ComparedEntry]]()
    manners = await times.manners_at(destination)
    if log.record.ignores_modes:
        manners = dataclasses.replace(manners, keeps_modes=False)
    source_files = collections.Counter[bytes]()
    problems = {side: await log.problems(side) for side in Side}

    def with_problem(side: Side, path: bytes, entry: ComparedEntry | None) -> ComparedEntry | None:
        return entry and dataclasses.replace(entry, problem=problems[side][path]) if path in problems[side] else entry

    async def totals(side: Side, path: bytes, entry: ComparedEntry) -> tuple[int, int]:
        files = size = 0
        async for _, item in below(log, side, path, entry):
            if item.kind is not Kind.FOLDER:
                files += 1
            size += item.data_size
        return files, size

    async def add(path: bytes, change: Change, source: ComparedEntry | None, copy: ComparedEntry | None) -> None:
        side, entry = (Side.SOURCE, source) if source else (Side.DESTINATION, copy)
        assert entry
        files = 1
        size = entry.data_size
        if entry.kind is Kind.FOLDER and change in (Change.NEW, Change.CHANGED, Change.EXTRA):
            files, size = await totals(side, path, entry)
        difference = Difference(path, change, source, copy, files, size)
        if copy and difference.is_in_the_way:
            difference = dataclasses.replace(difference, displaced=await totals(Side.DESTINATION, path, copy))
        result.add(difference)
        note(difference)

    async for folder, sources, copies in log.folders(Side.SOURCE):
        if folder in problems[Side.SOURCE] or folder in problems[Side.DESTINATION]:
            continue
        user_entries = [entry for entry in sources.values() if not is_temporary_name(entry.name)]
        source_files[folder.partition(b"/")[0]] += sum(1 for entry in user_entries if entry.kind is not Kind.FOLDER)
        retimed = (
            await times.retimed_in(paths.join(destination, folder).rstrip(b"/"))
            if _times_differ(sources, copies)
            else {}
        )
        differences_before = len(result.differences)
        for name in sorted(sources.keys() | (copies or {}).keys()):
            path = paths.join(folder, name)
            source = with_problem(Side.SOURCE, path, sources.get(name))
            source = source and request.with_mode_of_copy(source)
            copy = with_problem(Side.DESTINATION, path, copies.get(name) if copies else None)
            change = _change(source, copy, manners, retimed)
            # A new folder is counted as a whole. Inside it, only left-out and unreadable entries are listed separately.
            if change and (copies is not None or change in (Change.LEFT_OUT, Change.UNREADABLE)):
                await add(path, change, source, copy)
            elif source and copy and not change:
                shared[path] = source, copy
        if not user_entries and folder in shared:
            extras = sum(difference.files for difference in result.differences[differences_before:])
            # Report an empty source folder that may be a mount point. A mount point is older than its copy, unless it
            # was just created. A folder that someone has emptied is newer. The time is no evidence if a job has left a
            # temporary file in the folder.
            source_folder, copy_folder = shared[folder]
            if sources or source_folder.mtime < copy_folder.mtime or extras >= _MANY_FILES:
                result.emptied[folder] = extras
    for top in shared:
        if b"/" not in top and not source_files[top]:
            result.emptied = {top: _extra_files_below(result, top)} | result.emptied
    result.emptied = {folder: files for folder, files in result.emptied.items() if files}
    return result, shared


def _extra_files_below(comparison: Comparison, folder: bytes) -> int:
    return sum(extra.files for extra in comparison.of(Change.EXTRA) if extra.path.startswith(folder + b"/"))


def _times_differ(sources: ComparedListing, copies: ComparedListing | None) -> bool:
    pairs = ((entry, (copies or {}).get(name)) for name, entry in sources.items() if entry.kind is Kind.FILE)
    return any(copy and copy.size == source.size and copy.mtime != source.mtime for source, copy in pairs)


def _change(
    source: ComparedEntry | None, copy: ComparedEntry | None, manners: Manners, retimed: Retimed
) -> Change | None:
    if retimed and source and copy and is_retimed_copy(retimed, source, copy):
        copy = dataclasses.replace(copy, mtime=source.mtime)
    return change_between(source, copy, manners)
