"""The record of jobs, shared by every window and command on this computer."""

import contextlib
import dataclasses
import json
import os
import secrets
import sqlite3
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from hpcferry.journal import requests
from hpcferry.journal.database import Database
from hpcferry.model import json_values
from hpcferry.model.errors import Refused
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.outcomes import Outcomes
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.jobs.status import JobState, JobStatus, Progress
from hpcferry.system import home as home_folder
from hpcferry.system.tasks import in_thread

_COLUMNS = """id, tag, created, request, ssh_config, source_address, destination_address, begun, state, message,
    progress, outcomes, priority, rate_limit"""
_AT_CENTERS = "SELECT job FROM rounds WHERE running"
_UNFINISHED = "state IN ('running', 'waiting', 'paused', 'interrupted')"
# Jobs at a center, and hops with sources left to delete, keep their paths reserved even while no program runs them.
_KEEP_CLAIMS = f"""{_AT_CENTERS} UNION SELECT id FROM jobs WHERE {_UNFINISHED} AND EXISTS (
    SELECT 1 FROM survey INDEXED BY survey_to_delete WHERE job = id AND fate IN (1, 2) AND kind != 'folder')"""
_HAS_PARTIAL_FILES = "state = 'incomplete' AND id IN (SELECT job FROM drafts UNION SELECT job FROM presigned_files)"
_UNREADABLE = (
    "Its record in the journal cannot be read, so it cannot be resumed. "
    "Update HPC Ferry, or start the transfer again; what has arrived is not sent twice."
)


@dataclass
class JobRecord:
    id: int
    tag: str  # random; marks the job's temporary files
    created: float
    request: Request  # with absolute paths once `begun`
    ssh_config: Path | None
    source_address: str | None
    destination_address: str | None
    begun: bool
    state: JobState
    message: str
    progress: Progress
    pace: Pace
    outcomes: Outcomes | None = None  # as of the last time the job stopped
    locked: bool = False  # some program is running the job
    is_readable: bool = True  # if False, the fields other than `id`, `tag` and `created` are placeholders

    def status(self) -> JobStatus:
        return JobStatus(
            self.id,
            self.request,
            self.state,
            self.created,
            self.progress,
            self.message,
            elsewhere=self.locked,
            pace=self.pace,
            outcomes=self.outcomes,
        )


