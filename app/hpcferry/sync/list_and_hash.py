"""Listing one side of a comparison into the journal, and adding its checksums."""

import asyncio
import dataclasses

from hpcferry.copy.checksums import Checksums
from hpcferry.copy.source.known_folders import SourceFolders
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import is_disposable_name, is_marker, is_temporary_name
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FileError, NotFound, SourceChanged
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.segments import BLOCK
from hpcferry.model.jobs.comparison import ComparedEntry
from hpcferry.model.jobs.filters import Filter
from hpcferry.model.jobs.hop import Side
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import Listing, SyncLog
from hpcferry.system.tasks import all_of, for_each

_BATCH = 256


async def list_side(
    endpoint: Endpoint,
    side: Side,
    roots: SyncRoots,
    rules: Filter,
    log: SyncLog,
    tally: Tally,
    known: SourceFolders | None = None,
) -> None:
    """With `known`, the job pauses at a source folder that has gone or is another."""
    list_source = known.list if known else endpoint.list_completely

    async def seen(relative: bytes, entry: Entry) -> ComparedEntry:
        top, _, below = relative.partition(b"/")
        filtered = (bool(below) or entry.kind is not Kind.FOLDER) and rules.covers(below or top, entry)
        filtered |= (is_temporary_name if side is Side.DESTINATION else is_disposable_name)(entry.name)
        target, problem = b"", entry.reason if isinstance(entry, Unreadable) else ""
        if entry.kind is Kind.LINK and not filtered:
            try:
                target = await endpoint.read_link(roots.path(side, relative))
            except FileError as error:
                problem = error.words
        if side is Side.SOURCE and entry.kind is not Kind.FOLDER and not filtered:
            tally.found(0)
        return ComparedEntry(entry.name, entry.kind, entry.size, entry.mtime, entry.mode, 0, target, problem, filtered)

    def keep(folder: bytes, found: list[ComparedEntry]) -> list[Place]:
        log.put(side, folder, found)
        below = (paths.join(folder, one.name) for one in found if one.kind is Kind.FOLDER and not one.filtered)
        return [(roots.path(side, relative), relative) for relative in below]

    async def look(path: bytes, relative: bytes) -> list[Place]:
        try:
            listed = await (list_source if side is Side.SOURCE else endpoint.list_folder)(path)
        except FileError as error:
            log.put(side, relative, [], error.words)
            return []
        entries = [one for one in listed if not is_marker(one)]
        links = [one for one in entries if one.kind is Kind.LINK]
        found = [await seen(paths.join(relative, one.name), one) for one in entries if one.kind is not Kind.LINK]
        for first in range(0, len(links), _BATCH):
            found += await all_of(seen(paths.join(relative, one.name), one) for one in links[first : first + _BATCH])
        return keep(relative, found)

    async def top(name: bytes) -> list[ComparedEntry]:
        try:
            return [await seen(name, dataclasses.replace(await endpoint.stat(roots.path(side, name)), name=name))]
        except FileError as error:
            absent = side is Side.DESTINATION and isinstance(error, NotFound)
            return [] if absent else [ComparedEntry(name, Kind.SPECIAL, 0, 0, 0, problem=error.words)]

    if known and side is Side.SOURCE:
        await known.find_named()
    log.forget(side)
    at_once = max(1, min(192, (await endpoint.capacity()).files // 2))
    await descend(keep(b"", [one for found in await all_of(map(top, roots.sources)) for one in found]), look, at_once)


async def hash_side(
    sums: Checksums, side: Side, roots: SyncRoots, log: SyncLog, tally: Tally, *, in_place: bool
) -> None:
    """Where the other side is listed already, only files that have a partner of their size are read."""
    partners_known = len(log.record.listed) == len(Side)
    small, large = (await sums.files.capacity()).slots, asyncio.Semaphore(4)

    def to_hash(own: Listing, other: Listing | None) -> list[ComparedEntry]:
        files = [one for one in own.values() if one.kind is Kind.FILE and not (one.content or one.problem)]
        if partners_known:
            partners = [(one, (other or {}).get(one.name)) for one in files]
            pairs = [(one, two) for one, two in partners if two and two.kind is Kind.FILE and two.size == one.size]
            return [one for one, two in pairs if not (one if side is Side.SOURCE else two).filtered]
        return [one for one in files if not (one.filtered and side is Side.SOURCE)]

    async def hashed(folder: bytes, file: ComparedEntry) -> ComparedEntry:
        path = roots.path(side, paths.join(folder, file.name))
        try:
            async with large if file.size > BLOCK else small:
                digest = await sums.whole(path, file.size, in_place=in_place)
                if not digest or not file.matches(await sums.files.stat(path)):
                    raise SourceChanged(path)
        except FileError as error:
            return dataclasses.replace(file, problem=error.words)
        finally:
            tally.counts.bytes_done += file.size
            tally.bytes_carried += file.size
        return dataclasses.replace(file, content=digest)

    async def one_folder(row: tuple[bytes, Listing, Listing | None]) -> None:
        folder, own, other = row
        files = to_hash(own, other)
        for first in range(0, len(files), _BATCH):
            own |= {one.name: one for one in await all_of(hashed(folder, one) for one in files[first : first + _BATCH])}
        if files:
            log.put(side, folder, own.values())

    async for _, own, other in log.folders(side):
        tally.counts.bytes_total += sum(one.size for one in to_hash(own, other))
    await for_each(log.folders(side), one_folder, 16)
