"""One login for each site, shared by both panes and all jobs."""

import collections
import dataclasses
from pathlib import Path

from hpcferry.config.site_book import SiteBook
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.local import LocalEndpoint
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.sftp.session import Session
from hpcferry.model.errors import BadInput, KeyChanged, LinkLost, LoginFailed, MustPause, WrongNetwork
from hpcferry.model.events import SiteChanged, SiteState
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.ssh.config import HostConfig, resolve
from hpcferry.ssh.prompter import LoginServices
from hpcferry.system.tasks import SharedTask, in_thread

# One name can mean two hosts: in two SSH configs, or before and after an edit.
_Key = tuple[Site, Path | None]


class Sites:
    """`transport`, unless it is AUTO, takes the place of each site's own."""

    def __init__(self, services: LoginServices, book: SiteBook, transport: Transport) -> None:
        self.local = LocalEndpoint()
        self._services, self._book, self._transport = services, book, transport
        self._sessions: dict[_Key, Session] = {}
        self._logins: dict[_Key, SharedTask[Session]] = {}
        self._last_refusal: dict[_Key, LoginFailed] = {}
        self._told: dict[str, SiteState] = {}
        self._vpns: dict[str, str] = {}
        self._drops_over_shell: collections.Counter[_Key] = collections.Counter()

    async def named(self, name: str) -> Site:
        try:
            return await in_thread(lambda: self._book.find(name)) or SshSite(name)
        except BadInput as error:
            raise LoginFailed(name, error.message, error.advice, step=Step.NAME) from error

    async def for_browsing(self, name: str | None, config: Path | None, probe_timeout: float | None = None) -> Endpoint:
        if not name:
            return self.local
        return SftpEndpoint(
            await self.session(await self.named(name), config, probe_timeout=probe_timeout), browsing=True
        )

    async def for_job(
        self,
        name: str | None,
        config: Path | None,
        address: str | None,
        *,
        unattended: bool = False,
        probe_timeout: float | None = None,
    ) -> tuple[Endpoint, str | None]:
        """The endpoint and its `user@host:port`. A job that has recorded an address connects to no other."""
        if not name:
            return self.local, None
        session = await self.session(
            await self.named(name), config, address, unattended=unattended, probe_timeout=probe_timeout
        )
        _check_address(name, address, session.address)
        session.widen()
        return SftpEndpoint(session), session.address

    async def session(
        self,
        site: Site,
        config: Path | None,
        address: str | None = None,
        *,
        unattended: bool = False,
        probe_timeout: float | None = None,
    ) -> Session:
        """After a failed login, only one that the user asked for is tried.

        With `probe_timeout` it is a probe: the site, even if it is connected, has only so many seconds to answer.
        """
        if self._transport is not Transport.AUTO:
            site = dataclasses.replace(site, transport=self._transport)
        key = site, config
        self._vpns[site.name] = site.vpn
        if probe_timeout and (there := self._sessions.get(key)) and not await there.answers_within(probe_timeout):
            raise LinkLost(site.name)
        if key not in self._sessions and key not in self._logins:
            if unattended and key in self._last_refusal:
                raise self._last_refusal[key].with_traceback(None)
            host = await in_thread(lambda: resolve(site, config))
            _check_address(site.name, address, host.identity)
            if key not in self._sessions and key not in self._logins:
                self._logins[key] = SharedTask(
                    self._log_in(
                        key,
                        host.with_probe_timeout(probe_timeout) if probe_timeout else host,
                        quiet=unattended and bool(probe_timeout),
                    )
                )
        if session := self._sessions.get(key):
            return session
        login = self._logins[key]
        try:
            return await login.result()
        finally:
            if not login.waiters and self._logins.get(key) is login:
                del self._logins[key]
                login.task.cancel()  # if everyone gave up, take its question off the screen

    async def _log_in(self, key: _Key, host: HostConfig, *, quiet: bool) -> Session:
        site = key[0]
        self._last_refusal.pop(key, None)
        if not quiet:
            self._tell(site.name, SiteState.CONNECTING)
        try:
            session = self._sessions[key] = await Session.open(site, host, self._services)
        except LoginFailed as error:
            if isinstance(error, KeyChanged) and site.vpn:
                raise WrongNetwork(site.name, site.vpn, str(error)) from error
            self._last_refusal[key] = error
            raise
        finally:
            self._announce(site.name)

        def closed() -> None:
            del self._sessions[key]
            self._drops_over_shell[key] += session.just_asked_for_shell
            self._announce(site.name)

        session.on_close = closed
        session.may_ask_for_shell = self._drops_over_shell[key] < 2  # one can be chance
        return session

    def is_connected(self, name: str | None) -> bool:
        return not name or any(site.name == name for site, _ in self._sessions)

    def silent_seconds(self, name: str | None) -> float:
        """How long a request to the site's file system has gone without any answer."""
        if not name:
            return self.local.silent_seconds
        return max((one.silent_seconds for one in self._sessions.values() if one.site == name), default=0)

    def ask_for_sign_of_life(self, name: str | None, path: bytes) -> None:
        """A long checksum and a hung disk look alike in the shell. A request about `path` tells them apart."""
        for session in self._sessions.values():
            if session.site == name:
                session.ask_about(path)

    def asked_for_code(self, name: str) -> bool:
        return any(one.connection.prompter.asked_for_code for one in self._sessions.values() if one.site == name)

    def _announce(self, name: str) -> None:
        self._tell(name, SiteState.CONNECTED if self.is_connected(name) else SiteState.DISCONNECTED)

    def _tell(self, name: str, state: SiteState) -> None:
        if self._told.get(name, SiteState.DISCONNECTED) is not state:
            self._told[name] = state
            self._services.emit(SiteChanged(name, state))

    def network_changed(self, left: set[str]) -> None:
        """These VPNs have been disconnected."""
        gone = {vpn.casefold() for vpn in left}
        for session in list(self._sessions.values()):
            if self._vpns[session.site].casefold() in gone:
                session.close()

    def close(self, name: str | None = None) -> None:
        """One site's connections, or all."""
        for session in list(self._sessions.values()):
            if name in (None, session.site):
                session.close()


def _check_address(site: str, recorded: str | None, now: str) -> None:
    if recorded and recorded != now:
        raise MustPause(
            f"This job began with {site} as {recorded}, but {site} now leads to {now}.",
            "Restore that site's settings and resume, or cancel the job and start a new one.",
        )
