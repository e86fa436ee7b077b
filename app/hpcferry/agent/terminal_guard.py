"""The guard for the user's own `ForwardAgent`: all of the agent's keys, and a question for each login."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hpcferry.agent.client import agent_signer, key_name, running_agents
from hpcferry.agent.guard import Guard, GuardConnection, GuardedKey, GuardServices
from hpcferry.agent.recorder import FLOOD_WARNING, QUIET_SECONDS, flood_text
from hpcferry.agent.wire import SignLogin
from hpcferry.model.agent import Ruling
from hpcferry.system.tasks import in_thread

_MOST_UNALLOWED = 8  # in a minute, open questions included


@dataclass
class _Origin:
    unallowed: list[float] = field(default_factory=list)
    flooding: asyncio.Event = field(default_factory=asyncio.Event)


class TerminalGuard(Guard):
    """`agent` gives the user's agent, as `running_agents` takes it, and may block."""

    def __init__(self, services: GuardServices, agent: Callable[[], str | None]) -> None:
        super().__init__(services)
        self._agent = agent
        self._origins: dict[str, _Origin] = {}

    async def _keys(self, line: GuardConnection) -> Sequence[GuardedKey]:
        def listed() -> list[GuardedKey]:
            chosen = self._agent()
            with running_agents(chosen, line.binds.verified) as agents:
                held = {blob: comment for agent in agents for blob, comment in agent.keys().items()}
            return [GuardedKey(blob, key_name(blob, held[blob]), agent_signer(chosen, blob)) for blob in held]

        return await in_thread(listed)

    async def _who(self, line: GuardConnection) -> str:
        if not (key := line.binds.origin):
            return "A program that does not say where it runs"
        return await self._services.names.name_of(key) or "An unknown host"

    async def _permits(self, line: GuardConnection, login: SignLogin, key: GuardedKey) -> bool:
        who = await self._who(line)
        now = time.monotonic()
        recorder = self._services.recorder
        origin = self._origins.get(who)
        if not origin or all(now - then > QUIET_SECONDS for then in origin.unallowed):
            origin = self._origins[who] = _Origin()
        recent = [then for then in origin.unallowed[-_MOST_UNALLOWED:] if now - then <= QUIET_SECONDS]
        origin.unallowed = [*recent, now]
        if len(origin.unallowed) > _MOST_UNALLOWED:
            origin.flooding.set()
        if not origin.flooding.is_set():
            text = f"{who} {await self._wish(line, login, f'key {key.name}')}; not for a transfer"
            ruling = await self._ask(line, login, text, origin.flooding)
            if ruling is not Ruling.REFUSED:
                if ruling.signs and now in origin.unallowed:
                    origin.unallowed.remove(now)
                await recorder.answered(text, ruling, "")
                return ruling.signs
        recorder.refused(who, flood_text(who), f"{FLOOD_WARNING} End your logins there.", "")
        return False
