"""The rates of direct transfers: what is known for two sites, and learning from a transfer that runs."""

import time

from hpcferry.config.presets import Presets
from hpcferry.journal.database import Database
from hpcferry.model.jobs.faster_route import ASSUMED_RATE, Basis, DirectRate
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.storage import reference_rate
from hpcferry.system.tasks import in_thread

MEASURING_SECONDS = 30.0
_LEAST_FILE_SIZE = 1 << 20  # with smaller files, the rate says more about the disks than about the line


def _note_name(source: str | None, destination: str | None) -> str:
    return f"{source} directly to {destination}"


async def known_rate(source: Site, destination: Site, database: Database, presets: Presets) -> DirectRate:
    """Returns the best evidence for the direct rate: an earlier transfer, else the presets, else an assumption."""
    if earlier := await database.recall(_note_name(source.name, destination.name)):
        return DirectRate(earlier["rate"], Basis.EARLIER_TRANSFER, earlier["logins"])
    if rate := await in_thread(lambda: reference_rate(presets.find(source.preset), presets.find(destination.preset))):
        return DirectRate(rate, Basis.PRESET)
    return DirectRate(ASSUMED_RATE, Basis.ASSUMPTION)


class RateRecorder:
    """Remembers the rate of a direct transfer, as long as only the line between its two sites limits it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._start: tuple[float, int] | None = None
        self._recorded_at = 0.0

    def note(self, status: JobStatus, bytes_sent: int, limit: float) -> None:
        """`bytes_sent` does not include the data that the destination had already, which would inflate the rate."""
        request, progress, direct, now = status.request, status.progress, status.direct, time.monotonic()
        # An offer is for the login node, so the rate of a Slurm job or of a third site would promise too much.
        is_typical = direct and not (direct.slurm_job or request.via or limit) and status.state is JobState.RUNNING
        if not is_typical or progress.bytes_total < _LEAST_FILE_SIZE * progress.files_total:
            self._start = None
        elif not self._start:
            self._start, self._recorded_at = (now, bytes_sent), now
        elif now - self._recorded_at > MEASURING_SECONDS and bytes_sent > self._start[1]:
            self._recorded_at = now
            rate = (bytes_sent - self._start[1]) / (now - self._start[0])
            name = _note_name(request.source_site, request.destination.site)
            self._database.remember(name, {"rate": rate, "logins": request.logins})
