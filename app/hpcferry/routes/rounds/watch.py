"""Follows a round that runs at a center, stops it, and removes its work folder."""

import abc
import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Callable

from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import MustPause
from hpcferry.model.jobs.direct import DirectStatus, Tool
from hpcferry.model.jobs.hop import Side
from hpcferry.routes.rounds.record import Ending, Round, RoundLog
from hpcferry.routes.rounds.starter import needing_shell, work_folder
from hpcferry.routes.sides import Sides
from hpcferry.ssh.direct.starter import TransferState, WorkFolder
from hpcferry.system.tasks import all_of

LONGEST_PAUSE_SECONDS = 1.0
_SHORTEST_PAUSE_SECONDS = 0.1
_NEARLY_DONE_SECONDS = 1.5
SLURM_SECONDS = 30.0  # centers ask users not to poll the Slurm controller often
# Slurm gives a job 30 seconds to end.
_STOP_SECONDS = 45
_RETRY_PAUSES_SECONDS = (1, 3, 10)
_EVERY_FILE_TRIED = (0, 23, 24)  # rsync's exit codes: 0 is success, 23 is "some failed", 24 is "some vanished"


class RoundWatch(abc.ABC):
    """Watches one round through a shell at the starting center. Every method can raise `ShellGone`."""

    def __init__(self, folder: WorkFolder, log: RoundLog, record: Round) -> None:
        self._folder = folder
        self._log = log
        self._record = record
        self._lanes = range(len(record.read))
        self._slurm_state = ""
        self._slurm_due = 0.0
        self._slurm_pause = 1.0
        self.traffic = self.files = self.size = 0

    @abc.abstractmethod
    def _record_sent_files(self, piece: bytes) -> None:
        """Puts what some lines of a lane's log say into the journal, and adds it to `traffic`, `files` and `size`."""

    @abc.abstractmethod
    async def _sent_totals(self) -> tuple[int, int]:
        """Returns how many files and bytes the round has sent, according to the journal."""

    async def _unlogged_bytes(self, seen: TransferState) -> int:
        """Returns how many bytes have been sent that the logs do not show yet."""
        return 0

    async def _look(self) -> TransferState:
        seen = await self._folder.look(self._lanes)
        for pause in _RETRY_PAUSES_SECONDS if self._lanes else ():
            if not seen.in_reach:  # a network file system can be unavailable for a moment
                await asyncio.sleep(pause)
                seen = await self._folder.look(self._lanes)
        if seen.running and seen.slurm_job:
            if time.monotonic() >= self._slurm_due:
                self._slurm_state = await self._folder.slurm_state()
                self._slurm_pause = min(SLURM_SECONDS, 2 * self._slurm_pause)
                self._slurm_due = time.monotonic() + self._slurm_pause
            if self._slurm_state == "ended":
                seen = await self._folder.look(self._lanes)
                seen.running = False
        read_before = list(self._record.read)
        await all_of(self._read_log(lane, size) for lane, size in seen.log_sizes.items())
        if self._record.read != read_before:
            await self._log.save(self._record)
        return seen

    async def _read_log(self, lane: int, size: int) -> None:
        while self._record.read[lane] < size and (piece := await self._folder.log_from(lane, self._record.read[lane])):
            self._record_sent_files(piece)
            self._record.read[lane] += len(piece)

    async def follow(
        self,
        starter: DirectStatus,
        tally: Tally,
        tell: Callable[[DirectStatus], None],
        *,
        is_new: bool,
        between_looks: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Keeps the tally up to date until the round ends.

        `starter` is the status without its details from Slurm. `is_new` is true if this program has just launched the
        round.
        """
        record = self._record
        pause = _SHORTEST_PAUSE_SECONDS
        is_first_look = True
        self.files, self.size = await self._sent_totals()
        while True:
            seen = await self._look()
            counts = tally.counts
            done = record.bytes_before + self.size + await self._unlogged_bytes(seen)
            done = max(counts.bytes_done, min(done, counts.bytes_total))
            if not is_first_look:  # data that arrived while nobody was watching does not count for the rate
                tally.bytes_carried += done - counts.bytes_done
            advance = done - counts.bytes_done
            is_nearly_done = advance > 0 and counts.bytes_total - done <= advance * _NEARLY_DONE_SECONDS / pause
            counts.bytes_done = done
            counts.files_done = min(record.files_before + self.files, counts.files_total)
            tally.bytes_sent += self.traffic
            tally.scanning = False
            self.traffic = 0
            is_first_look = False
            if seen.running or (is_new and seen.statuses):
                queued = self._slurm_state == "queued" and not any(seen.log_sizes.values())
                tell(dataclasses.replace(starter, slurm_job=seen.slurm_job, queued=queued))
            if not seen.running:
                return await self._conclude(seen)
            if between_looks:
                await between_looks()
            # The end should be noticed at once. A round that goes on after all is asked less and less often again.
            pause = _SHORTEST_PAUSE_SECONDS if is_nearly_done else min(LONGEST_PAUSE_SECONDS, pause * 1.5)
            await asyncio.sleep(pause)

    async def stop(self, starter: str) -> None:
        await self._folder.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        while (seen := await self._look()).running:
            if time.monotonic() > deadline:
                raise MustPause(f"The transfer at {starter} has been told to stop, but is still running.")
            await asyncio.sleep(0.2)
            self._slurm_due = min(self._slurm_due, time.monotonic() + 1)
        await self._conclude(seen, stopped=True)

    async def _conclude(self, seen: TransferState, *, stopped: bool = False) -> None:
        record = self._record
        whole = self._lanes and all(seen.statuses.get(lane) in _EVERY_FILE_TRIED for lane in self._lanes)
        record.ending = Ending.WHOLE if whole else Ending.BROKEN
        has_no_errors = stopped or (whole and not any(seen.statuses.values()) and record.tool is Tool.MOVER)
        record.errors = "" if has_no_errors else (await self._folder.errors()).decode("latin-1")
        await self._log.save(record)
        await self.clear()

    async def clear(self) -> None:
        await self._folder.remove()
        self._record.folder = ""
        self._record.ending = self._record.ending or Ending.BROKEN
        await self._log.save(self._record)


async def halt_round(
    sides: Sides, log: RoundLog, watch_for: Callable[[WorkFolder, Round], RoundWatch], *, log_in: bool
) -> list[str]:
    """Stops the job's round if it runs at a center. Returns the center's name in a list if it was not reached."""
    record = await log.round()
    if not (record and record.folder):
        return []

    async def halt(starter: Endpoint) -> None:
        with needing_shell(starter):
            await watch_for(await work_folder(starter, record), record).stop(starter.label)

    if record.via:
        return await sides.if_third_in_reach(record.via, record.via_address, halt, log_in=log_in)
    return await sides.if_in_reach(Side.SOURCE if record.pushes else Side.DESTINATION, halt, log_in=log_in)
