"""What the journal knows about the files that a center moves to or from a store, and about their parts."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests, Segment
from hpcferry.routes.rounds.record import RoundLog

_JOINED = """SELECT folder, name, source, file.size, mtime, mode, file.version, old, draft, token,
        id, number, start, part.size, batch, sha256, part.version, problem
    FROM presigned_files AS file JOIN presigned_parts AS part USING (job, folder, name) WHERE job = ?"""
_OF_FILE = "WHERE job = ? AND folder = ? AND name = ?"
_UNTRIED = "sha256 IS NULL AND problem IS NULL"


@dataclass(frozen=True, slots=True)
class Part:
    id: int
    number: int  # from 1
    segment: Segment
    batch: int | None
    sha256: bytes | None  # of the bytes that the center has moved; None until it has moved them
    version: bytes  # the version that the store has named in its answer
    problem: str | None


@dataclass(slots=True)
class PlannedFile:
    """A file that a center is to move. Its data waits at the temporary path `draft`, or in an unfinished upload."""

    source: bytes
    target: bytes
    entry: Entry  # the source as it was planned
    old: str  # describes the file that it was planned to replace, or is empty
    draft: bytes
    token: bytes = b""  # of its upload, once that has begun
    parts: list[Part] = field(default_factory=list)

    @property
    def sent(self) -> list[Part]:
        return [part for part in self.parts if part.sha256]

    @property
    def is_complete(self) -> bool:
        return len(self.sent) == len(self.parts)

    @property
    def digests(self) -> Digests:
        return {part.segment: part.sha256 for part in self.parts if part.sha256}

    @property
    def versions(self) -> dict[int, bytes]:
        return {part.number: part.version for part in self.sent}


class PartsLog(RoundLog):
    async def clear(self) -> None:
        await self._clear("presigned_files", "presigned_parts")

    async def flush(self) -> None:
        await self._database.flush()

    # Changes by a pass

    def begin_pass(self) -> None:
        self._database.later("UPDATE presigned_files SET planned = 0 WHERE job = ?", self._job)

    def add(self, file: PlannedFile, segments: Iterable[Segment]) -> None:
        key, entry = (self._job, *paths.split(file.target)), file.entry
        values = file.source, entry.size, entry.mtime, entry.mode, entry.version, file.old, file.draft, file.token
        self._database.later("INSERT INTO presigned_files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)", *key, *values)
        for number, segment in enumerate(segments, 1):
            self._database.later(
                "INSERT INTO presigned_parts VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, NULL, x'', NULL)",
                *(*key, number, segment.start, segment.size),
            )

    def _change(self, statement: str, file: PlannedFile, *values: Any) -> None:
        self._database.later(f"{statement} {_OF_FILE}", *values, self._job, *paths.split(file.target))

    def plan_again(self, file: PlannedFile, lost: Iterable[Part]) -> None:
        """Has the center move the parts of a file that it has not moved yet, and also the `lost` parts."""
        self._change("UPDATE presigned_files SET planned = 1", file)
        self._change("UPDATE presigned_parts SET problem = NULL", file)
        for part in lost:
            self._database.later("UPDATE presigned_parts SET sha256 = NULL WHERE id = ?", part.id)

    def save_decisions(self, file: PlannedFile) -> None:
        self._change("UPDATE presigned_files SET old = ?, token = ?", file, file.old, file.token)

    def drop(self, file: PlannedFile) -> None:
        self._change("DELETE FROM presigned_files", file)
        self._change("DELETE FROM presigned_parts", file)

    # Changes by a round

    def assign(self, batches: Iterable[Iterable[Part]]) -> None:
        self._database.later("UPDATE presigned_parts SET batch = NULL WHERE job = ? AND batch IS NOT NULL", self._job)
        for number, batch in enumerate(batches):
            for part in batch:
                self._database.later("UPDATE presigned_parts SET batch = ? WHERE id = ?", number, part.id)

    def note_sent(self, part: int, sha256: bytes, version: bytes) -> None:
        self._database.later("UPDATE presigned_parts SET sha256 = ?, version = ? WHERE id = ?", sha256, version, part)

    def note_problem(self, part: int, problem: str) -> None:
        self._database.later("UPDATE presigned_parts SET problem = ? WHERE id = ?", problem, part)

    # Questions

    async def _select(self, clause: str, *values: Any, most_parts: int = -1) -> list[PlannedFile]:
        """Returns files, each with only those of its parts that fit the clause."""
        query = f"{_JOINED} AND {clause} ORDER BY folder, name, number LIMIT ?"
        rows = await self._database.rows(query, self._job, *values, most_parts)
        return [_file_from(list(group)) for _, group in itertools.groupby(rows, key=lambda row: row[:2])]

    async def files(self) -> list[PlannedFile]:
        return await self._select("1")

    async def files_in(self, folder: bytes) -> list[PlannedFile]:
        return await self._select("folder = ?", folder)

    async def untried(self, most_parts: int) -> list[PlannedFile]:
        """Returns the planned parts that no round has moved or failed to move, with their files."""
        return await self._select(f"planned AND {_UNTRIED}", most_parts=most_parts)

    async def of_the_round(self) -> list[PlannedFile]:
        """Returns the parts of the latest round, with their files."""
        return await self._select("batch IS NOT NULL")

    async def has_files(self) -> bool:
        return bool(await self._database.rows("SELECT 1 FROM presigned_files WHERE job = ? LIMIT 1", self._job))


def _file_from(rows: list[Any]) -> PlannedFile:
    folder, name, source, size, mtime, mode, version, old, draft, token = rows[0][:10]
    entry = Entry(paths.basename(source), Kind.FILE, size, mtime, mode, version=version)
    parts = [Part(row[10], row[11], Segment(row[12], row[13]), *row[14:]) for row in rows]
    return PlannedFile(source, paths.join(folder, name), entry, old, draft, token, parts)
