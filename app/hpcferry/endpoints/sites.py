"""One login for each site, shared by both panes and all jobs."""

from pathlib import Path

from hpcferry.core.errors import MustPause
from hpcferry.core.events import Emit, SiteChanged, SiteState
from hpcferry.core.questions import Asker
from hpcferry.core.tasks import Shared, in_thread
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.local import LocalEndpoint
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.sftp.session import Session
from hpcferry.ssh.config import HostConfig, resolve
from hpcferry.ssh.connection import Connection
from hpcferry.ssh.login import Remembered

_Key = tuple[str, Path | None]  # the same alias can mean two hosts in two SSH configs


class Sites:
    def __init__(self, asker: Asker, emit: Emit) -> None:
        self.local = LocalEndpoint()
        self._asker, self._emit = asker, emit
        self._remembered = Remembered()
        self._sessions: dict[_Key, Session] = {}
        self._logins: dict[_Key, Shared[Session]] = {}

    async def for_browsing(self, site: str | None, config: Path | None) -> Endpoint:
        return SftpEndpoint(await self._session((site, config), None), browsing=True) if site else self.local

    async def for_job(self, site: str | None, config: Path | None, address: str | None) -> tuple[Endpoint, str | None]:
        """The endpoint and its `user@host:port`. A job that has recorded an address connects to no other."""
        if not site:
            return self.local, None
        session = await self._session((site, config), address)
        _check_address(site, address, session.address)
        session.widen()
        return SftpEndpoint(session), session.address

    async def _session(self, key: _Key, address: str | None) -> Session:
        if key not in self._sessions and key not in self._logins:
            host = await in_thread(lambda: resolve(*key))
            _check_address(key[0], address, host.address)
            if key not in self._sessions and key not in self._logins:
                self._logins[key] = Shared(self._log_in(key, host))
        if session := self._sessions.get(key):
            return session
        login = self._logins[key]
        try:
            return await login.result()
        finally:
            if not login.waiters and self._logins.get(key) is login:
                del self._logins[key]
                login.task.cancel()  # if everyone gave up, take its question off the screen

    async def _log_in(self, key: _Key, host: HostConfig) -> Session:
        self._emit(SiteChanged(host.site, SiteState.CONNECTING))
        connection = Connection(host, self._asker)
        try:
            await connection.log_in(self._remembered)
            session = await Session.open(connection)
        except BaseException:
            self._emit(SiteChanged(host.site, SiteState.DISCONNECTED))
            raise

        def closed() -> None:
            del self._sessions[key]
            self._emit(SiteChanged(host.site, SiteState.DISCONNECTED))

        session.on_close = closed
        self._sessions[key] = session
        self._emit(SiteChanged(host.site, SiteState.CONNECTED))
        return session

    def close(self) -> None:
        for session in list(self._sessions.values()):
            session.close()
        self.local.close()


def _check_address(site: str, recorded: str | None, now: str) -> None:
    if recorded and recorded != now:
        raise MustPause(
            f"This job began with {site} as {recorded}, but {site} now leads to {now}.",
            "Restore that entry in your SSH config and resume, or cancel the job and start a new one.",
        )
