"""The questions of a job that has just left the stream route. Declining them must not cancel the job."""

import dataclasses
from typing import Any, cast

from hpcferry.model.events import Emit, Notice
from hpcferry.model.jobs.direct import DirectChoice, RunsOn
from hpcferry.model.jobs.status import JobStatus
from hpcferry.model.questions import Answer, Asker, ConfirmDirect, ConfirmDirectWithStore, Question, StreamInstead


class SwitchingAsker:
    """Lets the job stream again if the user changes their mind, or if the direct route does not work after all."""

    def __init__(self, asker: Asker, emit: Emit) -> None:
        self._asker = asker
        self._emit = emit
        self._is_preparing = True

    def describe(self, status: JobStatus) -> JobStatus:
        """Explains the wait for the first question. On a slow line, the stream's last data must arrive first."""
        if self._is_preparing and not status.message:
            return dataclasses.replace(status, message="Preparing the direct route. You will be asked to confirm it.")
        return status

    async def ask(self, question: Question[Answer]) -> Answer | None:
        if isinstance(question, ConfirmDirect | ConfirmDirectWithStore | StreamInstead):
            self._is_preparing = False
        return cast(Answer | None, await self._answer(question))

    async def _answer(self, question: Question[Any]) -> object:
        match question:
            case ConfirmDirect():
                return await self._asker.ask(dataclasses.replace(question, is_switch=True)) or DirectChoice(None)
            case ConfirmDirectWithStore():
                return await self._asker.ask(dataclasses.replace(question, is_switch=True)) or RunsOn.THIS_COMPUTER
            case StreamInstead(job, request, reasons):
                lead = f"{request.title} cannot be sent directly after all, so it continues through this computer."
                self._emit(Notice(job, " ".join([lead, *reasons])))
                return True
        return await self._asker.ask(question)