class Journal:
    """The record of all jobs. With no `home`, it is kept in memory, which dry runs use."""

    def __init__(self, home: Path | None) -> None:
        if home:
            home_folder.prepare(home)
        self._home = home
        self.database = Database(home / "journal.sqlite" if home else None)
        self._locks: dict[int, filelock.BaseFileLock] = {}

    async def add(self, request: Request, ssh_config: Path | None) -> int:
        """Adds a job, locks it, and returns its number. An unfinished job with the same request is reused instead."""
        unpaced = dataclasses.replace(request, pace=Pace())
        asked = requests.encode(unpaced)
        config = os.fsencode(ssh_config) if ssh_config else None

        def insert(connection: sqlite3.Connection) -> int:
            query = f"""SELECT id, asked, request FROM jobs
                WHERE ssh_config IS ? AND ({_UNFINISHED} OR {_HAS_PARTIAL_FILES}) ORDER BY id DESC"""
            for job, first, latest in connection.execute(query, (config,)).fetchall():
                # The texts are not compared, because an earlier release wrote fewer fields.
                if requests.decode(first) == unpaced and requests.decode(latest) and self._try_lock(job, 0):
                    return int(job)
            job = connection.execute(
                "INSERT INTO jobs (tag, created, asked, request, ssh_config, state) VALUES (?, ?, ?, ?, ?, ?)",
                (secrets.token_hex(6), time.time(), asked, asked, config, JobState.RUNNING.value),
            ).lastrowid
            assert job
            self._try_lock(job, 5)
            return job

        job = await self.database.transaction(insert)
        if request.pace != Pace():
            await self.set_pace(job, request.pace)
        return job

    async def set_pace(self, job: int, pace: Pace) -> None:
        self.database.later("UPDATE jobs SET priority = ?, rate_limit = ? WHERE id = ?", pace.priority, pace.limit, job)
        await self.database.flush()

    async def paces(self) -> dict[int, tuple[Pace, str]]:
        """Returns the pace of each active job, with a text that changes whenever the job makes progress.

        The text is empty if the job is not using this computer's network connection.
        """
        query = f"""SELECT id, priority, rate_limit,
            CASE WHEN state = 'running' AND id NOT IN ({_AT_CENTERS}) THEN progress ELSE '' END
            FROM jobs WHERE state IN ('running', 'waiting')"""
        return {job: (Pace(priority, limit), text) for job, priority, limit, text in await self.database.peek(query)}

    async def records(self) -> list[JobRecord]:
        return await self._select("ORDER BY id")

    async def record(self, job: int) -> JobRecord:
        if not (0 < job < 1 << 62 and (found := await self._select("WHERE id = ?", job))):
            raise Refused(f"There is no job {job}.", "“hpcferry jobs” lists them.")
        return found[0]

    async def _select(self, clause: str, *values: Any) -> list[JobRecord]:
        # The locks are checked before the rows are read, so a job that ends in between is not taken as interrupted.
        active = await self.database.rows("SELECT id FROM jobs WHERE state IN ('running', 'waiting')")
        free = await in_thread(lambda: {job for (job,) in active if not self._is_locked(job)})
        rows = await self.database.rows(f"SELECT {_COLUMNS} FROM jobs {clause}", *values)
        records = list(map(_record, rows))
        for record in records:
            if record.state.active and record.id in free:
                record.state = JobState.INTERRUPTED
                record.message = ""
            record.locked = record.state.active
        return records

    def save_state(self, record: JobRecord) -> None:
        progress = json.dumps(dataclasses.asdict(record.progress))
        outcomes = record.outcomes and json.dumps(json_values.flatten(record.outcomes))
        self.database.later(
            "UPDATE jobs SET state = ?, message = ?, progress = ?, outcomes = ? WHERE id = ?",
            record.state.value,
            record.message,
            progress,
            outcomes,
            record.id,
        )

    def save_request(self, record: JobRecord) -> None:
        self.database.later(
            "UPDATE jobs SET request = ?, source_address = ?, destination_address = ?, begun = ? WHERE id = ?",
            requests.encode(record.request),
            record.source_address,
            record.destination_address,
            record.begun,
            record.id,
        )

    async def has_hopped(self, job: int) -> bool:
        return bool(await self.database.rows("SELECT 1 FROM hops WHERE job = ?", job))

    async def runs_at_a_center(self, job: int) -> bool:
        return bool(await self.database.rows(f"{_AT_CENTERS} AND job = ?", job))

    async def blocks_while_stopped(self, job: int) -> bool:
        """Whether a job keeps its paths reserved although no program here runs it. A wait for it would never end."""
        keeps_claims = (job,) in await self.database.rows(_KEEP_CLAIMS)
        return keeps_claims and not await in_thread(lambda: self._is_locked(job))

    async def has_partial_files(self, job: int) -> bool:
        """Whether a job has ended with failures, and keeps parts of the failed files for a retry."""
        return bool(await self.database.rows(f"SELECT 1 FROM jobs WHERE id = ? AND {_HAS_PARTIAL_FILES}", job))

    async def jobs_needing_cleanup(self) -> list[int]:
        """Returns the cancelled or failed jobs that may still have temporary files at a site."""
        query = """SELECT id FROM jobs WHERE state IN ('cancelled', 'failed')
            AND (id IN (SELECT job FROM hops UNION SELECT job FROM rounds UNION SELECT job FROM syncs
                    UNION SELECT job FROM unlocked)
                OR EXISTS (SELECT 1 FROM folders WHERE job = id AND open))"""
        return [job for (job,) in await self.database.rows(query)]

    async def forget(self, job: int) -> None:
        self.database.later("DELETE FROM jobs WHERE id = ?", job)
        await self.database.flush()

    async def lock(self, job: int) -> None:
        """Locks a job for this program.

        The operating system releases the lock when the program ends, even in a crash.
        """
        # Another program may hold the lock for a moment just to test it, so we wait a little.
        if not await in_thread(lambda: self._try_lock(job, 0.5)):
            raise Refused(f"Job {job} is running in another window or command.", "Stop it there, or let it finish.")

    def unlock(self, job: int) -> None:
        if lock := self._locks.pop(job, None):
            lock.release()

    def _lock_for(self, job: int) -> filelock.BaseFileLock:
        assert self._home
        return filelock.FileLock(self._home / "locks" / f"job-{job}", thread_local=False)

    def _try_lock(self, job: int, seconds: float) -> bool:
        if self._home:
            lock = self._lock_for(job)
            try:
                lock.acquire(timeout=seconds)
            except filelock.Timeout:
                return False
            self._locks[job] = lock
        return True

    def _is_locked(self, job: int) -> bool:
        if not self._home or job in self._locks:
            return True
        try:
            with self._lock_for(job).acquire(timeout=0):
                return False
        except filelock.Timeout:
            return True

    async def claim(self, job: int, writes: Collection[bytes], reads: Collection[bytes]) -> int | None:
        """Reserves paths for a job, or returns the number of a running job that is in the way.

        Sites are not compared, because several host names often lead to the same disk.
        """
        touches_written = paths.overlap_test(writes)
        touches_read = paths.overlap_test(reads)

        def reserve(connection: sqlite3.Connection) -> int | None:
            connection.execute("DELETE FROM claims WHERE job = ?", (job,))
            in_the_way = {
                int(other)
                for other, path, other_writes in connection.execute("SELECT job, path, writes FROM claims")
                if touches_written(path) or (other_writes and touches_read(path))
            }
            keeping = {other for (other,) in connection.execute(_KEEP_CLAIMS)}
            for other in sorted(in_the_way):
                if other in keeping or self._is_locked(other):
                    return other
            claims = [(job, path, True) for path in writes] + [(job, path, False) for path in reads]
            connection.executemany("INSERT INTO claims VALUES (?, ?, ?)", claims)
            return None

        return await self.database.transaction(reserve)

    def release_claims(self, job: int) -> None:
        self.database.later(f"DELETE FROM claims WHERE job = ? AND job NOT IN ({_KEEP_CLAIMS})", job)

    def close(self) -> None:
        self.database.close()
        for job in list(self._locks):
            self.unlock(job)


def _record(row: tuple[Any, ...]) -> JobRecord:
    """Builds a record from a row. A job that cannot be read is listed as failed, and does not affect other jobs."""
    job, tag, created, text, config, source, destination, begun, state, message, progress, outcomes, *pace = row
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        if request := requests.decode(text):
            return JobRecord(
                id=job,
                tag=tag,
                created=created,
                request=request,
                ssh_config=Path(os.fsdecode(config)) if config else None,
                source_address=source,
                destination_address=destination,
                begun=bool(begun),
                state=JobState(state),
                message=message,
                progress=Progress(**json.loads(progress)),
                pace=Pace(*pace),
                outcomes=outcomes and json_values.revive(Outcomes, json.loads(outcomes)),
            )
    unknown = Request(Action.COPY, None, (b"?",), Location(None, b"?"))
    return JobRecord(
        job,
        tag,
        created,
        unknown,
        None,
        None,
        None,
        False,
        JobState.FAILED,
        _UNREADABLE,
        Progress(),
        Pace(),
        is_readable=False,
    )
