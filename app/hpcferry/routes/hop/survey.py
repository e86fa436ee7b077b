"""Records the files of a side in the journal, for use while that side cannot be reached."""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping

from hpcferry.copy.scope import Scope
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import is_temporary_of_job
from hpcferry.endpoints.tree import Place, descend
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.hop_log import HopLog, MoveState
from hpcferry.system.tasks import all_of

_ENTRIES_AT_ONCE = 256


class SourceSurvey:
    """Records the source's tree. In all methods, `relative` is a path below the destination folder."""

    def __init__(self, source: LiveSource, job: StoredJob, log: HopLog, scope: Scope, tally: Tally) -> None:
        self._source = source
        self._job = job
        self._log = log
        self._scope = scope
        self._tally = tally
        self._followed_folders: set[bytes] = set()

    async def run(self, named: Mapping[bytes, Entry | FileError]) -> None:
        request = self._job.request
        parents = {paths.parent(path) for path in request.sources}
        is_proven = {parent: await self._mark(parent, markers.beside(self._job.tag)) for parent in parents}

        async def add_named(path: bytes) -> list[Place]:
            parent, name = paths.split(path)
            entry = named[path]
            if isinstance(entry, FileError):
                self._add_failure(path, entry)
            elif entry.kind is Kind.FOLDER or self._is_taken(parent, name, entry):
                return await self._add(parent, request.name_of(path), entry, is_proven=is_proven[parent])
            return []

        roots = _flattened(await all_of(map(add_named, named)))
        await descend(roots, self._add_contents)
        await self._source.folders.note_inodes([path for path, _ in roots])

    async def _mark(self, folder: bytes, name: bytes) -> bool:
        """Puts a marker in the folder if the job will delete from it. Returns False if that fails."""
        if not self._job.request.is_move or not self._followed_folders.isdisjoint(paths.lineage(folder)):
            return True
        await self._job.log.flush()  # the journal must know the folder before a marker is put in it
        return await markers.put(self._source.files, self._source.gate, folder, name)

    async def _add_contents(self, folder: bytes, relative: bytes) -> list[Place]:
        try:
            listed = await self._source.list_folder(folder)
        except FileError as error:
            self._add_failure(folder, error)
            return []
        entries = [entry for entry in listed if not is_temporary_of_job(entry.name, self._job.tag)]
        is_proven = await self._mark(folder, markers.inside(self._job.tag))
        below_named = relative.partition(b"/")[2]
        taken = [entry for entry in entries if self._is_taken(folder, paths.join(below_named, entry.name), entry)]
        self._source.note_listing(folder, entries, taken)
        if len(taken) < len(entries):
            self._log.update(folder, fate=MoveState.KEEPS)
        folders: list[Place] = []

        async def add(entry: Entry) -> None:
            folders.extend(await self._add(folder, paths.join(relative, entry.name), entry, is_proven=is_proven))

        # Only a link needs a request. A task for each other entry would take longer than the work itself.
        for first in range(0, len(taken), _ENTRIES_AT_ONCE):
            some = taken[first : first + _ENTRIES_AT_ONCE]
            for entry in some:
                if entry.kind is not Kind.LINK:
                    await add(entry)
            await all_of([asyncio.sleep(0), *(add(entry) for entry in some if entry.kind is Kind.LINK)])
        return folders

    def _is_taken(self, folder: bytes, below_named: bytes, entry: Entry) -> bool:
        """Returns whether the job includes the entry. If a rule excludes it, this records that outcome."""
        if not self._scope.concerns(folder, entry):
            return False
        if rule := self._scope.rule_at(folder, below_named, entry):
            self._tally.left_out(paths.join(folder, entry.name), entry, rule)
        return not rule

    async def _add(self, folder: bytes, relative: bytes, entry: Entry, *, is_proven: bool) -> list[Place]:
        """Adds an entry to the survey. Returns a list with its place if it is a folder, and else an empty list."""
        path = paths.join(folder, entry.name)
        try:
            if problem := self._source.problem_with(entry):
                raise FileError(path, problem)
            link = await self._source.files.read_link(path) if entry.kind is Kind.LINK else entry.real_path
            if entry.kind is Kind.FOLDER and entry.real_path:
                self._followed_folders.add(path)
            self._log.add(folder, relative, entry, link=link, unproven=not is_proven)
        except FileError as error:
            self._add_failure(path, error)
        if entry.kind is Kind.FOLDER:
            return [(path, relative)]
        self._tally.found(entry.data_size)
        return []

    def _add_failure(self, path: bytes, error: FileError) -> None:
        folder, name = paths.split(path)
        self._log.add(folder, name, Entry(name, Kind.SPECIAL, 0, 0, 0))
        self._log.update(path, error=error.reason_and_advice)


async def survey_copies(destination: Endpoint, top: bytes, names: Iterable[bytes], log: HopLog) -> None:
    """Records the files that exist at the destination already, so that they need not be fetched.

    Errors are ignored, because the delivery looks at the destination again.
    """

    def add(path: bytes, relative: bytes, entry: Entry) -> list[Place]:
        if entry.kind is Kind.FILE:
            log.add_present(relative, entry)
        return [(path, relative)] if entry.kind is Kind.FOLDER else []

    async def add_contents(folder: bytes, relative: bytes) -> list[Place]:
        folders: list[Place] = []
        with contextlib.suppress(FileError):
            for entry in await destination.list_folder(folder):
                folders += add(paths.join(folder, entry.name), paths.join(relative, entry.name), entry)
        return folders

    async def add_named(name: bytes) -> list[Place]:
        path = paths.join(top, name)
        with contextlib.suppress(FileError):
            return add(path, name, await destination.stat(path))
        return []

    await descend(_flattened(await all_of(map(add_named, names))), add_contents)


def _flattened(lists: list[list[Place]]) -> list[Place]:
    return [place for places in lists for place in places]
