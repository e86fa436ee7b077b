"""The record of jobs, shared by every window and command on this computer."""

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

from hpcferry.core import paths
from hpcferry.core.errors import Refused
from hpcferry.core.jobs import Failure, JobState, JobStatus, Progress, Request
from hpcferry.core.pace import Pace
from hpcferry.core.tasks import in_thread
from hpcferry.state import home as home_folder
from hpcferry.state import requests
from hpcferry.state.database import Database

_COLUMNS = """id, tag, created, request, ssh_config, source_address, destination_address, begun, state, message,
    progress, priority, rate_limit"""
_AT_CENTERS = "SELECT job FROM rounds WHERE running"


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
    locked: bool = False  # some program is running it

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
        )


class Journal:
    """With no home it is kept in memory, for dry runs."""

    def __init__(self, home: Path | None) -> None:
        if home:
            home_folder.prepare(home)
        self._home = home
        self.database = Database(home / "journal.sqlite" if home else None)
        self._locks: dict[int, filelock.BaseFileLock] = {}

    async def add(self, request: Request, ssh_config: Path | None) -> int:
        """The new job is locked. An unfinished job for the very same request is taken up in its place."""
        asked = requests.encode(dataclasses.replace(request, pace=Pace()))
        config = os.fsencode(ssh_config) if ssh_config else None

        def insert(connection: sqlite3.Connection) -> int:
            same = "SELECT id, state FROM jobs WHERE asked = ? AND ssh_config IS ? ORDER BY id DESC"
            for job, state in connection.execute(same, (asked, config)).fetchall():
                if JobState(state).unfinished and self._try_lock(job, 0):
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
        """Of active jobs, each with a text that changes as it advances. That is empty unless it may use the line."""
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
        # Locks first: a job that ends in between is then seen as ended, not as interrupted.
        active = await self.database.rows("SELECT id FROM jobs WHERE state IN ('running', 'waiting')")
        free = await in_thread(lambda: {job for (job,) in active if not self._is_locked(job)})
        rows = await self.database.rows(f"SELECT {_COLUMNS} FROM jobs {clause}", *values)
        try:
            records = list(map(_record, rows))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise await self.database.damaged("a job's record cannot be read") from error
        for record in records:
            if record.state.active and record.id in free:
                record.state, record.message = JobState.INTERRUPTED, ""
            record.locked = record.state.active
        return records

    def save_state(self, record: JobRecord) -> None:
        progress = json.dumps(dataclasses.asdict(record.progress))
        self.database.later(
            "UPDATE jobs SET state = ?, message = ?, progress = ? WHERE id = ?",
            *(record.state.value, record.message, progress, record.id),
        )

    def save_request(self, record: JobRecord) -> None:
        self.database.later(
            "UPDATE jobs SET request = ?, source_address = ?, destination_address = ?, begun = ? WHERE id = ?",
            *(
                requests.encode(record.request),
                record.source_address,
                record.destination_address,
                record.begun,
                record.id,
            ),
        )

    async def failures(self, job: int) -> list[Failure]:
        return [Failure(*row) for row in await self.database.rows("SELECT path, reason FROM failures WHERE job=?", job)]

    async def has_hopped(self, job: int) -> bool:
        return bool(await self.database.rows("SELECT 1 FROM hops WHERE job = ?", job))

    async def runs_unwatched(self, job: int) -> bool:
        """At a center, with no program here that follows it."""
        running = await self.database.rows(f"{_AT_CENTERS} AND job = ?", job)
        return bool(running) and not await in_thread(lambda: self._is_locked(job))

    async def untidy(self) -> list[int]:
        """Jobs that were given up, and may have temporary files at a site."""
        query = """SELECT id FROM jobs WHERE state IN ('cancelled', 'failed')
            AND (id IN (SELECT job FROM hops UNION SELECT job FROM rounds UNION SELECT job FROM syncs)
                OR EXISTS (SELECT 1 FROM folders WHERE job = id AND open))"""
        return [job for (job,) in await self.database.rows(query)]

    async def forget(self, job: int) -> None:
        self.database.later("DELETE FROM jobs WHERE id = ?", job)
        await self.database.flush()

    async def lock(self, job: int) -> None:
        """The system lets go of the lock when the program dies, however it dies."""
        # The wait outlasts another program's look at the lock.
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
        """Reserve paths for a job, or name the running job that is in the way.

        Sites are not compared, because several host names often lead to one disk.
        """
        touches_written, touches_read = paths.overlap_test(writes), paths.overlap_test(reads)

        def reserve(connection: sqlite3.Connection) -> int | None:
            connection.execute("DELETE FROM claims WHERE job = ?", (job,))
            in_the_way = {
                int(other)
                for other, path, other_writes in connection.execute("SELECT job, path, writes FROM claims")
                if touches_written(path) or (other_writes and touches_read(path))
            }
            detached = {other for (other,) in connection.execute(_AT_CENTERS)}
            if running := next((one for one in sorted(in_the_way) if one in detached or self._is_locked(one)), None):
                return running
            claims = [(job, path, True) for path in writes] + [(job, path, False) for path in reads]
            connection.executemany("INSERT INTO claims VALUES (?, ?, ?)", claims)
            return None

        return await self.database.transaction(reserve)

    def release_claims(self, job: int) -> None:
        self.database.later(f"DELETE FROM claims WHERE job = ? AND job NOT IN ({_AT_CENTERS})", job)

    def close(self) -> None:
        self.database.close()
        for job in list(self._locks):
            self.unlock(job)


def _record(row: tuple[Any, ...]) -> JobRecord:
    job, tag, created, request, config, source, destination, begun, state, message, progress, *pace = row
    return JobRecord(
        id=job,
        tag=tag,
        created=created,
        request=requests.decode(request),
        ssh_config=Path(os.fsdecode(config)) if config else None,
        source_address=source,
        destination_address=destination,
        begun=bool(begun),
        state=JobState(state),
        message=message,
        progress=Progress(**json.loads(progress)),
        pace=Pace(*pace),
    )
