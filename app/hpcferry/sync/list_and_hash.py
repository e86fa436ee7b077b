"""Lists one side of a comparison into the journal, and adds the checksums of its files."""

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
from hpcferry.model.jobs.wanted import with_unmet
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import ComparedListing, SyncLog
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
    only: frozenset[bytes] | None = None,
) -> None:
    """Lists one side's tree into the journal.

    With `known`, the job pauses if a source folder has vanished or was replaced. `only` has the paths at the source
    that are to be compared, if those are not all.
    """
    list_source = known.list if known else endpoint.list_completely

    def is_compared(relative: bytes) -> bool:
        return only is None or roots.path(Side.SOURCE, relative) in only

    async def describe(relative: bytes, entry: Entry) -> ComparedEntry:
        top, _, below = relative.partition(b"/")
        filtered = (bool(below) or entry.kind is not Kind.FOLDER) and rules.covers(below or top, entry)
        is_ignored_name = is_temporary_name if side is Side.DESTINATION else is_disposable_name
        filtered |= is_ignored_name(entry.name)
        if side is Side.DESTINATION and entry.kind is Kind.SPECIAL and not rules.wanted.is_everything:
            filtered = True  # it may not have been asked for, so it must not count as an extra
        target = b""
        problem = entry.reason if isinstance(entry, Unreadable) else ""
        if entry.kind is Kind.LINK and not filtered:
            try:
                target = await endpoint.read_link(roots.path(side, relative))
            except FileError as error:
                problem = error.reason_and_advice
        if side is Side.SOURCE and entry.kind is not Kind.FOLDER and not filtered:
            tally.found(0)
        return ComparedEntry(entry.name, entry.kind, entry.size, entry.mtime, entry.mode, 0, target, problem, filtered)

    def record_folder(folder: bytes, found: list[ComparedEntry]) -> list[Place]:
        log.put(side, folder, found)
        below = (paths.join(folder, entry.name) for entry in found if entry.kind is Kind.FOLDER and not entry.filtered)
        return [(roots.path(side, relative), relative) for relative in below]

    async def look(path: bytes, relative: bytes) -> list[Place]:
        try:
            list_entries = list_source if side is Side.SOURCE else endpoint.list_folder
            listed = await list_entries(path)
        except FileError as error:
            log.put(side, relative, [], error.reason_and_advice)
            return []
        entries = [entry for entry in listed if not is_marker(entry)]
        if side is Side.SOURCE:
            entries = with_unmet(entries, rules.wanted.unmet(relative.partition(b"/")[2], entries))
        if only is not None:
            entries = [entry for entry in entries if is_compared(paths.join(relative, entry.name))]
        links = [entry for entry in entries if entry.kind is Kind.LINK]
        found = [
            await describe(paths.join(relative, entry.name), entry) for entry in entries if entry.kind is not Kind.LINK
        ]
        for first in range(0, len(links), _BATCH):
            batch = links[first : first + _BATCH]
            found += await all_of(describe(paths.join(relative, link.name), link) for link in batch)
        return record_folder(relative, found)

    async def describe_top(name: bytes) -> list[ComparedEntry]:
        try:
            entry = await endpoint.stat(roots.path(side, name))
            if side is Side.SOURCE and entry.kind is not Kind.FOLDER:
                await endpoint.require_unambiguous(roots.path(side, name))
            return [await describe(name, dataclasses.replace(entry, name=name))]
        except FileError as error:
            absent = side is Side.DESTINATION and isinstance(error, NotFound)
            return [] if absent else [ComparedEntry(name, Kind.SPECIAL, 0, 0, 0, problem=error.reason_and_advice)]

    if known and side is Side.SOURCE:
        await known.find_named()
    log.forget(side)
    at_once = max(1, min(192, (await endpoint.capacity()).files // 2))
    tops = await all_of(map(describe_top, filter(is_compared, roots.sources)))
    top_entries = [entry for found in tops for entry in found]
    await descend(record_folder(b"", top_entries), look, at_once)


async def hash_side(
    sums: Checksums, side: Side, roots: SyncRoots, log: SyncLog, tally: Tally, *, at_site: bool
) -> None:
    """Adds checksums to the files of one side in the journal.

    If the other side is already listed, a file is read only if the other side has a file of the same name and size.
    """
    partners_known = len(log.record.listed) == len(Side)
    small_slots = (await sums.files.capacity()).slots
    large_slots = asyncio.Semaphore(4)

    def to_hash(own: ComparedListing, other: ComparedListing | None) -> list[ComparedEntry]:
        files = [file for file in own.values() if file.kind is Kind.FILE and not (file.content or file.problem)]
        if partners_known:
            partners = [(file, (other or {}).get(file.name)) for file in files]
            pairs = [
                (file, partner)
                for file, partner in partners
                if partner and partner.kind is Kind.FILE and partner.size == file.size
            ]
            return [file for file, partner in pairs if not (file if side is Side.SOURCE else partner).filtered]
        return [file for file in files if not (file.filtered and side is Side.SOURCE)]

    async def hashed(folder: bytes, file: ComparedEntry) -> ComparedEntry:
        path = roots.path(side, paths.join(folder, file.name))
        try:
            async with large_slots if file.size > BLOCK else small_slots:
                digest = await sums.whole(path, file.size, at_site=at_site)
                if not digest or not file.matches(await sums.files.stat(path)):
                    raise SourceChanged(path)
        except FileError as error:
            return dataclasses.replace(file, problem=error.reason_and_advice)
        finally:
            tally.counts.bytes_done += file.size
            tally.bytes_carried += file.size
        return dataclasses.replace(file, content=digest)

    async def hash_folder(row: tuple[bytes, ComparedListing, ComparedListing | None]) -> None:
        folder, own, other = row
        files = to_hash(own, other)
        for first in range(0, len(files), _BATCH):
            batch = files[first : first + _BATCH]
            own |= {file.name: file for file in await all_of(hashed(folder, file) for file in batch)}
        if files:
            log.put(side, folder, own.values())

    async for _, own, other in log.folders(side):
        tally.counts.bytes_total += sum(file.size for file in to_hash(own, other))
    await for_each(log.folders(side), hash_folder, 16)
