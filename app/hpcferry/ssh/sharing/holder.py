"""Holds the login to one host for all programs that need it, and logs in again after it was lost."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable

from hpcferry.model.errors import LinkLost
from hpcferry.model.events import Event, Notice
from hpcferry.model.questions import Answer, Question
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh import connection
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.connect import connect
from hpcferry.ssh.connection import AgentServer, Connection, Service
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.sharing.messages import JoinRequest, LoginFacts
from hpcferry.ssh.sharing.pool import ChannelPool
from hpcferry.system.streams import ByteStream

_SECONDS_BEFORE_TELLING = 4
_MARGIN_SECONDS = 5


class _Switchboard:
    """Passes the questions of a login to the program that wants the login, and lets only one program ask at a time."""

    def __init__(self, own: LoginServices) -> None:
        self.services = LoginServices(self, own.secrets, self._emit)
        self._own = self._current = own
        self._turn = asyncio.Lock()

    async def ask(self, question: Question[Answer]) -> Answer | None:
        return await self._current.asker.ask(question)

    def _emit(self, event: Event) -> None:
        self._current.emit(event)

    @contextlib.asynccontextmanager
    async def turn_of(self, services: LoginServices, site: str) -> AsyncIterator[None]:
        notice = Notice(None, f"Another program is logging in to {site}. Answer its question, and this one goes on.")
        telling = asyncio.get_running_loop().call_later(_SECONDS_BEFORE_TELLING, services.emit, notice)
        try:
            async with self._turn:
                telling.cancel()
                self._current = services
                try:
                    yield
                finally:
                    self._current = self._own
        finally:
            telling.cancel()


class Visit:
    """One program's use of one login. It ends with that login."""

    def __init__(self, holder: "Holder", pool: ChannelPool, services: LoginServices) -> None:
        self.facts = LoginFacts.of(pool.connection)
        self.on_lost: Callable[[], None] = lambda: None
        self._holder = holder
        self._pool = pool
        self._services = services

    @property
    def alive(self) -> bool:
        return self._pool.connection.alive

    async def open(self, service: Service) -> ByteStream | None:
        stream = await self._pool.open(service, self) if self in self._holder.visits else None
        if self not in self._holder.visits:
            self._pool.release(self)
            raise LinkLost(self._pool.connection.host.site)
        return stream

    @contextlib.asynccontextmanager
    async def forwarding(self, guard: AgentServer) -> AsyncIterator[ByteStream | None]:
        """Opens a shell whose agent is the visiting program's own guard."""
        login = self._pool.connection
        async with contextlib.AsyncExitStack() as opened:
            turn = self._holder.switchboard.turn_of(self._services, login.host.site)
            async with turn if login.forwards_over_a_new_login else contextlib.nullcontext():
                stream = await opened.enter_async_context(login.forwarding(guard))
            yield stream

    def cut(self) -> None:
        """Closes the connection to the site, for all programs."""
        self._pool.connection.close()

    def leave(self) -> None:
        self._holder.visits.discard(self)
        self._pool.release(self)


class Holder:
    """`services` are those of the holding program. Its store of secrets serves every login."""

    def __init__(self, site: SshSite, host: HostConfig, services: LoginServices) -> None:
        self.site = site
        self.host = host
        self.switchboard = _Switchboard(services)
        self.visits: set[Visit] = set()
        self._pool: ChannelPool | None = None
        self._closed = False

    @property
    def is_connected(self) -> bool:
        """Whether the login exists. A login that is found dead here is closed."""
        if self._pool and not self._pool.connection.alive:
            self._pool.connection.close()
        return self._pool is not None

    async def admit(self, request: JoinRequest, services: LoginServices, *, may_renew: bool) -> Visit:
        """Returns a visit to a login that works, and logs in first if there is none.

        The visiting program gets the questions. Programs that come meanwhile wait for the same login, so that they need
        only one code between them.
        """
        await self._require_answer(request)
        if not self.is_connected:
            async with self.switchboard.turn_of(services, request.name):
                if not self.is_connected:
                    self._hold(await self._log_in(request, may_renew=may_renew))
        if not self._pool:
            raise LinkLost(request.name)
        visit = Visit(self, self._pool, services)
        self.visits.add(visit)
        return visit

    async def _require_answer(self, request: JoinRequest) -> None:
        """Waits until the server has answered, or until the transport has found the login dead.

        A login that is silent for longer is alive, and only its disk is slow.
        """
        seconds = request.probe_timeout if request.is_hurried else connection.DEAD_AFTER_SECONDS + _MARGIN_SECONDS
        try:
            async with asyncio.timeout(seconds):
                if self._pool:
                    await self._pool.hear_from_server()
        except TimeoutError:
            if request.is_hurried:
                raise LinkLost(request.name) from None

    async def _log_in(self, request: JoinRequest, *, may_renew: bool) -> Connection:
        site = self.site if may_renew else dataclasses.replace(self.site, renew_command="")
        host = dataclasses.replace(self.host, site=request.name)
        if request.probe_timeout != host.hops[0].probe_timeout:
            host = host.with_probe_timeout(request.probe_timeout)
        return await connect(site, host, self.switchboard.services, Service(request.first_service))

    def _hold(self, login: Connection) -> None:
        if self._closed or login.closed:
            login.close()
        else:
            self._pool = ChannelPool(login, self.site.max_channels)
            login.on_close = self._lost

    def _lost(self) -> None:
        pool, self._pool = self._pool, None
        visits, self.visits = self.visits, set()
        for visit in visits:
            visit.on_lost()
        if pool:
            pool.end()

    def close(self) -> None:
        self._closed = True
        if self._pool:
            self._pool.connection.close()
