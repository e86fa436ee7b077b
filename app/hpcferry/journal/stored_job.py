"""One job in the journal, for the program that is running it."""

import dataclasses
from typing import Any

from hpcferry.journal.job_log import JobLog
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.status import Progress


class StoredJob:
    """The stored record of a running job. Requests are immutable, and only this class replaces the job's request."""

    def __init__(self, journal: Journal, record: JobRecord) -> None:
        self._journal = journal
        self._record = record
        self.id = record.id
        self.tag = record.tag
        self.created = record.created
        self.ssh_config = record.ssh_config
        self.database = journal.database
        self.log = JobLog(journal.database, record.id, record.request.migration)

    @property
    def request(self) -> Request:
        return self._record.request

    @property
    def has_begun(self) -> bool:
        """Whether a pass has begun to write to the destination."""
        return self._record.begun

    @property
    def speed_limit(self) -> int:
        """The job's own limit in bytes per second, or 0."""
        return self._record.pace.limit

    async def has_hopped(self) -> bool:
        return await self._journal.has_hopped(self.id)

    def mark_begun(self) -> None:
        self._record.begun = True
        self._journal.save_request(self._record)

    def store_addresses(self) -> None:
        """Stores the addresses that the job's sites had at its first logins."""
        self._journal.save_request(self._record)

    def store_progress(self, progress: Progress) -> None:
        self._record.progress = progress
        self._journal.save_state(self._record)

    def store_resolved(self, request: Request) -> None:
        """Stores the request after the sites have resolved the paths that the user typed."""
        self._record.request = request
        self._journal.save_request(self._record)

    def store_answer(self, **fields: Any) -> None:
        """Stores an answer that holds for the rest of the job, so that later passes do not ask again."""
        self.store_resolved(dataclasses.replace(self.request, **fields))

    async def claim_paths(self) -> int | None:
        """Reserves the paths that the job works on, or returns the number of a job that is in the way."""
        request = self.request
        targets = list(map(request.target_of, request.sources))
        if not request.action.writes:
            return await self._journal.claim(self.id, [], [*targets, *request.sources])
        writes = [*targets, *request.sources] if request.is_move else targets
        return await self._journal.claim(self.id, writes, request.sources)

    def release_paths(self) -> None:
        self._journal.release_claims(self.id)

    async def why_it_blocks(self, other: int) -> str:
        """Returns why another job keeps its paths although it is stopped. Empty if waiting for it makes sense."""
        if not await self._journal.blocks_while_stopped(other):
            return ""
        at_a_center = await self._journal.runs_at_a_center(other)
        return "was left running at a center" if at_a_center else "has originals left to delete"
