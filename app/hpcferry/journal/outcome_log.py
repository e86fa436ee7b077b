"""The one row that each source entry of a job has in the journal: its outcome, and how its copy was checked."""

import enum
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.journal.database import Database
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.outcomes import REMOVED, FileOutcome, LeftOut, Outcome, Outcomes

_ONE_ROW = "job = ? AND folder = ? AND name = ?"
_BELOW = "job = ?1 AND folder >= ?2 AND folder < ?4 AND (folder = ?2 OR folder >= ?3)"
# A file that is named twice, by itself and through its folder, has two copies. If one copy fails, the success of the
# other copy must not hide that.
_UNLESS_FAILED = "WHERE outcome IS NOT 'failed'"
_NOTE_ARRIVAL = f"""INSERT INTO files
    (job, folder, name, kind, size, mtime, copy_mtime, moved, run, outcome, checked, checked_at)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 0, ?8, ?9, ?10, ?11)
    ON CONFLICT DO UPDATE SET kind = ?4, size = ?5, mtime = ?6, copy_mtime = ?7, moved = 0, run = ?8, outcome = ?9,
        reason = '', checked = ?10, checked_at = ?11 {_UNLESS_FAILED}"""
# A file that this job has copied stays "copied" when a later pass finds it at the destination.
_NOTE_PRESENT = f"""INSERT INTO files (job, folder, name, kind, size, mtime, moved, outcome)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, 'already there')
    ON CONFLICT DO UPDATE SET kind = ?4, size = ?5, mtime = ?6, reason = '', run = iif(outcome IS NULL, ?7, run),
        outcome = CASE WHEN copy_mtime NOT NULL AND size = ?5 AND mtime = ?6 THEN 'copied' ELSE 'already there' END,
        copy_mtime = CASE WHEN size = ?5 AND mtime = ?6 THEN copy_mtime END {_UNLESS_FAILED}"""
_NOTE_ABSENT = """INSERT INTO files (job, folder, name, kind, size, moved, outcome, reason)
    VALUES (?1, ?2, ?3, ?4, ?5, 0, ?6, ?7)
    ON CONFLICT DO UPDATE SET kind = coalesce(?4, kind), moved = 0, outcome = ?6, reason = ?7"""


class Deletion(enum.IntEnum):
    """The state of deleting a source in a move."""

    NONE = 0
    DONE = 1
    BEGUN = 2


@dataclass(frozen=True, slots=True)
class EarlierOutcome:
    """What an earlier pass of the job has recorded about one entry."""

    outcome: Outcome | None
    size: int
    mtime: int | None
    copy_mtime: int | None  # None unless this job made the copy
    deletion: Deletion

    @property
    def has_arrived(self) -> bool:
        return self.outcome in (Outcome.COPIED, Outcome.ALREADY_THERE)

    @property
    def has_copy(self) -> bool:
        """Like `has_arrived`, but also true if the job has made a copy and has no such outcome for it."""
        return self.has_arrived or self.copy_mtime is not None

    @property
    def is_settled(self) -> bool:
        """Whether the outcome is final. A failure is not final, because the next pass tries again."""
        return self.outcome not in (None, Outcome.FAILED)

    def copy_still_holds(self, source: Entry, copy: Entry) -> bool:
        """Whether neither side has changed since this job made the copy."""
        same_size = source.kind is copy.kind and source.size == copy.size == self.size
        return same_size and source.mtime == self.mtime and copy.mtime == self.copy_mtime


