"""Finds the files of a job that have no outcome yet, from what the job records for other purposes anyway."""

import json
from collections.abc import AsyncIterator, Callable

from hpcferry.journal.database import Database
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.job_files import FileState, JobFile, Step

_FOLDERS_AT_ONCE = 50
_PARTLY_SENT = """SELECT origin, sum(segments.size) FROM drafts
    JOIN segments ON (segments.job, segments.draft) = (drafts.job, drafts.name) WHERE drafts.job = ? GROUP BY origin"""
_IN_CACHE = "SELECT path, sum(size) FROM chunks WHERE job = ? GROUP BY path"
_BETWEEN_CENTERS = """SELECT folder, name, size, sent FROM cargo WHERE job = ? AND NOT EXISTS (
    SELECT 1 FROM files WHERE (job, folder, name) = (cargo.job, cargo.folder, cargo.name) AND outcome NOT NULL)"""
_WITH_A_STORE = """SELECT source, file.size, coalesce(sum(iif(sha256 IS NULL, 0, part.size)), 0)
    FROM presigned_files AS file JOIN presigned_parts AS part USING (job, folder, name)
    WHERE job = ? AND problem IS NULL GROUP BY folder, name"""


class OpenFiles:
    def __init__(self, database: Database, job: int) -> None:
        self._database = database
        self._job = job

    async def handed_to_a_center(self) -> list[JobFile]:
        """Returns the files of a direct transfer that are not checked yet, as if they were all under way."""
        rows = self._database.rows
        files = [
            (paths.join(folder, name), size, size if is_sent else 0, bool(is_sent))
            for folder, name, size, is_sent in await rows(_BETWEEN_CENTERS, self._job)
        ]
        files += [(path, size, done, 0 < size <= done) for path, size, done in await rows(_WITH_A_STORE, self._job)]
        return [
            JobFile(path, FileState.UNDER_WAY, Kind.FILE, size, Step.UNCHECKED if is_sent else Step.AT_CENTER, done)
            for path, size, done, is_sent in files
        ]

    async def begun(self) -> dict[bytes, tuple[Step, int]]:
        """Returns how many bytes of a file are in the cache, or else at the destination, by the file's path."""
        rows = self._database.rows
        begun = {path: (Step.PARTLY_SENT, size) for path, size in await rows(_PARTLY_SENT, self._job)}
        return begun | {path: (Step.IN_CACHE, size) for path, size in await rows(_IN_CACHE, self._job)}

    async def pages(self, is_wanted: Callable[[bytes], bool]) -> AsyncIterator[list[JobFile]]:
        """Yields the wanted entries that have no outcome, one folder at a time, and all as waiting.

        A folder that has not been listed yet stands for all that is in it.
        """
        query = "SELECT folder, name FROM files WHERE job = ? AND kind = 'folder' AND outcome = 'failed'"
        failed = {paths.join(*row) for row in await self._database.rows(query, self._job)}
        query = f"""SELECT path, names, sizes FROM source_folders WHERE job = ? AND path > ? AND NOT finished
            ORDER BY path LIMIT {_FOLDERS_AT_ONCE}"""
        after = b""
        while rows := await self._database.peek(query, self._job, after):
            after = rows[-1][0]
            for path, names, sizes in rows:
                if failed and not failed.isdisjoint(paths.lineage(path)):
                    continue
                known_sizes = None if sizes is None else json.loads(sizes)
                if names:
                    yield await self._open_in(path, names.split(b"\0"), known_sizes, is_wanted)
                elif known_sizes != [] and is_wanted(path):
                    yield await self._if_open(path, known_sizes[0] if known_sizes else None)

    async def _open_in(
        self, folder: bytes, names: list[bytes], sizes: list[int] | None, is_wanted: Callable[[bytes], bool]
    ) -> list[JobFile]:
        query = "SELECT name FROM files WHERE job = ? AND folder = ? AND outcome NOT NULL"
        settled = {name for (name,) in await self._database.peek(query, self._job, folder)}
        files = []
        for index, name in enumerate(names):
            if (plain := name.rstrip(b"/")) in settled or not is_wanted(path := paths.join(folder, plain)):
                continue
            if plain == name:
                files.append(JobFile(path, FileState.WAITING, None, sizes[index] if sizes else None))
            elif not await self._is_listed(path):
                files.append(JobFile(path, FileState.WAITING, Kind.FOLDER, None, Step.UNLISTED))
        return sorted(files, key=lambda file: file.path)

    async def _is_listed(self, folder: bytes) -> bool:
        query = "SELECT 1 FROM source_folders WHERE job = ? AND path = ?"
        return bool(await self._database.peek(query, self._job, folder))

    async def _if_open(self, named: bytes, size: int | None) -> list[JobFile]:
        """Returns a source that the user has named, unless it has an outcome. Only a file has a `size`."""
        query = "SELECT 1 FROM files WHERE job = ? AND folder = ? AND name = ? AND outcome NOT NULL"
        if await self._database.peek(query, self._job, *paths.split(named)):
            return []
        return [JobFile(named, FileState.WAITING, None, size, Step.UNLISTED if size is None else None)]
