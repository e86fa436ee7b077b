"""One login for each site, shared by both panes and all jobs."""

from pathlib import Path

from hpcferry.config.site_book import SiteBook
from hpcferry.endpoints import kinds
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.local.endpoint import LocalEndpoint
from hpcferry.endpoints.login import Dialer, Login
from hpcferry.model.errors import BadInput, LinkLost, LoginFailed, MustPause
from hpcferry.model.events import SiteChanged, SiteState
from hpcferry.model.sites.checks import Finding, Step
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.sharing.logins import SharedLogins
from hpcferry.system.tasks import SharedTask, in_thread

QUICK_PROBE_SECONDS = 3.0  # for a site behind a VPN, which is often out of reach
LONGEST_RETRY_SECONDS = 60  # between tries to log in again, after the network was lost
GIVE_UP_SECONDS = 15 * 60  # without a window, the tries to log in again end after this time

# One name can mean two hosts: in two SSH configs, or before and after an edit.
_Key = tuple[Site, Path | None]


class Sites:
    """Opens and shares the logins to all sites. In all methods, the name None means this computer."""

    def __init__(self, services: LoginServices, book: SiteBook, transport: Transport, shared: SharedLogins) -> None:
        self._local = LocalEndpoint()
        self._connectors = kinds.connectors(services, transport, shared)
        self._shared = shared
        self._emit = services.emit
        self._book = book
        self._logins: dict[_Key, Login] = {}
        self._logging_in: dict[_Key, SharedTask[Login]] = {}
        self._last_refusal: dict[_Key, LoginFailed] = {}
        self._announced: dict[str, SiteState] = {}
        self._vpns: dict[str, str] = {}  # by the name of the site

    async def named(self, name: str) -> Site:
        """Returns the saved site. Any other name is treated as a host in the SSH config."""
        try:
            return await in_thread(lambda: self._book.find(name)) or SshSite(name)
        except BadInput as error:
            raise LoginFailed(name, error.message, error.advice, step=Step.NAME) from error

    async def for_browsing(self, name: str | None, config: Path | None, probe_timeout: float | None = None) -> Endpoint:
        if not name:
            return self._local
        login = await self._login(await self.named(name), config, probe_timeout=probe_timeout)
        return login.endpoint(browsing=True)

    async def for_job(
        self,
        name: str | None,
        config: Path | None,
        address: str | None,
        *,
        unattended: bool = False,
        probe_timeout: float | None = None,
    ) -> tuple[Endpoint, str | None]:
        """Returns the endpoint and its address. A job that has recorded an `address` connects to no other.

        With `unattended`, a login that has failed before is not tried again.
        With `probe_timeout`, the site must answer within that many seconds, even if it is connected.
        """
        if not name:
            return self._local, None
        site = await self.named(name)
        login = await self._login(site, config, address, unattended=unattended, probe_timeout=probe_timeout)
        _require_address(name, address, login.address)
        return login.endpoint(browsing=False), login.address

    async def check(self, site: Site, config: Path | None) -> list[Finding]:
        return await self._connectors[site.kind].check(site, config, lambda: self._login(site, config))

    def secret_names(self, site: Site, config: Path | None) -> set[str]:
        """Returns the names under which the keyring may hold secrets of the site. It blocks."""
        return self._connectors[site.kind].secret_names(site, config)

    async def _login(
        self,
        site: Site,
        config: Path | None,
        address: str | None = None,
        *,
        unattended: bool = False,
        probe_timeout: float | None = None,
    ) -> Login:
        key = site, config
        self._vpns[site.name] = site.vpn
        if probe_timeout and key in self._logins and not await self._logins[key].answers_within(probe_timeout):
            raise LinkLost(site.name)
        if key not in self._logins and key not in self._logging_in:
            if unattended and key in self._last_refusal:
                raise self._last_refusal[key].with_traceback(None)
            dialer = await self._connectors[site.kind].look_up(site, config)
            dialer.require_network_of(address or "")
            _require_address(site.name, address, dialer.address)
            if key not in self._logins and key not in self._logging_in:  # another caller may have been faster
                quiet = unattended and bool(probe_timeout)
                self._logging_in[key] = SharedTask(self._log_in(key, dialer, probe_timeout, quiet=quiet))
        if login := self._logins.get(key):
            return login
        attempt = self._logging_in[key]
        try:
            return await attempt.result()
        finally:
            if not attempt.waiters and self._logging_in.get(key) is attempt:
                del self._logging_in[key]
                attempt.task.cancel()  # every caller has given up, so any open login prompt is closed

    async def _log_in(self, key: _Key, dialer: Dialer, probe_timeout: float | None, *, quiet: bool) -> Login:
        name = key[0].name
        self._last_refusal.pop(key, None)
        if not quiet:
            self._announce(name, SiteState.CONNECTING)
        try:
            login = self._logins[key] = await dialer.log_in(probe_timeout)
        except LoginFailed as error:
            self._last_refusal[key] = error
            raise
        finally:
            self._announce_state(name)

        def closed() -> None:
            del self._logins[key]
            self._announce_state(name)

        login.on_close = closed
        return login

    def _logins_to(self, name: str) -> list[Login]:
        return [login for (site, _), login in self._logins.items() if site.name == name]

    def is_connected(self, name: str | None) -> bool:
        return not name or bool(self._logins_to(name))

    def silent_seconds(self, name: str | None) -> float:
        """Returns how long a request to the site's file system has been waiting without any answer."""
        if not name:
            return self._local.silent_seconds
        return max((login.silent_seconds for login in self._logins_to(name)), default=0)

    def ask_for_sign_of_life(self, name: str | None, path: bytes) -> None:
        """Sends a request about `path`, to find out whether the site's disk still answers.

        In the shell, a long checksum and a hung disk look the same.
        """
        for login in self._logins_to(name) if name else ():
            login.ask_about(path)

    def asked_for_code(self, name: str) -> bool:
        return any(login.asked_for_code for login in self._logins_to(name))

    def _announce_state(self, name: str) -> None:
        self._announce(name, SiteState.CONNECTED if self.is_connected(name) else SiteState.DISCONNECTED)

    def _announce(self, name: str, state: SiteState) -> None:
        if self._announced.get(name, SiteState.DISCONNECTED) is not state:
            self._announced[name] = state
            self._emit(SiteChanged(name, state))

    def vpns_disconnected(self, vpns: set[str]) -> None:
        """Closes the logins that went through these VPNs."""
        gone = {vpn.casefold() for vpn in vpns}
        for name, vpn in list(self._vpns.items()):
            if vpn.casefold() in gone:
                self.disconnect(name)

    def disconnect(self, name: str) -> None:
        """Closes the logins to a site, also for the other programs that use them."""
        self._shared.cut(name)
        for login in self._logins_to(name):
            login.close()

    def disconnect_all(self) -> None:
        for login in list(self._logins.values()):
            login.close()

    def close(self) -> None:
        self.disconnect_all()
        self._local.close()


def _require_address(site: str, recorded: str | None, now: str) -> None:
    if recorded and recorded != now:
        raise MustPause(
            f"This job began with {site} as {recorded}, but {site} now leads to {now}.",
            "Restore that site's settings and resume, or cancel the job and start a new one.",
        )
