"""What the journal knows about one hop: its phase, and the source as it was last seen."""

import dataclasses
import enum
import json
import struct
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from hpcferry.journal.database import Database
from hpcferry.journal.outcome_log import Deletion
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests, Segment
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.hop import TRANSITIONS, HopEvent, Phase

_DIGEST = struct.Struct(">QQ32s")
_FIRST_PAGE = 125  # a small load needs few rows
_LARGEST_PAGE = 1000
_BY_FOLDER = "INDEXED BY survey_by_folder"  # without this hint, SQLite reads all rows of a job
_COLUMNS = """name, kind, size, mtime, mode, nanoseconds, folder, link, error, fate, setbacks, rival, unproven, digests,
    wanted, target, copy_mtime,
    (SELECT coalesce(sum(chunks.size), 0) FROM chunks WHERE chunks.job = survey.job AND chunks.path = survey.path),
    version"""
_TO_DELETE = "fate IN (1, 2) AND kind != 'folder'"  # must match the condition of the index `survey_to_delete`


def packed_digests(digests: Digests) -> bytes:
    return b"".join(_DIGEST.pack(segment.start, segment.size, digest) for segment, digest in digests.items())


def unpacked_digests(packed: bytes) -> Digests:
    return {Segment(start, size): digest for start, size, digest in _DIGEST.iter_unpack(packed)}


class MoveState(enum.IntEnum):
    OPEN = 0
    # The file is copied and verified, and a move deletes it at the next visit.
    # A folder in this state may be removed once it is empty.
    COPIED = 1
    LOOK_ALIKE = 2  # the destination had a file of equal size and time; `digests` belong to that file
    DIFFERS = 3  # the look-alike at the destination turned out to have different contents
    KEEPS = 4  # a folder that contains an excluded entry, so a move does not remove it


@dataclass(frozen=True, slots=True)
class SurveyedEntry(Entry):
    folder: bytes = b""
    link: bytes = b""  # what a link holds; for a link that the job follows, the real path
    error: str = ""  # if set, the entry has failed, and is not tried again in this run of the job
    fate: MoveState = MoveState.OPEN
    setbacks: int = 0  # how often the transfer of this file had to start over
    # The modification time of a file at the destination that is known not to be the source file itself.
    rival: int | None = None
    unproven: bool = False  # a move could not put a marker in this entry's folder
    digests: bytes = b""
    wanted: int = 0  # the last pass that had to postpone this file
    target: bytes = b""  # the path of the copy; set when the source is ready to be deleted
    copy_mtime: int = 0
    cached: int = 0  # how many of its bytes are in the cache

    @property
    def path(self) -> bytes:
        return paths.join(self.folder, self.name)

    @property
    def real_path(self) -> bytes:
        return b"" if self.kind is Kind.LINK else self.link

    @property
    def sent(self) -> Digests:
        return unpacked_digests(self.digests)


@dataclass
class HopRecord:
    phase: Phase = Phase.NEW
    scanned: bool = False
    marked: bool = False  # a move may have left markers at the source
    confirmed: bool = False
    passes: int = 0  # number of complete passes at the destination
    loads: int = 0  # number of loads that were delivered
    has_load: bool = False
    load_size: int = 0  # before compression
    free_space: int | None = None  # at the destination
    warned_of_room: bool = False


