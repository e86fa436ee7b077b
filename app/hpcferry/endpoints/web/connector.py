"""What the connectors for S3 and WebDAV share. It imports no HTTP library, which would slow every start."""

import abc
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

from hpcferry.endpoints.login import Dialer, Login
from hpcferry.model.errors import ConnectError, Denied, FileError
from hpcferry.model.events import Notice
from hpcferry.model.sites.checks import CheckResult, Finding, Step
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.web import WebSite
from hpcferry.model.text import shown
from hpcferry.ssh.prompter import LoginServices

if TYPE_CHECKING:
    from hpcferry.endpoints.web.login import WebLogin


class WebConnector(abc.ABC):
    advice_if_listing_is_denied = "Check the URL, and ask the center about your rights."

    def __init__(self, services: LoginServices) -> None:
        self._services = services
        self._warned: set[Site] = set()

    @abc.abstractmethod
    def address_of(self, site: Site) -> str:
        """Returns the text that identifies whose files these are. It must not change when a secret is renewed."""

    @abc.abstractmethod
    async def log_in(self, site: Site, probe_timeout: float | None) -> "WebLogin": ...

    async def look_up(self, site: Site, ssh_config: Path | None) -> Dialer:
        async def log_in(probe_timeout: float | None) -> Login:
            if site.warning and site not in self._warned:
                self._warned.add(site)
                self._services.emit(Notice(None, site.warning))
            return await self.log_in(site, probe_timeout)

        return Dialer(self.address_of(site), log_in)

    def secret_names(self, site: Site, ssh_config: Path | None) -> set[str]:
        return {site.secret_name}

    async def check(self, site: Site, ssh_config: Path | None, log_in: Callable[[], Awaitable[Login]]) -> list[Finding]:
        assert isinstance(site, WebSite)
        self._warned.add(site)  # the finding about encryption says the same
        steps = site.check_steps
        found = {
            Step.PORT: Finding(Step.PORT, CheckResult.OK, f"{shown(urlsplit(site.url).netloc)} answers."),
            Step.ENCRYPTION: _encryption_of(site),
        }
        try:
            login = cast("WebLogin", await log_in())
            found[Step.LOGIN] = Finding(Step.LOGIN, CheckResult.OK, login.identity)
            found[Step.LISTING] = await self._check_listing(login)
        except ConnectError as error:
            failed = error.step if error.step in steps else Step.LOGIN
            found |= {step: Finding(step, CheckResult.SKIPPED, "Not tried.") for step in steps[steps.index(failed) :]}
            found[failed] = Finding(failed, CheckResult.FAILED, error.message, error.advice)
        return [found[step] for step in steps]

    async def _check_listing(self, login: Login) -> Finding:
        endpoint = login.endpoint(browsing=True)
        try:
            start = await endpoint.resolve(b"~")
            await endpoint.first_entries(start)
        except Denied as error:
            message = f"You may not list {shown(error.path)}."
            return Finding(Step.LISTING, CheckResult.LIMITED, message, self.advice_if_listing_is_denied)
        except FileError as error:
            return Finding(Step.LISTING, CheckResult.FAILED, error.message, "Check the path in the site's URL.")
        return Finding(Step.LISTING, CheckResult.OK, f"It works. The site opens at {shown(start)}.")


def _encryption_of(site: WebSite) -> Finding:
    if site.warning:
        return Finding(Step.ENCRYPTION, CheckResult.LIMITED, site.warning)
    signer = shown(site.ca_file) if site.ca_file else "this computer"
    return Finding(Step.ENCRYPTION, CheckResult.OK, f"The server's certificate is trusted by {signer}.")
