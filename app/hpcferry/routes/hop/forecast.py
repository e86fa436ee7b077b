"""Estimates how much a hop has left to carry, and what that will cost, from earlier measurements at each site."""

from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import MustPause
from hpcferry.model.files.locations import site_label
from hpcferry.model.files.segments import total
from hpcferry.model.jobs.hop import HopPlan, HopStatus, Phase, Side, loads_for
from hpcferry.model.text import size_text
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.hop_log import HopLog

_WORTH_MEASURING = 32 << 20


class Forecast:
    def __init__(self, job: StoredJob, log: HopLog, cache: Cache) -> None:
        self._job = job
        self._log = log
        self._cache = cache
        self.cache_limit = 0  # in bytes, as read during this visit
        self.bytes_wanted = 0  # bytes that have not yet reached the destination

    async def read_cache_limit(self) -> None:
        self.cache_limit = await self._cache.limit(self._job.request.cache_limit)

    async def count_wanted(self) -> int:
        """Updates `bytes_wanted`, and returns the number of files that are still wanted."""
        await self._job.log.load(new_pass=False)
        files, size = await self._log.wanted_totals(self._job.request.on_conflict)
        already_sent = sum(total(draft.digests) for draft in self._job.log.drafts.values())
        self.bytes_wanted = max(0, size - already_sent)
        return files

    async def measure_partial_load(self) -> None:
        """Corrects the size of a load whose fetching was interrupted. The journal has its size from the beginning."""
        [(size,)] = await self._job.database.rows("SELECT total(size) FROM chunks WHERE job = ?", self._job.id)
        self._log.record.load_size = max(self._log.record.load_size, int(size))

    async def plan(self, files: int) -> HopPlan:
        request, database = self._job.request, self._job.database
        asks_for_code, rates = {}, {}
        for side in Side:
            site = request.site_of(side)
            asks_for_code[side] = bool(site) and await database.recall(f"{site} asks") is not False
            if rate := await database.recall(f"{site} as {side.value}"):
                rates[side] = rate
        return HopPlan.of(
            self.bytes_wanted, files, self.cache_limit, moving=request.is_move, asks=asks_for_code, rates=rates
        )

    def note_login(self, side: Side, *, asked_for_code: bool) -> None:
        if site := self._job.request.site_of(side):
            self._job.database.remember(f"{site} asks", asked_for_code)

    def note_rate(self, side: Side, size: int, seconds: float) -> None:
        if size >= _WORTH_MEASURING:
            self._job.database.remember(f"{self._job.request.site_of(side)} as {side.value}", size / seconds)

    async def check_free_space(self) -> None:
        """Pauses the job if the remaining data is larger than the free space at the destination.

        This happens only once, because holes and compression there can make the data fit after all.
        """
        record = self._log.record
        if record.free_space is not None and self.bytes_wanted > record.free_space and not record.warned_of_room:
            record.warned_of_room = True
            await self._log.save()
            raise MustPause(
                f"{size_text(self.bytes_wanted)} are left to carry, but "
                f"{site_label(self._job.request.destination.site)} had only {size_text(record.free_space)} free.",
                "Free some space there, and resume. If you know that the data fits, just resume.",
            )

    def status(self, working_at: Side | None, delivered: int, rate: float) -> HopStatus:
        """Returns the hop's status. `delivered` counts the bytes of the load that have left, before compression."""
        record, cached = self._log.record, self._cache.used_by(self._job.id)
        compression = max(1.0, record.load_size / cached) if cached > 1 << 20 else 1.0
        full_load = int(self.cache_limit * compression)
        loads_left = 0 if record.phase in (Phase.CLEAR, Phase.DONE) else loads_for(self.bytes_wanted, full_load)
        size, done = record.load_size, min(delivered, record.load_size)
        if working_at is Side.SOURCE:
            size, done = max(record.load_size, min(self.bytes_wanted, full_load)), record.load_size
        seconds_to_switch = (size - done) / rate if working_at and rate else None
        loads = max(1, record.loads + loads_left)
        load = min(record.loads + 1, loads)
        return HopStatus(
            record.phase, load, loads, cached, working_at, seconds_to_switch, load_size=size, load_done=done
        )
