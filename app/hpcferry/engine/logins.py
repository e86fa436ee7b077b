"""The engine's commands for shared logins."""

import asyncio
import contextlib
import dataclasses
from concurrent.futures import Future
from pathlib import Path

from hpcferry.config.site_book import SiteBook
from hpcferry.config.vault import Vault
from hpcferry.engine.loop import Loop
from hpcferry.engine.questions import Questions
from hpcferry.model.errors import BadInput, ConnectError, FerryError
from hpcferry.model.events import Asked, Event, Notice
from hpcferry.model.sites.logins import SharedLogin
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.ssh.config import HostConfig, resolve
from hpcferry.ssh.connection import Service
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.sharing import background
from hpcferry.ssh.sharing.logins import SharedLogins
from hpcferry.ssh.sharing.matching import login_key
from hpcferry.system.home import default_home
from hpcferry.system.log_file import LogFile
from hpcferry.system.tasks import in_thread


@dataclasses.dataclass(frozen=True)
class SshSites:
    """Looks up SSH sites with the options that the program was started with. Its methods block."""

    book: SiteBook
    config: Path | None
    transport: Transport

    def site(self, name: str) -> SshSite:
        site = self.book.find(name) or SshSite(name)
        if not isinstance(site, SshSite):
            raise BadInput(
                f"{name} is not an SSH site, so it has no login to share.",
                f"To let commands use it without a question, run: hpcferry check {name} --remember",
            )
        return site if self.transport is Transport.AUTO else dataclasses.replace(site, transport=self.transport)

    def host(self, site: SshSite, *, of_shell: bool = False) -> HostConfig:
        if of_shell:
            return dataclasses.replace(resolve(site.shell_site, self.config), site=f"{site.name}'s shell host")
        return resolve(site, self.config)

    def login_keys(self, name: str) -> set[str]:
        """Returns the keys of the logins that would serve a site. There are none if its settings cannot be used."""
        keys = set()
        with contextlib.suppress(FerryError):
            site = self.site(name)
            keys.add(login_key(self.host(site)))
            if site.shell_host:
                keys.add(login_key(self.host(site, of_shell=True)))
        return keys


class LoginCommands:
    def __init__(self, loop: Loop, shared: SharedLogins, sites: SshSites, services: LoginServices) -> None:
        self._loop = loop
        self._shared = shared
        self._sites = sites
        self._services = services

    def all(self) -> Future[list[SharedLogin]]:
        return self._loop.command(lambda: self._shared.find(lambda record: True))

    def serving(self, name: str) -> Future[list[SharedLogin]]:
        """Returns the logins that a command would use for this site."""

        async def work() -> list[SharedLogin]:
            keys = await in_thread(lambda: self._sites.login_keys(name))
            return await self._shared.find(lambda record: record.key in keys)

        return self._loop.command(work)

    def keep(self, name: str, seconds: int) -> Future[list[SharedLogin]]:
        """Logs in to a site and to its shell host, and keeps those logins in the background."""

        async def work() -> list[SharedLogin]:
            site = await in_thread(lambda: self._sites.site(name))
            host = await in_thread(lambda: self._sites.host(site))
            kept = [await self._shared.keep(site, host, self._services, Service.SFTP, seconds)]
            if site.shell_host:
                try:
                    host = await in_thread(lambda: self._sites.host(site, of_shell=True))
                    kept.append(await self._shared.keep(site, host, self._services, Service.SHELL, seconds))
                except ConnectError as error:
                    message = (
                        f"{error.message} Without that login, "
                        f"copies to {name} are verified by downloading them again, which takes longer."
                    )
                    self._services.emit(Notice(None, message))
            return kept

        return self._loop.command(work)

    def log_out(self, name: str | None) -> Future[list[SharedLogin]]:
        """Ends the logins that serve a site or were made under its name, or all logins. Returns those it has ended."""

        async def work() -> list[SharedLogin]:
            keys = await in_thread(lambda: self._sites.login_keys(name)) if name else set()
            return await self._shared.log_out(lambda record: name in (None, record.site) or record.key in keys)

        return self._loop.command(work)


def hold_login(name: str, ssh_config: Path | None, transport: Transport, *, of_shell: bool) -> None:
    """Does the work of the program in the background, and returns when its login has ended.

    That program starts no engine and opens no journal, so it never keeps a newer release from upgrading the journal.
    """
    home = default_home()
    log = LogFile(home)
    sites = SshSites(SiteBook(home), ssh_config, transport)
    site = sites.site(name)
    host = sites.host(site, of_shell=of_shell)

    def happened(event: Event) -> None:
        log.happened(event)
        if isinstance(event, Asked):  # only the guests have a user to ask
            questions.answer(event.number, None)

    questions = Questions(happened)
    log.write(f"{host.site}: keeping a login in the background")
    reason = asyncio.run(background.hold(home, site, host, LoginServices(questions, Vault(), happened)))
    log.write(f"{host.site}: the login in the background has ended ({reason.value})")
