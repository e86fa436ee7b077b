"""From two trees in the journal to how they differ."""

import dataclasses
from collections.abc import AsyncIterator

from hpcferry.core import paths
from hpcferry.core.comparison import Change, Comparison, Difference, Seen, change_between
from hpcferry.core.entries import Kind
from hpcferry.core.hop import Side
from hpcferry.state.sync_log import SyncLog


async def below(log: SyncLog, side: Side, top: bytes, entry: Seen) -> AsyncIterator[tuple[bytes, Seen]]:
    """`top` itself and all in it that is not filtered, each folder before what it holds."""
    if entry.filtered:
        return
    yield top, entry
    if entry.kind is Kind.FOLDER:
        async for folder, own, _ in log.folders(side, top):
            for one in own.values():
                if not one.filtered:
                    yield paths.join(folder, one.name), one


async def compare(log: SyncLog) -> tuple[Comparison, dict[bytes, tuple[Seen, Seen]]]:
    """Also gives the folders that both sides have."""
    result, shared = Comparison(), {}
    problems = {side: await log.problems(side) for side in Side}

    def with_problem(side: Side, path: bytes, entry: Seen | None) -> Seen | None:
        return entry and dataclasses.replace(entry, problem=problems[side][path]) if path in problems[side] else entry

    async def totals(side: Side, path: bytes, entry: Seen) -> tuple[int, int]:
        files = size = 0
        async for _, one in below(log, side, path, entry):
            files, size = files + (one.kind is not Kind.FOLDER), size + one.data_size
        return files, size

    async def add(path: bytes, change: Change, source: Seen | None, copy: Seen | None) -> None:
        side, entry = (Side.SOURCE, source) if source else (Side.DESTINATION, copy)
        assert entry
        files, size = 1, entry.data_size
        if entry.kind is Kind.FOLDER and change in (Change.NEW, Change.CHANGED, Change.EXTRA):
            files, size = await totals(side, path, entry)
        one = Difference(path, change, source, copy, files, size)
        if copy and one.is_in_the_way:
            one = dataclasses.replace(one, displaced=await totals(Side.DESTINATION, path, copy))
        result.add(one)

    async for folder, own, other in log.folders(Side.SOURCE):
        if folder in problems[Side.SOURCE] or folder in problems[Side.DESTINATION]:
            continue
        for name in sorted(own.keys() | (other or {}).keys()):
            path = paths.join(folder, name)
            source = with_problem(Side.SOURCE, path, own.get(name))
            copy = with_problem(Side.DESTINATION, path, other.get(name) if other else None)
            change = change_between(source, copy)
            # In a new folder, which is counted whole, only these need a line of their own.
            if change and (other is not None or change in (Change.LEFT_OUT, Change.UNREADABLE)):
                await add(path, change, source, copy)
            elif source and copy and not change:
                shared[path] = source, copy
    return result, shared
