"""What the journal knows about the files of one job."""

from dataclasses import dataclass, field

from hpcferry.journal.database import Database
from hpcferry.journal.known_folders import KnownFolders
from hpcferry.journal.migrated_files import Deliveries
from hpcferry.journal.outcome_log import OutcomeLog
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests, Segment
from hpcferry.model.jobs.conflicts import OnConflict


@dataclass(frozen=True)
class ConflictDecision:
    choice: OnConflict
    name: bytes
    existing_size: int
    existing_mtime: int


@dataclass(frozen=True)
class FolderRecord:
    made: bool  # by this job
    mtime: int  # the time of the source folder, before a move began to empty it
    accepted: bool = False  # the user has accepted that the folder may have changed


@dataclass
class DraftRecord:
    """An unfinished upload."""

    token: bytes  # the endpoint's id for the upload; on a file system, the name of the temporary file
    source: Entry
    origin: bytes  # the source's path
    digests: Digests = field(default_factory=dict)  # of the parts that have been sent
    part_tokens: dict[Segment, bytes] = field(default_factory=dict)


class JobLog:
    """The journal's records for one job.

    A step that must be found again after a crash is committed before the step is taken. A result is recorded after it
    has happened.
    """

    def __init__(self, database: Database, job: int, migration: str = "") -> None:
        self.deliveries = Deliveries(database, migration) if migration else None
        self._database = database
        self._job = job
        self.outcomes = OutcomeLog(database, job)
        self.known = KnownFolders(database, job)
        self.kept_drafts: set[bytes] = set()  # the targets of drafts that stay for a retry
        self.decisions: dict[bytes, ConflictDecision] = {}  # by source path
        self.folders: dict[bytes, FolderRecord] = {}  # by destination path
        self.drafts: dict[bytes, DraftRecord] = {}  # by destination path

    def _put(self, table: str, *values: object) -> None:
        self._database.later(f"INSERT OR REPLACE INTO {table} VALUES (?{', ?' * len(values)})", self._job, *values)

    def _delete(self, table: str, column: str, value: bytes) -> None:
        self._database.later(f"DELETE FROM {table} WHERE job = ? AND {column} = ?", self._job, value)

    async def load(self, *, new_pass: bool = True) -> None:
        """Loads the job's records.

        With `new_pass`, earlier failures are cleared so that those files are tried again.
        """
        rows = self._database.rows
        job = self._job
        if new_pass:
            self.outcomes.clear_failures()
            self.kept_drafts = set()
        self.decisions = {
            source: ConflictDecision(OnConflict(choice), *rest)
            for _, source, choice, *rest in await rows("SELECT * FROM decisions WHERE job = ?", job)
        }
        self.folders = {
            path: FolderRecord(bool(made), mtime, bool(accepted))
            for _, path, made, mtime, _, accepted in await rows("SELECT * FROM folders WHERE job = ?", job)
        }
        drafts = await rows("SELECT * FROM drafts WHERE job = ?", job)
        self.drafts = {
            target: DraftRecord(token, Entry(b"", Kind.FILE, size, mtime, 0, nanoseconds, version=version), origin)
            for _, target, token, size, mtime, nanoseconds, origin, version in drafts
        }
        by_token = {draft.token: draft for draft in self.drafts.values()}
        for _, token, start, size, digest, part_token in await rows("SELECT * FROM segments WHERE job = ?", job):
            by_token[token].digests[Segment(start, size)] = digest
            by_token[token].part_tokens[Segment(start, size)] = part_token

    async def flush(self) -> None:
        await self._database.flush()

    def note_arrival(self, folder: bytes, source: Entry, copy_mtime: int, checked: str) -> None:
        self.outcomes.note_arrival(folder, source, copy_mtime, checked, named=True)
        if self.deliveries:
            self.deliveries.note(paths.join(folder, source.name), source, copy_mtime)

    async def note_decision(self, source: bytes, decision: ConflictDecision) -> None:
        self.decisions[source] = decision
        self._put(
            "decisions", source, decision.choice.value, decision.name, decision.existing_size, decision.existing_mtime
        )
        await self._database.flush()

    async def open_folder(self, path: bytes, record: FolderRecord) -> None:
        self._put("folders", path, record.made, record.mtime, True, record.accepted)
        await self._database.flush()

    def end_acceptance(self, path: bytes) -> None:
        """From now on, the job pauses again if this folder is found empty."""
        self._database.later("UPDATE folders SET accepted = 0 WHERE job = ? AND path = ?", self._job, path)

    def close_folder(self, path: bytes) -> None:
        self._database.later("UPDATE folders SET open = 0 WHERE job = ? AND path = ?", self._job, path)

    async def open_folders(self) -> list[bytes]:
        return [row[0] for row in await self._database.rows("SELECT path FROM folders WHERE job=? AND open", self._job)]

    def note_draft(self, target: bytes, draft: DraftRecord) -> None:
        """Records an unfinished upload. This replaces everything that was recorded for the target."""
        self.clear_draft(target)
        self.drafts[target] = DraftRecord(draft.token, draft.source, draft.origin)
        source = draft.source
        self._put(
            "drafts", target, draft.token, source.size, source.mtime, source.nanoseconds, draft.origin, source.version
        )
        for part, digest in draft.digests.items():
            self.note_part(target, part, digest, draft.part_tokens[part])

    def note_part(self, target: bytes, part: Segment, digest: bytes, token: bytes) -> None:
        draft = self.drafts[target]
        draft.digests[part] = digest
        draft.part_tokens[part] = token
        self._put("segments", draft.token, part.start, part.size, digest, token)

    def forget_parts(self, target: bytes) -> None:
        """Forgets the sent parts of an upload. The upload stays on record, so that it can be restarted or discarded."""
        draft = self.drafts[target]
        self.note_draft(target, DraftRecord(draft.token, draft.source, draft.origin))

    def clear_draft(self, target: bytes) -> None:
        if draft := self.drafts.pop(target, None):
            self._delete("segments", "draft", draft.token)
            self._delete("drafts", "target", target)

    def keep_drafts_of(self, source: bytes) -> None:
        """Keeps the partial copies of a failed file, or of all the files in a failed folder."""
        self.kept_drafts |= {
            target
            for target, draft in self.drafts.items()
            if (draft.origin == source or draft.origin.startswith(source + b"/"))
            and (draft.digests or draft.token == target)  # a file written in place is known as ours only by its record
        }

    async def note_unlocked(self, folder: bytes, mode: int) -> None:
        self._database.later("INSERT OR IGNORE INTO unlocked VALUES (?, ?, ?)", self._job, folder, mode)
        await self._database.flush()

    def clear_unlocked(self, folder: bytes) -> None:
        self._delete("unlocked", "path", folder)

    async def unlocked(self) -> list[tuple[bytes, int]]:
        return await self._database.rows("SELECT path, mode FROM unlocked WHERE job = ?", self._job)

    async def note_aside(self, path: bytes, aside: bytes) -> None:
        self._put("asides", path, aside)
        await self._database.flush()

    def clear_aside(self, path: bytes) -> None:
        self._delete("asides", "path", path)

    async def asides(self) -> list[tuple[bytes, bytes]]:
        return await self._database.rows("SELECT path, aside FROM asides WHERE job = ?", self._job)
