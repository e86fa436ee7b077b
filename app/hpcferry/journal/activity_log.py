"""What the program that runs a job shares with other programs: its time, its snapshot, and their wish to pause it."""

import contextlib
import json
import time

from hpcferry.journal.database import Database
from hpcferry.model import json_values
from hpcferry.model.jobs.details import Snapshot, TimeSpent


class ActivityLog:
    def __init__(self, database: Database, job: int) -> None:
        self._database = database
        self._job = job

    def _update(self, assignments: str, *values: object) -> None:
        self._database.later(f"UPDATE activity SET {assignments} WHERE job = ?", *values, self._job)

    # For the program that runs the job

    def begin_run(self) -> None:
        self._database.later("INSERT OR IGNORE INTO activity (job) VALUES (?)", self._job)
        self._update("stopped = NULL, snapshot = NULL, pause_wanted = 0")

    def add_time(self, seconds: float, bytes_carried: int) -> None:
        self._update("seconds = seconds + ?, bytes_carried = bytes_carried + ?", seconds, bytes_carried)

    def note_snapshot(self, snapshot: Snapshot) -> None:
        self._update("snapshot = ?", json.dumps(json_values.flatten(snapshot)))

    def end_run(self) -> None:
        self._update("stopped = ?, snapshot = NULL", time.time())

    async def is_pause_wanted(self) -> bool:
        return bool(await self._database.rows("SELECT 1 FROM activity WHERE job = ? AND pause_wanted", self._job))

    # For all programs

    async def ask_to_pause(self) -> None:
        self._update("pause_wanted = 1")
        await self._database.flush()

    async def time_spent(self) -> TimeSpent | None:
        query = "SELECT seconds, bytes_carried, stopped FROM activity WHERE job = ?"
        return next((TimeSpent(*row) for row in await self._database.rows(query, self._job)), None)

    async def snapshot(self) -> Snapshot:
        """Returns the last snapshot. It is out of date unless a program is running the job."""
        query = "SELECT snapshot FROM activity WHERE job = ? AND snapshot NOT NULL"
        for (text,) in await self._database.rows(query, self._job):
            with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):  # a later release has written it
                snapshot: Snapshot = json_values.revive(Snapshot, json.loads(text))
                return snapshot
        return Snapshot()
