"""From two trees in the journal to how they differ."""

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
from hpcferry.sync.sync_log import Listing, SyncLog

_MANY_FILES = 100


async def below(
    log: SyncLog, side: Side, top: bytes, entry: ComparedEntry
) -> AsyncIterator[tuple[bytes, ComparedEntry]]:
    """`top` itself and all in it that is not filtered, each folder before what it holds."""
    if entry.filtered:
        return
    yield top, entry
    if entry.kind is Kind.FOLDER:
        async for folder, own, _ in log.folders(side, top):
            for one in own.values():
                if not one.filtered:
                    yield paths.join(folder, one.name), one


async def compare(
    log: SyncLog, times: DestinationTimes, destination: bytes, note: Callable[[Difference], None]
) -> tuple[Comparison, dict[bytes, tuple[ComparedEntry, ComparedEntry]]]:
    """Also gives the folders that both sides have. `note` gets each difference, and each file that is the same."""
    result, shared = Comparison(), dict[bytes, tuple[ComparedEntry, ComparedEntry]]()
    manners, source_files = await times.manners_at(destination), collections.Counter[bytes]()
    problems = {side: await log.problems(side) for side in Side}

    def with_problem(side: Side, path: bytes, entry: ComparedEntry | None) -> ComparedEntry | None:
        return entry and dataclasses.replace(entry, problem=problems[side][path]) if path in problems[side] else entry

    async def totals(side: Side, path: bytes, entry: ComparedEntry) -> tuple[int, int]:
        files = size = 0
        async for _, one in below(log, side, path, entry):
            files, size = files + (one.kind is not Kind.FOLDER), size + one.data_size
        return files, size

    async def add(path: bytes, change: Change, source: ComparedEntry | None, copy: ComparedEntry | None) -> None:
        side, entry = (Side.SOURCE, source) if source else (Side.DESTINATION, copy)
        assert entry
        files, size = 1, entry.data_size
        if entry.kind is Kind.FOLDER and change in (Change.NEW, Change.CHANGED, Change.EXTRA):
            files, size = await totals(side, path, entry)
        one = Difference(path, change, source, copy, files, size)
        if copy and one.is_in_the_way:
            one = dataclasses.replace(one, displaced=await totals(Side.DESTINATION, path, copy))
        result.add(one)
        note(one)

    async for folder, own, other in log.folders(Side.SOURCE):
        if folder in problems[Side.SOURCE] or folder in problems[Side.DESTINATION]:
            continue
        users_own = [one for one in own.values() if not is_temporary_name(one.name)]
        source_files[folder.partition(b"/")[0]] += sum(one.kind is not Kind.FOLDER for one in users_own)
        retimed = (
            await times.retimed_in(paths.join(destination, folder).rstrip(b"/")) if _times_differ(own, other) else {}
        )
        differences_before = len(result.differences)
        for name in sorted(own.keys() | (other or {}).keys()):
            path = paths.join(folder, name)
            source = with_problem(Side.SOURCE, path, own.get(name))
            copy = with_problem(Side.DESTINATION, path, other.get(name) if other else None)
            change = _change(source, copy, manners, retimed)
            # In a new folder, which is counted whole, only these need a line of their own.
            if change and (other is not None or change in (Change.LEFT_OUT, Change.UNREADABLE)):
                await add(path, change, source, copy)
            elif source and copy and not change:
                shared[path] = source, copy
        if not users_own and folder in shared:
            extras = sum(one.files for one in result.differences[differences_before:])
            # A folder that someone has emptied is newer than its copy. A mount point is older, unless it is made anew.
            # Its time says nothing if some job has left a temporary file in it.
            if own or shared[folder][0].mtime < shared[folder][1].mtime or extras >= _MANY_FILES:
                result.emptied[folder] = extras
    for top in shared:
        if b"/" not in top and not source_files[top]:
            result.emptied = {top: _extra_files_below(result, top)} | result.emptied
    result.emptied = {folder: files for folder, files in result.emptied.items() if files}
    return result, shared


def _extra_files_below(comparison: Comparison, folder: bytes) -> int:
    return sum(one.files for one in comparison.of(Change.EXTRA) if one.path.startswith(folder + b"/"))


def _times_differ(sources: Listing, copies: Listing | None) -> bool:
    pairs = ((one, (copies or {}).get(name)) for name, one in sources.items() if one.kind is Kind.FILE)
    return any(copy and copy.size == source.size and copy.mtime != source.mtime for source, copy in pairs)


def _change(
    source: ComparedEntry | None, copy: ComparedEntry | None, manners: Manners, retimed: Retimed
) -> Change | None:
    if retimed and source and copy and is_retimed_copy(retimed, source, copy):
        copy = dataclasses.replace(copy, mtime=source.mtime)
    return change_between(source, copy, manners)