class OutcomeLog:
    def __init__(self, database: Database, job: int) -> None:
        self._database = database
        self._job = job
        self._run = secrets.token_hex(4)

    # Writing

    def note_arrival(self, folder: bytes, source: Entry, copy_mtime: int, checked: str, *, named: bool) -> None:
        """Records a checked copy. It has no outcome until it is `named`, that is, has its final name."""
        facts = source.name, source.kind.value, source.data_size, source.mtime, copy_mtime
        outcome = "copied" if named else None
        self._database.later(_NOTE_ARRIVAL, self._job, folder, *facts, self._run, outcome, checked, int(time.time()))

    def note_already_there(self, folder: bytes, source: Entry) -> None:
        facts = source.name, source.kind.value, source.data_size, source.mtime
        self._database.later(_NOTE_PRESENT, self._job, folder, *facts, self._run)

    def note_left_out(self, path: bytes, entry: Entry | None, rule: str) -> None:
        self._note_absent(path, entry, Outcome.LEFT_OUT, rule)

    def note_failure(self, path: bytes, entry: Entry | None, reason: str) -> None:
        self._note_absent(path, entry, Outcome.FAILED, reason)

    def _note_absent(self, path: bytes, entry: Entry | None, outcome: Outcome, reason: str) -> None:
        kind, size = (entry.kind.value, entry.data_size) if entry else (None, 0)
        self._database.later(_NOTE_ABSENT, self._job, *paths.split(path), kind, size, outcome.value, reason)

    def note_deletion(self, path: bytes, step: Deletion) -> None:
        self._database.later(f"UPDATE files SET moved = ? WHERE {_ONE_ROW}", step.value, self._job, *paths.split(path))

    def forget(self, path: bytes) -> None:
        """Removes an outcome that is no longer true. The entry gets a new outcome before the job ends."""
        self._database.later(f"DELETE FROM files WHERE {_ONE_ROW}", self._job, *paths.split(path))

    def clear_failures(self) -> None:
        """Clears the failures, so that a new pass tries those entries again."""
        self._database.later("UPDATE files SET outcome = NULL WHERE job = ? AND outcome = 'failed'", self._job)

    def clear_comparison(self) -> None:
        """Clears the outcomes "already there" and "left out", because a new comparison finds them again."""
        statement = "DELETE FROM files WHERE job = ? AND outcome IN ('already there', 'left out') AND reason != ?"
        self._database.later(statement, self._job, REMOVED)

    # Reading

    async def earlier_in(
        self, folder: bytes, between: tuple[bytes, bytes] | None = None
    ) -> dict[bytes, EarlierOutcome]:
        """Returns the earlier outcomes in a folder, by name. `between` has the first and the last name to look up."""
        query = "SELECT name, outcome, size, mtime, copy_mtime, moved FROM files WHERE job = ? AND folder = ?"
        if between is None:
            rows = await self._database.rows(query, self._job, folder)
        else:
            rows = await self._database.rows(f"{query} AND name BETWEEN ? AND ?", self._job, folder, *between)
        return {
            name: EarlierOutcome(outcome and Outcome(outcome), size, mtime, copy_mtime, Deletion(moved))
            for name, outcome, size, mtime, copy_mtime, moved in rows
        }

    async def earlier(self, path: bytes) -> EarlierOutcome | None:
        folder, name = paths.split(path)
        return (await self.earlier_in(folder, (name, name))).get(name)

    async def has_arrived(self, path: bytes) -> bool:
        earlier = await self.earlier(path)
        return earlier is not None and earlier.has_copy

    async def any_arrived_below(self, folder: bytes, *, moved: bool) -> bool:
        """Whether any file below `folder` has arrived. With `moved`, a file counts only if its source was deleted."""
        condition = "moved" if moved else "outcome IN ('copied', 'already there')"
        query = f"SELECT 1 FROM files WHERE {_BELOW} AND {condition} LIMIT 1"
        return bool(await self._database.rows(query, *self._below(folder)))

    async def some_copies(self, most: int) -> list[tuple[bytes, int, int]]:
        """Returns the source path, the size and the copy's time for up to `most` files that this job has copied."""
        query = """SELECT folder, name, size, copy_mtime FROM files
            WHERE job = ? AND copy_mtime NOT NULL AND kind IS NOT 'link' LIMIT ?"""
        rows = await self._database.rows(query, self._job, most)
        return [(paths.join(folder, name), size, mtime) for folder, name, size, mtime in rows]

    async def latest_copies_below(self, folder: bytes, most: int) -> dict[bytes, Entry]:
        """Returns the newest copies that this job has made of the entries below a folder, by their source paths."""
        query = f"""SELECT folder, name, coalesce(kind, 'file'), size, copy_mtime FROM files
            WHERE {_BELOW} AND copy_mtime NOT NULL AND outcome = 'copied' ORDER BY checked_at DESC LIMIT ?5"""
        rows = await self._database.rows(query, *self._below(folder), most)
        return {
            paths.join(parent, name): Entry(name, Kind(kind), size, mtime, 0)
            for parent, name, kind, size, mtime in rows
        }

    async def any_below(self, folder: bytes) -> bool:
        """Whether anything below a folder has an outcome."""
        query = f"SELECT 1 FROM files WHERE {_BELOW} AND outcome NOT NULL LIMIT 1"
        return bool(await self._database.rows(query, *self._below(folder)))

    def _below(self, folder: bytes) -> tuple[int, bytes, bytes, bytes]:
        """Returns the values for the condition `_BELOW`. The character "0" is the next after the slash."""
        return self._job, folder, folder + b"/", folder + b"0"

    async def moved_so_far(self) -> tuple[int, int]:
        """Returns the number of files and of bytes that were moved, which a scan of the source no longer finds."""
        query = f"SELECT count(*), coalesce(sum(size), 0) FROM files WHERE job = ? AND moved = {Deletion.DONE}"
        files, size = (await self._database.rows(query, self._job))[0]
        return files, size

    async def count_copies_by_run(self) -> tuple[int, int]:
        """Returns how many files this run has copied, and how many it skipped because an earlier run copied them."""
        query = """SELECT total(run = ?1), total(run IS NOT ?1 AND NOT moved) FROM files
            WHERE job = ?2 AND outcome = 'copied'"""
        now, earlier = (await self._database.rows(query, self._run, self._job))[0]
        return int(now), int(earlier)

    async def count(self) -> Outcomes:
        query = """SELECT total(outcome = 'copied'), total(outcome = 'already there'), total(outcome = 'failed'),
            total(outcome = 'left out') FROM files WHERE job = ?"""
        copied, there, failed, left_out = map(int, (await self._database.rows(query, self._job))[0])
        query = """SELECT reason, sum(kind IS NOT 'folder'), sum(kind IS 'folder') FROM files
            WHERE job = ? AND outcome = 'left out' GROUP BY reason ORDER BY count(*) DESC, reason"""
        rules = await self._database.rows(query, self._job) if left_out else []
        return Outcomes(copied, there, failed, tuple(LeftOut(*row) for row in rules))

    async def listed(self, only: Outcome | None, after: bytes = b"", most: int = -1) -> list[FileOutcome]:
        """Returns outcomes, sorted by folder and name. `after` is the last path of the previous page."""
        return await self.matching([only] if only else list(Outcome), "", after, most)

    async def matching(self, wanted: Sequence[Outcome], needle: str, after: bytes, most: int) -> list[FileOutcome]:
        """Like `listed`, for the paths that contain `needle`. It must be ASCII in lower case, and matches any case."""
        values = ", ".join(f"'{outcome.value}'" for outcome in wanted)
        query = f"""SELECT folder, name, outcome, reason, kind, size, checked, checked_at, moved FROM files
            WHERE job = ?1 AND (folder, name) > (?2, ?3) AND outcome IN ({values})
            AND (?4 = '' OR instr(lower(folder || '/' || name), ?4)) ORDER BY folder, name LIMIT ?5"""
        rows = await self._database.rows(query, self._job, *paths.split(after), needle, most)
        return [
            FileOutcome(
                paths.join(folder, name),
                Outcome(outcome),
                reason,
                kind and Kind(kind),
                size,
                checked if outcome == Outcome.COPIED.value else None,
                checked_at if outcome == Outcome.COPIED.value else None,
                source_deleted=moved == Deletion.DONE,
            )
            for folder, name, outcome, reason, kind, size, checked, checked_at, moved in rows
        ]
