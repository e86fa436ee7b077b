"""Recognizes a job's destination folder, so that the job does not fill the empty mount point of an unmounted disk."""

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
    """Checks that the destination is the folder that the job saw before, and notices if it is replaced.

    Make a new object each time that the job connects to the destination, and call `recognize` first.
    """

    def __init__(self, destination: Endpoint, log: JobLog) -> None:
        self._destination = destination
        self._log = log
        self._known = KnownDestination(b"")
        self._marker = b""
        self._find = SharedLookup(destination.find)

    async def recognize(self, request: Request, missing: list[bytes]) -> None:
        """Raises `FolderGone` if the destination is not the folder that the job saw before.

        `missing` are the folders on the path to the destination that do not exist yet.
        """
        known = await self._log.known.destination()
        if known and (doubt := await self._reason_to_doubt(known, request)):
            raise FolderGone(self._destination.label, known.path, doubt)
        if not known:
            path = paths.parent(missing[0]) if missing else request.destination.path
            known = KnownDestination(path, may_lack_copies=bool(await self._log.outcomes.some_copies(1)))
        self._known = known
        self._change(was_swapped=False)

    def _change(self, **values: object) -> None:
        self._known = dataclasses.replace(self._known, **values)  # type: ignore[arg-type]
        self._log.known.note_destination(self._known)

    async def remember(self) -> None:
        """Records the folder's inode and landmarks, so that a later pass can recognize the folder."""
        destination = self._destination
        path = self._known.path
        with contextlib.suppress(FileError):
            entries, inode = await both(destination.first_entries(path), destination.inode_of(path))
            self._change(
                inode=inode,
                landmarks=landmarks_among([entry for entry in entries if not is_temporary_name(entry.name)]),
            )

    async def _reason_to_doubt(self, known: KnownDestination, request: Request) -> str:
        """Returns a reason to think that the folder was replaced, or "" if it seems to be the same folder."""
        try:
            await self._destination.stat(known.path)
        except NotFound:
            return "has gone"
        if known.marker and await self._existing([known.marker]):
            return ""
        found_landmarks = await self._existing(paths.join(known.path, landmark.name) for landmark in known.landmarks)
        present = {entry.name: entry for entry in found_landmarks.values()}
        copies = await self._log.outcomes.some_copies(_COPIES_TO_LOOK_FOR)
        held = 0 if known.was_swapped else await self._count_unchanged_copies(copies, request)
        lacks_copies = held < len(copies)
        if not lacks_copies and (held or any(landmark.is_unchanged_in(present) for landmark in known.landmarks)):
            return ""
        # Another disk may contain some of the same files, so a few matching files are the weakest evidence.
        if known.inode and (inode := await self._destination.inode_of(known.path)):
            return "" if inode == known.inode else "is another folder than before"
        if lacks_copies and known.marker and not known.was_swapped:
            files_moved, _ = await self._log.outcomes.moved_so_far()
            if files_moved:
                return "no longer holds what it held"
        if held or present:
            return ""
        if not known.was_swapped and await self._existing(map(request.target_of, request.sources)):
            return ""
        should_hold_something = known.landmarks or known.marker or (copies and not known.may_lack_copies)
        return "no longer holds what it held" if should_hold_something else ""

    async def _count_unchanged_copies(self, copies: list[tuple[bytes, int, int]], request: Request) -> int:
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

    # While a pass runs, it keeps a marker file in the folder. If the marker vanishes, the folder was swapped.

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
            return  # the site does not allow deleting
        self.watch(b"")

    def _swapped(self) -> FolderGone:
        self._change(was_swapped=True)
        return FolderGone(self._destination.label, paths.parent(self._marker), "has changed during the transfer")