class HopLog:
    def __init__(self, database: Database, job: int) -> None:
        self._database = database
        self._job = job
        self.record = HopRecord()

    async def load(self) -> None:
        for (text,) in await self._database.rows("SELECT record FROM hops WHERE job = ?", self._job):
            stored = json.loads(text)
            self.record = HopRecord(**stored | {"phase": Phase(stored["phase"])})

    async def save(self) -> None:
        stored = dataclasses.asdict(self.record) | {"phase": self.record.phase.value}
        self._database.later("INSERT OR REPLACE INTO hops VALUES (?, ?)", self._job, json.dumps(stored))
        await self._database.flush()

    async def note(self, event: HopEvent) -> None:
        self.record.phase = TRANSITIONS[self.record.phase, event]
        await self.save()

    async def clear(self) -> None:
        """Resets the hop to the state before it began. The user is not asked or warned again."""
        for table in ("survey", "present", "reusable", "hops"):
            self._database.later(f"DELETE FROM {table} WHERE job = ?", self._job)
        self.record = HopRecord(confirmed=self.record.confirmed, warned_of_room=self.record.warned_of_room)
        await self._database.flush()

    # Writing the survey

    def add(self, folder: bytes, relative: bytes, entry: Entry, *, link: bytes = b"", unproven: bool = False) -> None:
        """Adds an entry to the survey.

        A folder keeps the time that an interrupted survey recorded, because a move's marker has changed that time
        since.
        """
        path = paths.join(folder, entry.name)
        mtime = (
            "coalesce((SELECT mtime FROM survey WHERE job = ?1 AND path = ?2 AND kind = 'folder' AND kind = ?6), ?8)"
        )
        self._database.later(
            "INSERT OR REPLACE INTO survey (job, path, folder, name, relative, kind, size, mtime, nanoseconds, mode, "
            f"link, unproven) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, {mtime}, ?9, ?10, ?11, ?12)",
            self._job,
            path,
            folder,
            entry.name,
            relative,
            entry.kind.value,
            entry.size,
            entry.mtime,
            entry.nanoseconds,
            entry.mode,
            link,
            unproven,
        )

    def add_present(self, relative: bytes, entry: Entry) -> None:
        self._database.later(
            "INSERT OR REPLACE INTO present VALUES (?,?,?,?)", self._job, relative, entry.size, entry.mtime
        )

    def update(self, path: bytes, **values: Any) -> None:
        columns = ", ".join(f"{column} = ?" for column in values)
        self._database.later(
            f"UPDATE survey SET {columns} WHERE job = ? AND path = ?", *values.values(), self._job, path
        )

    def refresh(self, path: bytes, now: Entry) -> None:
        self.update(
            path,
            size=now.size,
            mtime=now.mtime,
            nanoseconds=now.nanoseconds,
            mode=now.mode,
            version=now.version,
            fate=MoveState.OPEN,
        )

    def want_again(self, path: bytes) -> None:
        """Marks a file to be included in the next load."""
        self.update(path, wanted=self.record.passes + 1)

    def note_short_pass(self, last: bytes) -> None:
        """Notes that a pass has dealt with the wanted files up to the path `last`, but for those it wants again."""
        statement = "UPDATE survey SET wanted = iif(wanted > ?3, ?3, 0) WHERE job = ?1 AND path <= ?2 AND wanted >= ?3"
        self._database.later(statement, self._job, last, self.record.passes)

    def note_deletable(self, path: bytes, fate: MoveState, digests: Digests, target: bytes, copy_mtime: int) -> None:
        self.update(path, fate=fate, digests=packed_digests(digests), target=target, copy_mtime=copy_mtime)

    async def require_new_checks(self) -> None:
        """Makes sure that no further source is deleted until a pass has checked its copy again."""
        is_deleted = f"""EXISTS (SELECT 1 FROM files
            WHERE (job, folder, name) = (survey.job, survey.folder, survey.name) AND moved = {Deletion.DONE})"""
        self._database.later(f"DELETE FROM survey WHERE job = ? AND {_TO_DELETE} AND {is_deleted}", self._job)
        self._database.later(f"UPDATE survey SET fate = {MoveState.OPEN} WHERE job = ? AND {_TO_DELETE}", self._job)
        await self._database.flush()

    def drop(self, path: bytes) -> None:
        self._database.later("DELETE FROM survey WHERE job = ? AND path = ?", self._job, path)

    # Reading the survey

    async def _select(self, clause: str, *values: Any, index: str = "") -> list[SurveyedEntry]:
        rows = await self._database.peek(
            f"SELECT {_COLUMNS} FROM survey {index} WHERE job = ? AND {clause}", self._job, *values
        )
        return [
            SurveyedEntry(row[0], Kind(row[1]), *row[2:9], MoveState(row[9]), *row[10:-1], version=row[-1])  # type: ignore[call-arg]
            for row in rows
        ]

    async def _pages(self, clause: str, *values: Any, backwards: bool = False) -> AsyncIterator[SurveyedEntry]:
        await self._database.flush()
        after, order = (b"\xff" * 9, "path < ? ORDER BY path DESC") if backwards else (b"", "path > ? ORDER BY path")
        rows = _FIRST_PAGE
        while page := await self._select(f"{clause} AND {order} LIMIT ?", *values, after, rows):
            for entry in page:
                yield entry
            after, rows = page[-1].path, min(2 * rows, _LARGEST_PAGE)

    async def find(self, path: bytes) -> SurveyedEntry | None:
        return next(iter(await self._select("path = ?", path)), None)

    async def inside(self, folder: bytes) -> list[SurveyedEntry]:
        return await self._select("folder = ?", folder, index=_BY_FOLDER)

    async def wanted_inside(self, folder: bytes, last: bytes) -> list[SurveyedEntry]:
        """Returns the files in a folder that a pass has postponed, up to the path `last`."""
        clause = "folder = ? AND path <= ? AND wanted >= ?"
        return await self._select(clause, folder, last, self.record.passes, index=_BY_FOLDER)

    async def folders_of_wanted(self, last: bytes) -> list[bytes]:
        query = "SELECT DISTINCT +folder FROM survey WHERE job = ? AND path <= ? AND wanted >= ?"
        return [folder for (folder,) in await self._database.rows(query, self._job, last, self.record.passes)]

    async def holds_more_than(self, folder: bytes, count: int) -> bool:
        query = f"SELECT 1 FROM survey {_BY_FOLDER} WHERE job = ? AND folder = ? LIMIT 1 OFFSET ?"
        return bool(await self._database.rows(query, self._job, folder, count))

    def folders(self) -> AsyncIterator[SurveyedEntry]:
        """Yields all folders. Each folder comes after the folders inside it."""
        return self._pages("kind = 'folder'", backwards=True)

    def to_delete(self) -> AsyncIterator[SurveyedEntry]:
        return self._pages(_TO_DELETE)

    def _wanted_clause(self, policy: OnConflict) -> str:
        """Returns the SQL condition for the files that the destination still needs.

        After a pass, these are the files that the pass had to postpone. Before the first pass, the condition is a guess
        from what the journal knows.
        """
        clause = f"kind = 'file' AND error = '' AND fate IN ({MoveState.OPEN}, {MoveState.DIFFERS})"
        if self.record.passes:
            return f"{clause} AND wanted >= {self.record.passes}"
        same = "there.size = survey.size AND there.mtime = survey.mtime"
        stays = {OnConflict.SKIP: "1", OnConflict.NEWER: "there.mtime >= survey.mtime"}.get(policy, same)
        return f"""{clause} AND size > 0
            AND NOT EXISTS (SELECT 1 FROM present AS there
                WHERE there.job = survey.job AND there.relative = survey.relative AND {stays})
            AND NOT EXISTS (SELECT 1 FROM files AS there
                WHERE (there.job, there.folder, there.name) = (survey.job, survey.folder, survey.name)
                AND there.copy_mtime NOT NULL AND {same})"""

    def wanted(self, policy: OnConflict) -> AsyncIterator[SurveyedEntry]:
        return self._pages(self._wanted_clause(policy))

    async def _sum(self, clause: str) -> tuple[int, int]:
        query = f"SELECT count(*), coalesce(sum(size * (kind = 'file')), 0) FROM survey WHERE job = ? AND {clause}"
        files, size = (await self._database.rows(query, self._job))[0]
        return files, size

    async def wanted_totals(self, policy: OnConflict) -> tuple[int, int]:
        return await self._sum(self._wanted_clause(policy))

    async def wants_anything(self, policy: OnConflict) -> bool:
        query = f"SELECT 1 FROM survey WHERE job = ? AND {self._wanted_clause(policy)} ORDER BY path DESC LIMIT 1"
        return bool(await self._database.rows(query, self._job))

    async def to_delete_totals(self) -> tuple[int, int]:
        return await self._sum(_TO_DELETE)

    async def has_sources_to_delete(self) -> bool:
        files, _ = await self.to_delete_totals()
        return files > 0
