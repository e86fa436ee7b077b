"""A shared login as a `Connection`: in the program that holds it, and in a guest."""

import abc
import asyncio
import contextlib
import dataclasses
import itertools
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any

from hpcferry.model.errors import ConnectError, LinkLost
from hpcferry.model.events import Notice
from hpcferry.model.sites.logins import HeldBy
from hpcferry.ssh import connection
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.connection import AgentServer, Connection, Service
from hpcferry.ssh.prompter import LoginServices, Prompter
from hpcferry.ssh.sharing import messages
from hpcferry.ssh.sharing.holder import Holder, Visit
from hpcferry.ssh.sharing.link import Link, LinkClosed, LinkStream
from hpcferry.ssh.sharing.messages import Farewell, Fields, JoinRequest, LoginFacts
from hpcferry.ssh.sharing.records import Record
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import SharedTask, first_of

_HOLDERS = {HeldBy.WINDOW: "the window", HeldBy.BACKGROUND: "“hpcferry login”"}


class SharedConnection(Connection):
    """`site` is the name of the site that needs this connection, also if `host` is its shell host."""

    def __init__(self, site: str, host: HostConfig, services: LoginServices) -> None:
        super().__init__(host, Prompter(site, services))
        self.site = site
        self.record: Record | None = None  # of the login; None until other programs can find it
        self._services = services
        self._forwards_over_a_new_login = False

    async def log_in(self, first: Service) -> None:
        """Joins the login. The holder has already said at which step a login failed, and has stored its secrets."""
        try:
            await self._log_in(first)
        except BaseException as error:
            self.close()
            if isinstance(error, ConnectError):
                error.site = self.host.site
            raise

    def _learn(self, facts: LoginFacts) -> None:
        self.transport = facts.transport
        self.login_seconds = facts.login_seconds
        self.accepted_keys = None if facts.accepted_keys is None else set(facts.accepted_keys)
        self.prompter.has_asked = facts.has_asked
        self.prompter.asked_for_code = facts.asked_for_code
        self._forwards_over_a_new_login = facts.forwards_over_a_new_login

    @property
    def forwards_over_a_new_login(self) -> bool:
        return self._forwards_over_a_new_login

    @abc.abstractmethod
    def cut(self) -> None:
        """Closes the connection to the site for all programs that use it."""


class HeldConnection(SharedConnection):
    """The holder's own use of its login."""

    def __init__(self, site: str, host: HostConfig, services: LoginServices, holder: Holder) -> None:
        super().__init__(site, host, services)
        self._holder = holder
        self._visit: Visit | None = None

    async def _log_in(self, first: Service) -> None:
        self._visit = await self._holder.admit(JoinRequest.for_host(self.host, first), self._services, may_renew=True)
        self._visit.on_lost = self.close
        self._learn(self._visit.facts)

    @property
    def alive(self) -> bool:
        return bool(not self.closed and self._visit and self._visit.alive)

    async def open(self, service: Service) -> ByteStream | None:
        assert self._visit
        try:
            return await self._visit.open(service)
        except LinkLost as error:
            raise LinkLost(self.host.site) from error

    def forwarding(self, guard: AgentServer) -> AbstractAsyncContextManager[ByteStream | None]:
        assert self._visit
        return self._visit.forwarding(guard)

    def cut(self) -> None:
        if self._visit:
            self._visit.cut()

    def _hang_up(self) -> None:
        """Ends the login too, unless another program is using it. A session closes when it has found a fault."""
        if self._visit:
            self._visit.leave()
            if not self._holder.visits:
                self._visit.cut()


