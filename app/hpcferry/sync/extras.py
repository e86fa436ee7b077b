"""Deleting what only the destination has: as it was shown, and only what the source disowns."""

import contextlib
import stat
from collections.abc import AsyncIterator, Iterable

from hpcferry.copy.destination.resolve import where_marker_shows
from hpcferry.copy.gate.removing import remove_as_seen
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, temporary_name, write_small
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.job_log import FolderRecord, JobLog
from hpcferry.model.errors import FileError, NotFound, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.comparison import Change, ComparedEntry, Comparison, Difference
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.outcomes import REMOVED
from hpcferry.model.text import shown
from hpcferry.sync.compare import below
from hpcferry.sync.survey import SyncRoots
from hpcferry.sync.sync_log import SyncLog
from hpcferry.system.tasks import in_batches


@contextlib.asynccontextmanager
async def writable(endpoint: Endpoint, folders: Iterable[bytes]) -> AsyncIterator[None]:
    """Copies of read-only folders are read-only too."""
    closed: dict[bytes, int] = {}
    real = LinkCheck(endpoint)

    async def open_up(folder: bytes) -> None:
        with contextlib.suppress(FileError):
            if (mode := (await endpoint.stat(folder)).mode) & stat.S_IRWXU != stat.S_IRWXU:
                await real.require(folder)
                await endpoint.set_attributes(folder, mode=mode | stat.S_IRWXU)
                closed[folder] = mode

    await in_batches(open_up, list(folders))
    yield
    for folder, mode in closed.items():
        with contextlib.suppress(FileError):
            await endpoint.set_attributes(folder, mode=mode)


