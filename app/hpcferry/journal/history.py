"""Past runs, which are kept after their jobs are gone, and when each saved job was last started."""

import sqlite3

from hpcferry.journal import requests
from hpcferry.journal.database import Database
from hpcferry.model.jobs.saved import PastRun
from hpcferry.model.jobs.status import JobState

_KEPT = 5000


class RunHistory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: PastRun) -> None:
        later = self._database.later
        name = run.request.saved_as
        later(
            "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?)",
            run.job,
            run.ended,
            requests.encode(run.request),
            run.state.value,
            run.result,
            run.bytes_sent,
            name,
        )
        later("DELETE FROM history WHERE rowid <= (SELECT max(rowid) FROM history) - ?", _KEPT)
        if name and run.state is JobState.DONE:
            later("UPDATE saved_runs SET succeeded = ? WHERE name = ?", run.ended, name)

    async def runs(self, most: int = _KEPT, saved_as: str | None = None) -> list[PastRun]:
        """Returns the latest `most` runs, oldest first."""
        query = "SELECT * FROM history WHERE saved_as = coalesce(?, saved_as) ORDER BY rowid DESC LIMIT ?"
        return [
            PastRun(job, ended, request, JobState(state), result, sent)
            for job, ended, text, state, result, sent, _ in reversed(await self._database.rows(query, saved_as, most))
            if (request := requests.decode(text))
        ]

    async def times(self, name: str, now: float) -> tuple[float, float | None]:
        """Returns when a saved job was last started and when it last succeeded.

        For a job that was never started, the first value is the time at which the job was first seen.
        """
        query = "SELECT started, succeeded FROM saved_runs WHERE name = ?"
        if not (rows := await self._database.rows(query, name)):
            self._database.later("INSERT OR IGNORE INTO saved_runs VALUES (?, ?, NULL)", name, now)
            rows = await self._database.rows(query, name)
        return rows[0][0], rows[0][1]

    async def claim(self, name: str, started: float, now: float) -> bool:
        """Records that a saved job starts now. Returns False if another program has started it since `started`."""

        def update(connection: sqlite3.Connection) -> bool:
            statement = "UPDATE saved_runs SET started = ? WHERE name = ? AND started = ?"
            return connection.execute(statement, (now, name, started)).rowcount > 0

        return await self._database.transaction(update)

    def forget_times(self, name: str) -> None:
        self._database.later("DELETE FROM saved_runs WHERE name = ?", name)
        self._database.later("UPDATE history SET saved_as = '' WHERE saved_as = ?", name)