class GuestConnection(SharedConnection):
    """The use of another program's login. Joining raises `LinkClosed` if that program goes away meanwhile."""

    def __init__(self, site: str, host: HostConfig, services: LoginServices, link: Link, record: Record) -> None:
        super().__init__(site, host, services)
        self.record = record
        self._held_by = record.held_by
        self._link = link
        self.expects_end = True  # the user is told about the end of a login only if it comes as a surprise
        self._calls = itertools.count(1)
        self._guards: dict[int, AgentServer] = {}
        self._forwardings: dict[int, asyncio.Future[bool]] = {}
        link.handlers = {"ask": self._ask, "notice": self._notice, "agent": self._agent, "forwarding": self._forwarding}
        link.on_close = self._link_closed
        self._watchdog = asyncio.create_task(self._watch())

    async def _log_in(self, first: Service) -> None:
        facts = await self._link.call("join", request=dataclasses.asdict(JoinRequest.for_host(self.host, first)))
        self._learn(LoginFacts(**facts))
        self.transport += f", on the login of {_HOLDERS[self._held_by]}"
        self.expects_end = False

    async def _call(self, name: str, /, **arguments: Any) -> Any:
        try:
            return await self._link.call(name, **arguments)
        except LinkClosed:
            raise LinkLost(self.host.site) from None
        except ConnectError as error:
            error.site = self.host.site
            raise

    @property
    def alive(self) -> bool:
        return not self.closed

    async def open(self, service: Service) -> LinkStream | None:
        stream = self._link.stream()
        try:
            return stream if await self._call("open", stream=stream.number, service=service.value) else None
        except BaseException:
            stream.close()
            raise

    @contextlib.asynccontextmanager
    async def forwarding(self, guard: AgentServer) -> AsyncIterator[ByteStream | None]:
        """Opens a shell whose agent is `guard`. The guard stays in place afterwards, to report late requests."""
        call = next(self._calls)
        self._guards[call] = guard
        has_shell = self._forwardings[call] = asyncio.get_running_loop().create_future()
        stream = self._link.stream()
        holding = SharedTask(self._call("forward", stream=stream.number, call=call))
        try:
            await first_of([has_shell, holding.result()])
            yield stream if has_shell.result() else None
        finally:
            del self._forwardings[call]
            holding.task.cancel()
            stream.close()

    async def keep_until(self, until: float) -> None:
        await self._call("keep", until=until)

    def cut(self) -> None:
        self.expects_end = True
        self._link.close(Farewell.CUT.value)

    def _hang_up(self) -> None:
        self._watchdog.cancel()
        self._link.close()

    # The holder's calls

    async def _ask(self, question: Fields) -> Fields | bool | None:
        return messages.answer_value(await self._services.asker.ask(messages.question_from(question)))

    async def _notice(self, message: str) -> None:
        self._services.emit(Notice(None, message))

    async def _forwarding(self, call: int, has_shell: bool) -> None:
        if (waiting := self._forwardings.get(call)) and not waiting.done():
            waiting.set_result(has_shell)

    async def _agent(self, call: int, stream: int, bind: list[str] | None) -> None:
        self._guards[call].serve(self._link.stream(stream), messages.bind_from(bind))

    # The end of the login

    async def _watch(self) -> None:
        """Closes the link if the holder has stopped answering. It counts ticks, because the computer may sleep."""
        last_arrivals = self._link.arrivals
        silent_seconds = 0
        while silent_seconds < connection.DEAD_AFTER_SECONDS:
            await asyncio.sleep(1)
            silent_seconds = 0 if self._link.arrivals != last_arrivals else silent_seconds + 1
            last_arrivals = self._link.arrivals
            if silent_seconds == connection.PROBE_AFTER_SECONDS:
                self._link.tell("ping")
        self._link.close()

    def _link_closed(self) -> None:
        if not (self.expects_end or self.closed or self._link.farewell == Farewell.LOST.value):
            advice = f"To share a login again, run: hpcferry login {self.site}"
            self._services.emit(Notice(None, f"The shared login to {self.host.site} has ended{self._why()}. {advice}"))
        self.close()

    def _why(self) -> str:
        holder = "the window" if self._held_by is HeldBy.WINDOW else "the program that kept it"
        reasons = {
            Farewell.QUIT.value: f", because {holder} was closed",
            Farewell.LOGGED_OUT.value: ", because you logged out",
            Farewell.TIME_IS_UP.value: ", because its time is up",
        }
        return reasons.get(self._link.farewell or "", f", because {holder} has stopped working")