class Extras:
    def __init__(self, log: SyncLog, job_log: JobLog, roots: SyncRoots, tally: Tally, tag: str) -> None:
        self._log, self._job_log, self._roots, self._tally, self._tag = log, job_log, roots, tally, tag
        self.emptied: set[bytes] = set()  # folders whose time has changed

    async def mark(self, destination: Endpoint) -> None:
        """If the source can see one of these, it lies inside what would be deleted from."""
        record = self._log.record
        record.marker, record.marked = temporary_name(self._tag).decode(), []
        for name in self._roots.sources:
            top = self._roots.path(Side.DESTINATION, name)
            with contextlib.suppress(FileError):
                if (entry := await destination.stat(top)).kind is Kind.FOLDER:
                    await self._job_log.open_folder(top, FolderRecord(made=False, mtime=entry.mtime))
                    async with writable(destination, [top]):
                        with contextlib.suppress(FileError):
                            await write_small(destination, paths.join(top, record.marker.encode()), b"")
                            record.marked.append(name.decode("latin-1"))
                else:
                    record.marked.append(name.decode("latin-1"))  # no source lies inside a file
        await self._log.save()

    async def unmark(self, destination: Endpoint) -> None:
        for name in (one.encode("latin-1") for one in self._log.record.marked):
            top = self._roots.path(Side.DESTINATION, name)
            async with writable(destination, [top]):
                await discard(destination, paths.join(top, self._log.record.marker.encode()))
            self._job_log.close_folder(top)
            self.emptied.add(name)

    async def prove_apart(self, source: Endpoint) -> None:
        sources, marker = list(self._roots.sources.values()), self._log.record.marker.encode()
        above = {folder for path in sources for folder in paths.lineage(path)}
        for name in self._log.record.marked:
            top = self._roots.path(Side.DESTINATION, name.encode("latin-1"))
            if seen := await where_marker_shows(source, marker, top, above, sources):
                raise Refused(
                    f"{shown(top)} at the destination {seen[0]} {shown(seen[1])} at the source, so nothing was done.",
                    "Choose a destination that is apart from the source.",
                )

    async def ask_source(self, source: Endpoint, comparison: Comparison) -> None:
        """A listing can be incomplete, so each name is asked for."""
        real, record = LinkCheck(source), self._log.record
        spared = set(record.spared)
        unread = [one for one in comparison.of(Change.UNREADABLE) if one.source and one.source.kind is not Kind.FILE]
        if unread:
            self._tally.warn(f"Nothing is deleted, because {shown(unread[0].path)} could not be read.")

        async def disowned(one: Difference) -> bool:
            path = self._roots.path(Side.SOURCE, one.path)
            with contextlib.suppress(FileError):
                now = await source.find(path)
                await real.require(paths.parent(path))
                return (now and now.kind) == (one.source and one.source.kind)
            return False

        async def leads_into_the_copy(one: Difference) -> bool:
            """On a shared disk, the folder in a link's way may be all that there is."""
            if one.source and one.source.kind is Kind.LINK:
                with contextlib.suppress(FileError):
                    for folder in paths.lineage(await source.resolve(self._roots.path(Side.SOURCE, one.path))):
                        if await source.find(paths.join(folder, record.marker.encode())):
                            return True
            return False

        async def ask(one: Difference) -> None:
            if unread or one.path.partition(b"/")[0].decode("latin-1") not in record.marked:
                spared.add(one.path.decode("latin-1"))
                if not unread:
                    self._tally.warn("Nothing is deleted where the two sides could not be proven to be apart.")
            elif await leads_into_the_copy(one):
                spared.add(one.path.decode("latin-1"))
                self._tally.warn(f"{shown(one.path)} is kept, because the source's link leads into the destination.")
            elif not await disowned(one):
                spared.add(one.path.decode("latin-1"))
                self._tally.warn("Some extras are kept, because the source does not say that it lacks them.")

        await in_batches(ask, comparison.to_delete)
        record.asked_source, record.spared = True, sorted(spared)
        await self._log.save()

    def agreed(self, comparison: Comparison) -> list[Difference]:
        spared = set(self._log.record.spared)
        return [one for one in comparison.to_delete if one.path.decode("latin-1") not in spared]

    async def delete_all(self, destination: Endpoint, comparison: Comparison) -> None:
        """An extra may be the old name of a file that failed or has gone, and so its only copy."""
        extras = [one for one in self.agreed(comparison) if one.change is Change.EXTRA]
        outcomes = await self._job_log.outcomes.count()
        if extras and (outcomes.failed or any(one.rule == REMOVED for one in outcomes.left_out_by)):
            self._tally.warn("No extras are deleted, because some files could not be sent.")
        else:
            await self.delete(destination, extras)

    async def delete(self, destination: Endpoint, extras: list[Difference]) -> None:
        """Files first, then folders from the deepest up. A folder that still holds something stays."""
        levels: dict[int, list[tuple[bytes, ComparedEntry]]] = {}
        for extra in extras:
            assert extra.copy
            async for path, entry in below(self._log, Side.DESTINATION, extra.path, extra.copy):
                levels.setdefault(-path.count(b"/") if entry.kind is Kind.FOLDER else -(1 << 30), []).append(
                    (path, entry)
                )
        folders = {paths.parent(path) for level in levels.values() for path, _ in level}
        self.emptied |= folders
        real = LinkCheck(destination)

        async def remove(extra: tuple[bytes, ComparedEntry]) -> None:
            path, entry = self._roots.path(Side.DESTINATION, extra[0]), extra[1]
            try:
                is_removed = await remove_as_seen(destination, path, entry, real)
                if entry.kind is Kind.FOLDER:
                    return
                if is_removed:
                    self._tally.deleted(path)
                else:
                    self._tally.warn("Some extras are kept, because they have changed since the comparison.")
            except NotFound:
                pass
            except FileError as error:
                self._tally.found(0)
                self._tally.failed(path, 0, FileError(path, f"It could not be deleted. {error.reason}"))

        async with writable(destination, (self._roots.path(Side.DESTINATION, folder) for folder in folders)):
            for _, level in sorted(levels.items()):
                await in_batches(remove, level)
