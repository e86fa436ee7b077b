"""Reports each agent request to the history and the front end. A flood of requests becomes one entry."""

import asyncio
import contextlib
import dataclasses
import secrets
import time

from hpcferry.model.agent import AgentHistory, AgentRecord, Ruling
from hpcferry.model.errors import FerryError
from hpcferry.model.events import AgentUsed, Emit
from hpcferry.system.tasks import SharedTask

QUIET_SECONDS = 60  # after this time without a refusal, the next refusal starts a new entry
_MAX_ENTRIES = 10
_GATHER_SECONDS = 0.2
FLOOD_WARNING = "Someone there may be trying to misuse your agent."


class Recorder:
    def __init__(self, history: AgentHistory, emit: Emit) -> None:
        self._history = history
        self._emit = emit
        # For each requester: the time of the last refusal, and the records by their text.
        self._refusals: dict[str, tuple[float, dict[str, AgentRecord]]] = {}
        self._unsaved: dict[str, AgentRecord] = {}
        self._saving: SharedTask[None] | None = None

    async def answered(self, text: str, ruling: Ruling, site: str) -> None:
        """Records the decision about a login.

        The record is on disk when this returns, so nothing is ever signed without a record.
        """
        record = AgentRecord(secrets.token_hex(8), time.time(), text, ruling, site=site)
        await self._history.keep(record)
        self._emit(AgentUsed(record))

    def refused(self, who: str, text: str, warning: str, site: str) -> None:
        now = time.monotonic()
        last, entries = self._refusals.get(who, (now, {}))
        entries = entries if now - last < QUIET_SECONDS else {}
        self._refusals[who] = now, entries
        if text not in entries and len(entries) >= _MAX_ENTRIES:
            text = flood_text(who)
            warning = FLOOD_WARNING
        if earlier := entries.get(text):
            record = dataclasses.replace(earlier, count=earlier.count + 1)
        else:
            record = AgentRecord(secrets.token_hex(8), time.time(), text, Ruling.REFUSED, warning, site=site)
            self._emit(AgentUsed(record))
        entries[text] = self._unsaved[record.id] = record
        if not self._saving or self._saving.task.done():
            self._saving = SharedTask(self._save())

    async def _save(self) -> None:
        while self._unsaved:
            records, self._unsaved = self._unsaved, {}
            for record in records.values():
                if record.count > 1:
                    self._emit(AgentUsed(record))
                with contextlib.suppress(FerryError):  # the record stays queued, and the user has been told
                    await self._history.keep(record)
            await asyncio.sleep(_GATHER_SECONDS)

    async def finish(self) -> None:
        if self._saving:
            await self._saving.result()


def flood_text(who: str) -> str:
    return f"{who} floods your agent with requests"
