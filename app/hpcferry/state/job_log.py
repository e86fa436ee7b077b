"""What the journal knows about the files of one job."""

import secrets
from dataclasses import dataclass, field

from hpcferry.core import paths
from hpcferry.core.conflicts import OnConflict
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.jobs import Failure
from hpcferry.core.segments import Digests, Segment
from hpcferry.state.database import Database
from hpcferry.state.deliveries import Deliveries


@dataclass(frozen=True, slots=True)
class Arrival:
    size: int
    mtime: int
    copy_mtime: int  # differs where the destination refuses to set times
    this_run: bool

    def still_holds(self, source: Entry, copy: Entry) -> bool:
        same_size = source.size == copy.size == self.size
        return same_size and source.mtime == self.mtime and copy.mtime == self.copy_mtime and source.kind is copy.kind


@dataclass(frozen=True)
class Decision:
    choice: OnConflict
    name: bytes
    existing_size: int
    existing_mtime: int


@dataclass(frozen=True)
class FolderRecord:
    made: bool  # by this job
    mtime: int  # the source's, before a move began to empty it


@dataclass
class DraftRecord:
    name: bytes
    source: Entry
    origin: bytes  # the source's path
    digests: Digests = field(default_factory=dict)


class JobLog:
    """A step that must be found again is awaited before it is taken; a result is noted after it has happened."""

    def __init__(self, database: Database, job: int, migration: str = "") -> None:
        self.deliveries = Deliveries(database, migration) if migration else None
        self._database, self._job = database, job
        self._run = secrets.token_hex(4)
        self.decisions: dict[bytes, Decision] = {}  # by source path
        self.folders: dict[bytes, FolderRecord] = {}  # by destination path
        self.drafts: dict[bytes, DraftRecord] = {}  # by destination path

    def _put(self, table: str, *values: object) -> None:
        self._database.later(f"INSERT OR REPLACE INTO {table} VALUES (?{', ?' * len(values)})", self._job, *values)

    def _delete(self, table: str, column: str, value: bytes) -> None:
        self._database.later(f"DELETE FROM {table} WHERE job = ? AND {column} = ?", self._job, value)

    async def load(self, *, new_pass: bool = True) -> None:
        """In a new pass over the source, what failed before is tried again."""
        rows, job = self._database.rows, self._job
        if new_pass:
            self._database.later("DELETE FROM failures WHERE job = ?", job)
        self.decisions = {
            source: Decision(OnConflict(choice), *rest)
            for _, source, choice, *rest in await rows("SELECT * FROM decisions WHERE job = ?", job)
        }
        self.folders = {
            path: FolderRecord(bool(made), mtime)
            for path, made, mtime in await rows("SELECT path, made, mtime FROM folders WHERE job = ?", job)
        }
        self.drafts = {
            target: DraftRecord(name, Entry(b"", Kind.FILE, size, mtime, 0, nanoseconds), origin)
            for _, target, name, size, mtime, nanoseconds, origin in await rows(
                "SELECT * FROM drafts WHERE job = ?", job
            )
        }
        by_name = {draft.name: draft for draft in self.drafts.values()}
        for _, name, start, size, digest in await rows("SELECT * FROM segments WHERE job = ?", job):
            by_name[name].digests[Segment(start, size)] = digest

    async def arrivals(self, folder: bytes) -> dict[bytes, Arrival]:
        query = "SELECT name, size, mtime, copy_mtime, run FROM files WHERE job = ? AND folder = ? AND NOT moved"
        return {
            name: Arrival(size, mtime, copy_mtime, run == self._run)
            for name, size, mtime, copy_mtime, run in await self._database.rows(query, self._job, folder)
        }

    async def has_arrived(self, source: bytes) -> bool:
        query = "SELECT 1 FROM files WHERE job = ? AND folder = ? AND name = ?"
        return bool(await self._database.rows(query, self._job, *paths.split(source)))

    async def moved_so_far(self) -> tuple[int, int]:
        """Files and bytes that a scan of the source no longer finds."""
        query = "SELECT count(*), coalesce(sum(size), 0) FROM files WHERE job = ? AND moved"
        files, size = (await self._database.rows(query, self._job))[0]
        return files, size

    def note_arrival(self, folder: bytes, source: Entry, copy_mtime: int, *, moved: bool) -> None:
        self._put("files", folder, source.name, source.data_size, source.mtime, copy_mtime, moved, self._run)
        if self.deliveries:
            self.deliveries.note(paths.join(folder, source.name), source, copy_mtime)

    def note_failure(self, failure: Failure) -> None:
        self._put("failures", failure.path, failure.reason)

    async def note_decision(self, source: bytes, decision: Decision) -> None:
        self.decisions[source] = decision
        self._put(
            "decisions", source, decision.choice.value, decision.name, decision.existing_size, decision.existing_mtime
        )
        await self._database.flush()

    async def open_folder(self, path: bytes, record: FolderRecord) -> None:
        self._put("folders", path, record.made, record.mtime, True)
        await self._database.flush()

    def close_folder(self, path: bytes) -> None:
        self._database.later("UPDATE folders SET open = 0 WHERE job = ? AND path = ?", self._job, path)

    async def open_folders(self) -> list[bytes]:
        return [row[0] for row in await self._database.rows("SELECT path FROM folders WHERE job=? AND open", self._job)]

    def note_draft(self, target: bytes, draft: DraftRecord) -> None:
        """Replaces all that was recorded for this target."""
        self.clear_draft(target)
        self.drafts[target] = DraftRecord(draft.name, draft.source, draft.origin)
        self._put(
            "drafts", target, draft.name, draft.source.size, draft.source.mtime, draft.source.nanoseconds, draft.origin
        )
        for segment, digest in draft.digests.items():
            self.note_segment(draft.name, segment, digest)

    def note_segment(self, draft: bytes, segment: Segment, digest: bytes) -> None:
        self._put("segments", draft, segment.start, segment.size, digest)

    def clear_draft(self, target: bytes) -> None:
        if draft := self.drafts.pop(target, None):
            self._delete("segments", "draft", draft.name)
            self._delete("drafts", "target", target)

    async def note_aside(self, path: bytes, aside: bytes) -> None:
        self._put("asides", path, aside)
        await self._database.flush()

    def clear_aside(self, path: bytes) -> None:
        self._delete("asides", "path", path)

    async def asides(self) -> list[tuple[bytes, bytes]]:
        return await self._database.rows("SELECT path, aside FROM asides WHERE job = ?", self._job)
