"""Takes the folders that hold nothing wanted out of a comparison, so that a sync neither makes nor deletes them."""

import dataclasses

from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.wanted import Wanted
from hpcferry.sync.sync_log import SyncLog


async def filter_folders_without_match(log: SyncLog, side: Side, wanted: Wanted) -> None:
    """Marks a side's folders as filtered if they hold nothing wanted and the other side has no such folder."""
    needed = await _needed_folders(log, side, wanted)
    dropped: set[bytes] = set()
    async for folder, own, other in log.folders(side):
        subfolders = {paths.join(folder, name): entry for name, entry in own.items() if entry.kind is Kind.FOLDER}
        if folder in dropped:
            dropped.update(subfolders)
            log.drop(side, folder)
            continue
        shared = {name for name, entry in (other or {}).items() if entry.kind is Kind.FOLDER}
        unneeded = {
            path: entry for path, entry in subfolders.items() if path not in needed and entry.name not in shared
        }
        if unneeded:
            dropped.update(unneeded)
            own |= {entry.name: dataclasses.replace(entry, filtered=True) for entry in unneeded.values()}
            log.put(side, folder, own.values())


async def _needed_folders(log: SyncLog, side: Side, wanted: Wanted) -> set[bytes]:
    problems = await log.problems(side)
    needed: set[bytes] = set()
    async for folder, own, _ in log.folders(side):
        has_file = any(entry.kind is not Kind.FOLDER and not entry.filtered for entry in own.values())
        if has_file or folder in problems or wanted.takes_even_if_empty(folder.partition(b"/")[2]):
            needed.update(paths.lineage(folder))
    return needed
