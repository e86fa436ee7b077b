"""What a route does around its rounds: it tells where the transfer runs, stops it, and offers to stream instead."""

import abc
import contextlib
import dataclasses
from collections.abc import Sequence

from hpcferry.copy.tally import Tally
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FerryError, Refused
from hpcferry.model.events import Detached, Emit
from hpcferry.model.jobs.direct import DirectStatus, ThirdSite
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.questions import Asker, StreamInstead
from hpcferry.routes.live_pass import LivePass
from hpcferry.routes.sides import Sides
from hpcferry.routes.stream import StreamRoute
from hpcferry.routes.waiting import Waiting


class RouteWithRounds(StreamRoute):
    def __init__(
        self,
        job: StoredJob,
        sides: Sides,
        live_pass: LivePass,
        tally: Tally,
        waiting: Waiting,
        asker: Asker,
        emit: Emit,
    ) -> None:
        super().__init__(sides, live_pass, waiting)
        self._job = job
        self._tally = tally
        self._asker = asker
        self._emit = emit
        self._status: DirectStatus | None = None  # while a round runs at a center

    @abc.abstractmethod
    async def _halt(self) -> list[str]:
        """Stops the round without a new login. Returns the center's name in a list if it was not reached."""

    def describe(self, status: JobStatus) -> JobStatus:
        return dataclasses.replace(status, direct=self._status)

    @property
    def is_detached(self) -> bool:
        return self._status is not None

    async def after_stop(self, state: JobState) -> str:
        """Stops the round at its center after a pause, but not when the program quits. Returns a note for the user."""
        if state is JobState.INTERRUPTED:
            return f"It continues {self._status.where}, and is verified when you resume it." if self._status else ""
        with contextlib.suppress(FerryError):
            if not await self._halt():
                return ""
        return "It could not be stopped at its center, and may still be running there."

    @property
    def _streams(self) -> bool:
        """Whether the user has chosen to send the rest through this computer."""
        return self._job.request.route is not Route.DIRECT

    def _tell(self, status: DirectStatus) -> None:
        is_first, self._status = self._status is None, status
        if is_first:
            self._emit(Detached(self._job.id, status))

    async def _offer_streaming(self, reasons: Sequence[str], *, third_site_may_help: bool = False) -> None:
        """Changes the job's route to stream, or gives it a third site, as the user says. Else raises `Refused`."""
        question = StreamInstead(self._job.id, self._job.request, tuple(reasons), third_site_may_help)
        if not (answer := await self._asker.ask(question)):
            raise Refused(
                f"The direct route cannot work here. {' '.join(reasons)}",
                "Copy it the usual way, through this computer (in a script: --route stream).",
            )
        if isinstance(answer, ThirdSite):
            self._job.store_answer(via=answer.name)
        else:
            self._job.store_answer(route=Route.STREAM)
