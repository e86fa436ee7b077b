"""Logging in to SSH sites."""

import collections
import dataclasses
from collections.abc import Awaitable, Callable
from pathlib import Path

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.login import Dialer, Login
from hpcferry.endpoints.sftp.check import check_site
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.sftp.session import Session
from hpcferry.model.errors import KeyChanged, WrongNetwork
from hpcferry.model.sites.checks import Finding
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.ssh.config import HostConfig, resolve
from hpcferry.ssh.prompter import LoginServices, secret_names
from hpcferry.ssh.sharing.logins import SharedLogins
from hpcferry.system.tasks import in_thread

_MOST_HANG_UPS = 2  # a single hang-up can be a coincidence


class SshConnector:
    """Connects to SSH sites. Unless `transport` is AUTO, it overrides each site's own transport setting."""

    def __init__(self, services: LoginServices, transport: Transport, shared: SharedLogins) -> None:
        self._shared = shared
        self._services = services
        self._transport = transport
        # How often each site has hung up when it was asked for a shell, as some SFTP-only servers do.
        self._hang_ups: collections.Counter[tuple[Site, Path | None]] = collections.Counter()

    def _settings(self, site: Site) -> SshSite:
        assert isinstance(site, SshSite)
        return site if self._transport is Transport.AUTO else dataclasses.replace(site, transport=self._transport)

    async def look_up(self, site: Site, ssh_config: Path | None) -> Dialer:
        settings = self._settings(site)
        host = await in_thread(lambda: resolve(settings, ssh_config))

        async def log_in(probe_timeout: float | None) -> Login:
            hurried = host.with_probe_timeout(probe_timeout) if probe_timeout else host
            return await self._log_in(settings, ssh_config, hurried)

        return Dialer(host.identity, log_in, host.require_network_of)

    async def _log_in(self, site: SshSite, ssh_config: Path | None, host: HostConfig) -> Login:
        try:
            session = await Session.open(site, host, self._services, self._shared)
        except KeyChanged as error:
            if site.vpn:  # on another network, the same address may be another host
                raise WrongNetwork(site.name, site.vpn, str(error)) from error
            raise
        login = SshLogin(session)

        def closed() -> None:
            if session.just_asked_for_shell:
                self._hang_ups[site, ssh_config] += 1
            login.on_close()

        session.on_close = closed
        session.may_ask_for_shell = self._hang_ups[site, ssh_config] < _MOST_HANG_UPS
        return login

    async def check(self, site: Site, ssh_config: Path | None, log_in: Callable[[], Awaitable[Login]]) -> list[Finding]:
        async def session() -> Session:
            login = await log_in()
            assert isinstance(login, SshLogin)
            return login.session

        return await check_site(self._settings(site), ssh_config, session)

    def secret_names(self, site: Site, ssh_config: Path | None) -> set[str]:
        settings = self._settings(site)
        sites = [settings, settings.shell_site] if settings.shell_host else [settings]
        return {name for site in sites for name in secret_names(resolve(site, ssh_config))}


class SshLogin:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.address = session.address
        self.on_close: Callable[[], None] = lambda: None

    @property
    def asked_for_code(self) -> bool:
        return self.session.connection.prompter.asked_for_code

    @property
    def silent_seconds(self) -> float:
        return self.session.silent_seconds

    def endpoint(self, *, browsing: bool) -> Endpoint:
        if not browsing:
            self.session.open_data_channels()
        return SftpEndpoint(self.session, browsing=browsing)

    async def answers_within(self, seconds: float) -> bool:
        return await self.session.answers_within(seconds)

    def ask_about(self, path: bytes) -> None:
        self.session.ask_about(path)

    def close(self) -> None:
        self.session.close()
