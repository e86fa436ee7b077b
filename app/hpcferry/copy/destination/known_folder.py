"""Recognizing a job's destination, so that the empty mount point of a disk that has gone is not filled."""

import contextlib
import dataclasses
from collections.abc import Iterable

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import is_temporary_name, remove_temporary
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.known_folders import KnownDestination
from hpcferry.model.errors import FileError, FolderGone, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.landmarks import landmarks_among
from hpcferry.model.jobs.request import Request
from hpcferry.system.tasks import SharedLookup, all_of, both

_COPIES_TO_LOOK_FOR = 32


class DestinationFolder:
    """For one pass or one visit. `recognize` comes first."""

    def __init__(self, destination: Endpoint, log: JobLog) -> None:
        self._destination, self._log = destination, log
        self._known = KnownDestination(b"")
        self._marker = b""
        self._find = SharedLookup(destination.find)

    async def recognize(self, request: Request, missing: list[bytes]) -> None:
        """`missing` are the folders that are yet to be made on the way to the destination."""
        known = await self._log.known.destination()
        if known and (doubt := await self._doubt_about(known, request)):
            raise FolderGone(self._destination.label, known.path, doubt)
        self._known = known or KnownDestination(paths.parent(missing[0]) if missing else request.destination.path)
        self._change(was_swapped=False)

    def _change(self, **values: object) -> None:
        self._known = dataclasses.replace(self._known, **values)  # type: ignore[arg-type]
        self._log.known.note_destination(self._known)

    async def remember(self) -> None:
        """Records what a later pass will recognize the folder by."""
        destination, path = self._destination, self._known.path
        with contextlib.suppress(FileError):
            entries, inode = await both(destination.first_entries(path), destination.inode_of(path))
            self._change(
                inode=inode, landmarks=landmarks_among([one for one in entries if not is_temporary_name(one.name)])
            )

    async def _doubt_about(self, known: KnownDestination, request: Request) -> str:
        """Empty if there is evidence that it is the same folder."""
        try:
            await self._destination.stat(known.path)
        except NotFound:
            return "has gone"
        if known.marker and await self._existing([known.marker]):
            return ""
        there = await self._existing(paths.join(known.path, one.name) for one in known.landmarks)
        present = {entry.name: entry for entry in there.values()}
        copies = await self._log.outcomes.some_copies(_COPIES_TO_LOOK_FOR)
        held = 0 if known.was_swapped else await self._count_held(copies, request)
        lacks_copies = held < len(copies)
        if not lacks_copies and (held or any(one.is_unchanged_in(present) for one in known.landmarks)):
            return ""
        # Another disk may hold some of the same files, so a few that match are the weakest evidence.
        if known.inode and (inode := await self._destination.inode_of(known.path)):
            return "" if inode == known.inode else "is another folder than before"
        if lacks_copies and known.marker and not known.was_swapped and (await self._log.outcomes.moved_so_far())[0]:
            return "no longer holds what it held"
        if held or present:
            return ""
        if not known.was_swapped and await self._existing(map(request.target_of, request.sources)):
            return ""
        return "no longer holds what it held" if known.landmarks or known.marker or copies else ""

    async def _count_held(self, copies: list[tuple[bytes, int, int]], request: Request) -> int:
        wanted = {
            request.target_of(top) + source[len(top) :]: (size, mtime)
            for source, size, mtime in copies
            for top in set(request.sources).intersection(paths.lineage(source))
        }
        found = await self._existing(wanted)
        return sum((entry.size, entry.mtime) == wanted[path] for path, entry in found.items())

    async def _existing(self, places: Iterable[bytes]) -> dict[bytes, Entry]:
        found: dict[bytes, Entry] = {}

        async def look(path: bytes) -> None:
            with contextlib.suppress(FileError):
                found[path] = await self._destination.stat(path)

        await all_of(map(look, places))
        return found

    # While a pass runs, its marker lies in the folder.

    def watch(self, marker: bytes) -> None:
        self._marker = marker
        self._change(marker=marker)

    async def require_marker(self) -> None:
        if self._marker and not await self._find(self._marker):
            raise self._swapped()

    async def remove_marker(self) -> None:
        try:
            if self._marker:
                await remove_temporary(self._destination, self._marker)
        except NotFound:
            raise self._swapped() from None
        except FileError:
            return  # the site allows no deleting
        self.watch(b"")

    def _swapped(self) -> FolderGone:
        self._change(was_swapped=True)
        return FolderGone(self._destination.label, paths.parent(self._marker), "has changed during the transfer")
