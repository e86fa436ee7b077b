"""Enforces the speed limits and priorities of jobs.

Both are read from the journal, so they also apply between jobs that different programs run.
"""

import asyncio
import contextlib
import datetime
import math
import time

from hpcferry.config.settings_file import SettingsFile
from hpcferry.copy.activity import Gauge
from hpcferry.copy.budget import Budget
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.model.errors import FerryError
from hpcferry.model.jobs.pace import Bandwidth
from hpcferry.system.tasks import in_thread

POLL_SECONDS = 0.5
_MOVING_SECONDS = 3  # a job without progress for this long no longer makes jobs of lower priority wait
_STEP_SECONDS = 0.1


class TokenBucket:
    """A token bucket that limits a rate. A call to `pay` returns when the bytes of all earlier calls are paid for.

    `rate` is in bytes per second, and may change at any time. A rate of 0 means no limit.
    """

    def __init__(self) -> None:
        self.rate = 0.0
        self._debt = 0.0
        self._since = time.monotonic()
        self._queue_lock = asyncio.Lock()

    async def pay(self, size: int) -> None:
        if self.rate:
            async with self._queue_lock:
                while self.rate:
                    now = time.monotonic()
                    paid = self.rate * (now - self._since)
                    self._debt = max(self._debt - paid, -self.rate * _STEP_SECONDS)
                    self._since = now
                    if self._debt <= 0:
                        self._debt += size
                        return
                    await asyncio.sleep(min(_STEP_SECONDS, self._debt / self.rate))


class JobBudget(Budget):
    """One job's access to the budget that all jobs share. It applies the job's priority and the speed limits."""

    def __init__(self, budget: Budget, overall: TokenBucket, record: JobRecord) -> None:
        self._budget = budget
        self._overall = overall
        self.record = record
        self.own_limit = TokenBucket()
        self.may_go = asyncio.Event()
        self.waits_for_limit = Gauge()
        self.waits_for_memory = Gauge()
        self._paid = 0
        self.may_go.set()

    @property
    def speed_limit(self) -> float:
        return min(filter(None, (self.own_limit.rate, self._overall.rate)), default=0)

    async def pay_ahead(self, size: int) -> None:
        await self.may_go.wait()
        with self.waits_for_limit:
            await self.own_limit.pay(size)
            await self._overall.pay(size)
        self._paid += size

    async def take(self, size: int) -> None:
        if self._paid < size:
            await self.pay_ahead(size)
        self._paid = max(0, self._paid - size)
        with self.waits_for_memory:
            await self._budget.take(size)

    def give(self, size: int) -> None:
        self._budget.give(size)


class Pacer:
    def __init__(self, budget: Budget, journal: Journal, settings: SettingsFile) -> None:
        self._budget = budget
        self._journal = journal
        self._settings = settings
        self._overall = TokenBucket()
        self._bandwidth = Bandwidth()
        self._shares: dict[int, JobBudget] = {}
        self._advanced: dict[int, tuple[str, float]] = {}  # each running job's progress, and when that last changed
        self._watching: asyncio.Task[None] | None = None

    def share_for(self, record: JobRecord) -> JobBudget:
        return JobBudget(self._budget, self._overall, record)

    async def admit(self, share: JobBudget) -> None:
        self._shares[share.record.id] = share
        share.own_limit.rate = share.record.pace.limit
        await self.look()
        if not self._watching or self._watching.done():
            self._watching = asyncio.create_task(self._watch())

    def dismiss(self, share: JobBudget) -> None:
        self._shares.pop(share.record.id, None)
        self._advanced.pop(share.record.id, None)

    async def _watch(self) -> None:
        while self._shares:
            await asyncio.sleep(POLL_SECONDS)
            await self.look()

    async def look(self) -> None:
        with contextlib.suppress(FerryError):  # while the settings file is invalid, the last limit applies
            self._bandwidth = (await in_thread(self._settings.load)).bandwidth
        try:
            active = await self._journal.paces()
        except FerryError:
            active = {}
        now = time.monotonic()
        before = self._advanced
        self._advanced = {}
        for job, (_, progress) in active.items():
            # A program that has crashed leaves a job whose progress never changes. So a job of another program counts
            # as moving only after its progress has changed.
            seen, since = before.get(job, (progress, now if job in self._shares else -math.inf))
            self._advanced[job] = progress, since if seen == progress else now
        moving = {
            job: pace
            for job, (pace, progress) in active.items()
            if progress and now - self._advanced[job][1] < _MOVING_SECONDS
        }
        top_priority = max((pace.priority for pace in moving.values() if not pace.limit), default=-math.inf)
        for job, share in self._shares.items():
            share.record.pace = pace = active[job][0] if job in active else share.record.pace
            share.own_limit.rate = pace.limit
            if pace.priority < top_priority:
                share.may_go.clear()
            else:
                share.may_go.set()
        ours = max(1, len(moving.keys() & self._shares))
        others = len(moving.keys() - self._shares)
        self._overall.rate = self._bandwidth.rate_at(datetime.datetime.now()) * ours / (ours + others)
