"""Decides which extras may be deleted. An extra is an entry at the destination that the source does not have.

An extra is deleted only if it is unchanged since the comparison, and the source confirms that it has no such entry.
"""

import contextlib
import posixpath
from collections.abc import Iterable

from hpcferry.copy.gate.extras import Extra, remove_extras
from hpcferry.copy.overlap import find_marker
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.attributes import made_writable
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.job_log import FolderRecord
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.comparison import Change, Comparison, Difference
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.outcomes import REMOVED
from hpcferry.model.text import shown
from hpcferry.sync.compare import below
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import SyncLog
from hpcferry.system.tasks import in_batches


class Extras:
    def __init__(self, job: StoredJob, log: SyncLog, tally: Tally) -> None:
        self._job = job
        self._log = log
        self._roots = SyncRoots(job.request)
        self._tally = tally
        self.touched_folders: set[bytes] = set()  # folders whose times changed because an entry was removed

    # Proving that the source is not inside the folders in which extras are deleted

    async def mark(self, destination: Endpoint) -> None:
        """Puts a marker into the copy of each named source."""
        record = self._log.record
        record.marker, record.marked = temporary_name(self._job.tag, b"probe").decode(), []
        for name in self._roots.sources:
            with contextlib.suppress(FileError):
                if await self._mark_one(destination, self._roots.path(Side.DESTINATION, name)):
                    record.marked.append(name.decode("latin-1"))
        await self._log.save()

    async def _mark_one(self, destination: Endpoint, top: bytes) -> bool:
        entry = await destination.stat(top)
        if entry.kind is not Kind.FOLDER:
            return True  # a file cannot contain a source
        await self._job.log.open_folder(top, FolderRecord(made=False, mtime=entry.mtime))
        async with made_writable(destination, [top]):
            try:
                await destination.write_small(paths.join(top, self._log.record.marker.encode()), b"")
            except FileError:
                return False
        return True

    def _marked_names(self) -> list[bytes]:
        return [name.encode("latin-1") for name in self._log.record.marked]

    def _marker_in(self, name: bytes) -> bytes:
        return paths.join(self._roots.path(Side.DESTINATION, name), self._log.record.marker.encode())

    async def prove_apart(self, source: Endpoint) -> None:
        """Raises `Refused` if the source can see one of the markers."""
        sources = list(self._roots.sources.values())
        above = {folder for path in sources for folder in paths.lineage(path)}
        for marker in map(self._marker_in, self._marked_names()):
            if overlap := await find_marker(source, marker, not_in=above, not_below=sources):
                raise Refused(
                    f"{shown(paths.parent(marker))} at the destination {overlap.relation} {shown(overlap.folder)} "
                    "at the source, so nothing was done.",
                    "Choose a destination outside the source.",
                )

    async def unmark(self, destination: Endpoint) -> None:
        for name in self._marked_names():
            top = self._roots.path(Side.DESTINATION, name)
            async with made_writable(destination, [top]):
                await discard(destination, self._marker_in(name))
            self._job.log.close_folder(top)
            self.touched_folders.add(name)

    # Asking the source

    async def confirm_with_source(self, source: Endpoint, comparison: Comparison) -> None:
        """Asks the source for each extra by name, because a listing can be incomplete.

        If there is any doubt about an extra, it is recorded as spared, and will not be deleted.
        """
        record, link_check = self._log.record, LinkCheck(source, for_reading=True)
        spared, marked = set(record.spared), self._marked_names()
        unreadable = [
            difference.path
            for difference in comparison.of(Change.UNREADABLE)
            if difference.source and difference.source.kind is not Kind.FILE
        ]
        if unreadable:
            self._tally.warn(f"Nothing is deleted, because {shown(unreadable[0])} could not be read.")

        async def may_delete(extra: Difference) -> bool:
            if extra.path.partition(b"/")[0] not in marked:
                self._tally.warn(
                    "Nothing is deleted in folders that could not be proven to be different from the source."
                )
            elif await self._link_leads_into_copy(source, extra):
                self._tally.warn(f"{shown(extra.path)} is kept, because the source's link leads into the destination.")
            elif not await self._is_as_compared(source, link_check, extra):
                self._tally.warn(
                    "Some extra files are kept, because the source did not confirm that it does not have them."
                )
            else:
                return True
            return False

        async def confirm(extra: Difference) -> None:
            if unreadable or not await may_delete(extra):
                spared.add(extra.path.decode("latin-1"))

        await in_batches(confirm, comparison.to_delete)
        record.asked_source, record.spared = True, sorted(spared)
        await self._log.save()

    async def _is_as_compared(self, source: Endpoint, link_check: LinkCheck, extra: Difference) -> bool:
        """Returns whether the source is unchanged: the name is still unused, or still names the same kind of entry."""
        path = self._roots.path(Side.SOURCE, extra.path)
        with contextlib.suppress(FileError):
            now = await source.find(path)
            await link_check.require(paths.parent(path))
            return (now and now.kind) == (extra.source and extra.source.kind)
        return False

    async def _link_leads_into_copy(self, source: Endpoint, extra: Difference) -> bool:
        """Returns whether the source entry is a link that leads into the copy at the destination.

        On a shared disk, the folder that the link would replace may be the data that the link leads to.
        """
        if not (extra.source and extra.source.kind is Kind.LINK):
            return False
        # A store resolves no link. But the link's text can show that it would lead to the entry that it replaces.
        place = self._roots.path(Side.DESTINATION, extra.path)
        if place in paths.lineage(posixpath.normpath(posixpath.join(paths.parent(place), extra.source.content))):
            return True
        with contextlib.suppress(FileError):
            real = await source.resolve(self._roots.path(Side.SOURCE, extra.path))
            marker = self._marker_in(extra.path.partition(b"/")[0])
            return await find_marker(source, marker, not_in=paths.lineage(real)) is not None
        return False

    # Deleting

    def _confirmed(self, comparison: Comparison) -> list[Difference]:
        spared = set(self._log.record.spared)
        return [extra for extra in comparison.to_delete if extra.path.decode("latin-1") not in spared]

    async def _with_contents(self, differences: Iterable[Difference]) -> list[Extra]:
        found: list[Extra] = []
        for difference in differences:
            assert difference.copy
            async for relative, entry in below(self._log, Side.DESTINATION, difference.path, difference.copy):
                found.append((self._roots.path(Side.DESTINATION, relative), entry))
                self.touched_folders.add(paths.parent(relative))
        return found

    async def in_the_way(self, comparison: Comparison) -> dict[bytes, list[Extra]]:
        """Returns what the pass may delete to make room, by the path of the source that needs the room."""
        return {
            self._roots.path(Side.SOURCE, difference.path): await self._with_contents([difference])
            for difference in self._confirmed(comparison)
            if difference.is_in_the_way
        }

    async def delete(self, destination: Endpoint, comparison: Comparison) -> None:
        """Deletes the confirmed extras, unless a file of the sync has failed or has vanished from the source.

        An extra may be the only copy of such a file, under its old name.
        """
        extras = [extra for extra in self._confirmed(comparison) if extra.change is Change.EXTRA]
        outcomes = await self._job.log.outcomes.count()
        if extras and (outcomes.failed or any(left_out.rule == REMOVED for left_out in outcomes.left_out_by)):
            self._tally.warn("No extra files are deleted, because some files could not be sent.")
        else:
            await remove_extras(destination, await self._with_contents(extras), self._tally)
