"""Checks a move's copies one last time before the destination becomes unreachable.

This check is the *last look*. The source files are deleted on the next visit to the source, if the last look is still
current.
"""

import contextlib

from hpcferry.copy.gate.receipts import CopyInspector, Moment, Receipt
from hpcferry.copy.one_pass import PassSteps
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError, Unreachable
from hpcferry.model.jobs.hop import Side
from hpcferry.routes.hop.hop_log import HopLog, SurveyedEntry
from hpcferry.routes.hop.side_finder import SideFinder
from hpcferry.system.tasks import for_each

WATCH_SECONDS = 60.0  # the shortest time between two looks, until the user switches networks
_AT_ONCE = 128


class LastLook:
    """Remembers when the copies were last checked, for the source files that are not deleted yet."""

    def __init__(self, log: HopLog, steps: PassSteps) -> None:
        self._log = log
        self._steps = steps
        self._moment: Moment | None = None
        self._seconds_between_looks = WATCH_SECONDS

    @property
    def is_current(self) -> bool:
        return self._moment is not None and self._moment.is_current

    def forget(self) -> None:
        self._moment = None

    def renew(self) -> None:
        self._moment = Moment.now()

    def receipt_for(self, file: SurveyedEntry) -> Receipt:
        return _receipt(file, self._moment)

    async def changed_copies(self, destination: Endpoint, *, shell_proven: bool = False) -> list[SurveyedEntry]:
        """Returns the files whose copies have changed or are missing.

        Comparing size and time is enough, because the caller has watched the destination since the copies were
        verified.
        """
        copies = CopyInspector(self._steps.checksums_at(destination), destination, shell_proven=shell_proven)
        changed = []

        async def look(file: SurveyedEntry) -> None:
            try:
                await copies.confirm(_receipt(file, Moment.now()))
            except FileError:
                changed.append(file)

        await for_each(self._log.to_delete(), look, min(_AT_ONCE, (await destination.capacity()).files))
        return changed

    async def keep_fresh(self, finder: SideFinder) -> None:
        """Repeats the look from time to time while the destination still answers, so that it stays current.

        The user may switch networks hours after being asked.
        """
        if not (self._moment and self.is_current) or self._moment.age < self._seconds_between_looks:
            return
        with contextlib.suppress(Unreachable):  # the user is switching right now
            if destination := await finder.if_in_reach(Side.DESTINATION, log_in=False):
                began = Moment.now()
                self._moment = None if await self.changed_copies(destination) else began
                self._seconds_between_looks = min(max(WATCH_SECONDS, 10 * began.age), 15 * WATCH_SECONDS)


def _receipt(file: SurveyedEntry, seen: Moment | None) -> Receipt:
    return Receipt(file.path, file, file.target, file.copy_mtime, file.sent, file.link, seen)
