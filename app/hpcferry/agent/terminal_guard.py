"""The guard for the user's own `ForwardAgent`. It offers all of the agent's keys, and asks about each login."""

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

_MAX_UNAPPROVED = 8  # logins per minute that the user has not allowed, including those that wait for an answer


@dataclass
class _Origin:
    unapproved_times: list[float] = field(default_factory=list)
    flooding: asyncio.Event = field(default_factory=asyncio.Event)


class TerminalGuard(Guard):
    """Guards the logins that the user starts in a terminal.

    `agent` returns the address of the user's agent, in the form that `running_agents` takes. It may block.
    """

    def __init__(self, services: GuardServices, agent: Callable[[], str | None]) -> None:
        super().__init__(services)
        self._agent = agent
        self._origins: dict[str, _Origin] = {}

    async def _keys(self, connection: GuardConnection) -> Sequence[GuardedKey]:
        def listed() -> list[GuardedKey]:
            address = self._agent()
            with running_agents(address, connection.binds.verified) as agents:
                held = {blob: comment for agent in agents for blob, comment in agent.keys().items()}
            return [GuardedKey(blob, key_name(blob, held[blob]), agent_signer(address, blob)) for blob in held]

        return await in_thread(listed)

    async def _requester(self, connection: GuardConnection) -> str:
        if not (key := connection.binds.origin):
            return "A program that does not say where it runs"
        return await self._services.names.name_of(key) or "An unknown host"

    async def _permits(self, connection: GuardConnection, login: SignLogin, key: GuardedKey) -> bool:
        who = await self._requester(connection)
        now = time.monotonic()
        recorder = self._services.recorder
        origin = self._origins.get(who)
        if not origin or all(now - asked_at > QUIET_SECONDS for asked_at in origin.unapproved_times):
            origin = self._origins[who] = _Origin()
        recent = [
            asked_at for asked_at in origin.unapproved_times[-_MAX_UNAPPROVED:] if now - asked_at <= QUIET_SECONDS
        ]
        origin.unapproved_times = [*recent, now]
        if len(origin.unapproved_times) > _MAX_UNAPPROVED:
            origin.flooding.set()
        if not origin.flooding.is_set():
            text = f"{who} {await self._describe_login(connection, login, key.name)}. This login is not for a transfer"
            ruling = await self._ask(connection, login, text, origin.flooding)
            if ruling is not Ruling.REFUSED:
                if ruling.signs and now in origin.unapproved_times:
                    origin.unapproved_times.remove(now)
                await recorder.answered(text, ruling, "")
                return ruling.signs
        recorder.refused(who, flood_text(who), f"{FLOOD_WARNING} End your logins there.", "")
        return False
