"""The front ends' only interface to the lower layers. Commands go in; events and questions come out as plain data."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from hpcferry.browse.edits import Edits
from hpcferry.browse.explore import OnFound
from hpcferry.browse.listings import Browser, OnFirstRows, has_permissions
from hpcferry.browse.preview import files_to_take
from hpcferry.config.layout import LayoutFile
from hpcferry.config.presets import Presets
from hpcferry.config.saved_jobs import SavedJobs
from hpcferry.config.settings_file import SettingsFile
from hpcferry.config.site_book import SiteBook
from hpcferry.config.site_secrets import remove_with_secret, save_with_secret
from hpcferry.config.vault import Vault
from hpcferry.copy.budget import Budget
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.following import as_source_of
from hpcferry.endpoints.sites import Sites
from hpcferry.endpoints.wildcards import matches_of
from hpcferry.engine.agent_service import AgentService
from hpcferry.engine.changes import Changes
from hpcferry.engine.desktop import Desktop
from hpcferry.engine.details import DetailCommands
from hpcferry.engine.files import Files
from hpcferry.engine.housekeeping import Housekeeping
from hpcferry.engine.importing import ImportCommands
from hpcferry.engine.logins import LoginCommands, SshSites
from hpcferry.engine.loop import Loop
from hpcferry.engine.migrating import MigrationCommands
from hpcferry.engine.questions import Questions
from hpcferry.engine.routine import Routine
from hpcferry.jobs.details import JobInspector
from hpcferry.jobs.hooks import Hooks
from hpcferry.jobs.saved_runs import SavedRuns
from hpcferry.jobs.scheduler import Scheduler
from hpcferry.jobs.services import Services
from hpcferry.journal.history import RunHistory
from hpcferry.journal.jobs import Journal
from hpcferry.journal.outcome_log import OutcomeLog
from hpcferry.migration.centers import Centers
from hpcferry.model.agent import AgentKey, AgentRecord, IssuedKey
from hpcferry.model.errors import FerryError
from hpcferry.model.events import Emit, Event, JobChanged, Listing, Notice, RunEnded, SiteChanged, SiteState
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.locations import Location
from hpcferry.model.files.search import Totals
from hpcferry.model.jobs.outcomes import FileOutcome, Outcome
from hpcferry.model.jobs.pace import Bandwidth, Pace
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.saved import PastRun
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.settings import Settings, Vpn
from hpcferry.model.sites.checks import Finding
from hpcferry.model.sites.logins import SharedLogin
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import NewKey, Transport
from hpcferry.routes.hop.cache import cache_folder
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.vpn_switching import HoppingJobs
from hpcferry.ssh.config_file import host_names, user_config
from hpcferry.ssh.new_key import make_key
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.sharing.logins import SharedLogins
from hpcferry.system.home import default_home
from hpcferry.system.log_file import LogFile
from hpcferry.system.tasks import SharedTask, all_of


class Engine:
    """Carries out commands on its own thread. Any thread may call the engine, and only `close` blocks.

    Commands return futures, which fail only with `FerryError`. `listener` is called on the engine's thread. With
    `wait_forever`, jobs wait as long as it takes for the network or for free space. Without it, they pause.
    With `offers_routes`, the status of a long copy can hold the offer of a faster route. With `offers_logins`, other
    programs of the user can use this engine's SSH logins.
    """

    def __init__(
        self,
        listener: Emit,
        *,
        ssh_config: Path | None = None,
        home: Path | None = None,
        wait_forever: bool = False,
        offers_routes: bool = False,
        offers_logins: bool = False,
        transport: Transport = Transport.AUTO,
    ) -> None:
        home = home or default_home()
        self._listener = listener
        self._ssh_config = ssh_config.absolute() if ssh_config else None
        self._journal = Journal(home)
        self._layout = LayoutFile(home)
        self._log = LogFile(home)
        self._questions = Questions(self._emit)
        self._book = SiteBook(home)
        self._vault = Vault()
        logins = LoginServices(self._questions, self._vault, self._emit)
        self._shared = SharedLogins(home, offers_logins=offers_logins)
        self._sites = Sites(logins, self._book, transport, self._shared)
        self._agent = AgentService(home, self._ssh_config, self._book, self._journal, self._sites, logins)
        self._home = home
        self._settings = SettingsFile(home)
        presets = Presets(home)
        budget = Budget()
        database = self._journal.database
        self._cache = Cache(home, database, self._settings, self._vault)
        self._hopping = HoppingJobs(self._cache, self._settings, self._sites, self._questions, self._emit)
        services = Services(
            sites=self._sites,
            asker=self._questions,
            emit=self._emit,
            presets=presets,
            hopping=self._hopping,
            credentials=self._agent.credentials,
            lasting_database=database,
            wait_forever=wait_forever,
            offers_routes=offers_routes,
        )
        self._scheduler = Scheduler(services, self._journal, self._ssh_config, self._settings, budget)
        self._browser = Browser(self._sites, self._journal.database, self._ssh_config)
        self._loop = Loop(self._log.write_error)
        self._history = RunHistory(self._journal.database)
        self._hooks = Hooks(self._settings, self._emit)
        self._command = self._loop.command
        self._blocking = self._loop.blocking
        self._edits = Edits(home, self._questions, self._emit)
        self.files = Files(self._loop, self._sites, budget, self._ssh_config, self._edits)
        self.changes = Changes(self._loop, self._sites, self._ssh_config, home, self._emit)
        self.desktop = Desktop(self._loop, self._sites, self._ssh_config, home, self.files.reconnecting)
        centers = Centers(self._sites, presets, budget, self._emit, self._book, database, self._ssh_config)
        self.migration = MigrationCommands(self._loop, home, centers, self._journal.database, self._scheduler)
        runs = SavedRuns(SavedJobs(home), self._history, self._scheduler, self._emit)
        self.routine = Routine(self._loop, runs, self._history, self._settings, self._hooks)
        self.importing = ImportCommands(self._loop, self._book, self._vault, self._ssh_config)
        self.logins = LoginCommands(self._loop, self._shared, SshSites(self._book, self._ssh_config, transport), logins)
        self.details = DetailCommands(self._loop, JobInspector(self._journal, self._scheduler))
        self.program = Housekeeping(self._loop, self._settings, self._log)

    def _emit(self, event: Event) -> None:
        if isinstance(event, JobChanged):
            self._scheduler.update_wakefulness()
        elif isinstance(event, SiteChanged) and event.state is SiteState.CONNECTED:
            self._scheduler.site_connected(event.site)
        elif isinstance(event, RunEnded) and not event.status.request.dry_run and event.is_worth_recording:
            status = event.status
            self._history.add(
                PastRun(status.id, time.time(), status.dated_request, status.state, event.result, event.bytes_sent)
            )
            self._recording = SharedTask(self._journal.database.flush())
        self._hooks.happened(event)
        self._log.happened(event)
        self._listener(event)

    def answer(self, number: int, answer: object) -> None:
        self._loop.soon(lambda: self._questions.answer(number, answer))

    # Sites

    def config_hosts(self) -> Future[list[str]]:
        return self._blocking(lambda: host_names(user_config(self._ssh_config)))

    def saved_sites(self) -> Future[list[Site]]:
        return self._blocking(self._book.all)

    def site(self, name: str) -> Future[Site]:
        """Returns the site with this name, with its saved settings if it has any."""
        return self._command(lambda: self._sites.named(name))

    def save_site(self, site: Site, replacing: str | None = None) -> Future[str]:
        """Saves the site. Returns what the user should know about its secret, or empty text."""
        return self._blocking(lambda: save_with_secret(self._book, self._vault, site, replacing))

    def remove_site(self, name: str, *, forget: bool = False) -> Future[str]:
        """Removes the site, and with `forget` also its secret. Returns what became of the secret, or empty text."""
        return self._blocking(lambda: remove_with_secret(self._book, self._vault, name, forget=forget))

    def has_keyring(self) -> Future[bool]:
        return self._blocking(self._vault.has_keyring)

    def use_secrets(self, secrets: Mapping[str, str]) -> None:
        """Gives the engine secrets by their names. They stay in memory only."""
        for name, secret in secrets.items():
            self._vault.keep(name, secret, in_keyring=False)

    def set_bookmark(self, folder: Location, wanted: bool) -> Future[None]:
        path = folder.path.decode("utf-8", "surrogateescape")
        return self._blocking(lambda: self._book.bookmark(folder.site or "", path, wanted))

    def sites_file(self) -> Future[Path]:
        return self._blocking(self._book.ensure)

    def check(self, site: Site) -> Future[list[Finding]]:
        return self._command(lambda: self._sites.check(site, self._ssh_config))

    def make_key(self, site: str, passphrase: str, folder: Path | None = None) -> Future[NewKey]:
        return self._blocking(lambda: make_key(site, passphrase, folder))

    def forget_secrets(self, site: Site) -> Future[int]:
        """Removes the site's stored passwords and passphrases, and returns how many there were."""
        return self._blocking(lambda: sum(map(self._vault.forget, self._sites.secret_names(site, self._ssh_config))))

    # The cache and VPNs

    def settings(self) -> Future[Settings]:
        return self._blocking(self._settings.load)

    def set_cache(self, folder: str, limit: str) -> Future[None]:
        def save() -> None:
            cache_folder.prepare(self._home, Settings(folder))
            self._settings.set_cache(folder, limit)

        return self._blocking(save)

    def cache_use(self) -> Future[tuple[Path, int, int]]:
        """Returns the cache's folder, the number of bytes in the cache, and its size limit."""
        return self._blocking(lambda: cache_folder.describe(self._home, self._settings.load()))

    def save_vpn(self, vpn: Vpn) -> Future[None]:
        return self._blocking(lambda: self._settings.save_vpn(vpn))

    def remove_vpn(self, name: str) -> Future[None]:
        return self._blocking(lambda: self._settings.remove_vpn(name))

    def switch_vpn(self) -> Future[None]:
        """Runs the commands for the VPN switch that was requested last."""
        return self._command(self._hopping.switch_on_request)

    # Browsing

    async def _endpoint(self, location: Location) -> Endpoint:
        return await self._sites.for_browsing(location.site, self._ssh_config)

    def list_folder(self, location: Location) -> Future[Listing]:
        return self._command(lambda: self._browser.list_now(location))

    def list_or_recall(
        self, location: Location, *, try_site: bool = True, early: OnFirstRows | None = None
    ) -> Future[Listing]:
        """Lists a folder. Returns its last stored listing instead if the site is unreachable or `try_site` is False."""
        return self._command(lambda: self._browser.list_or_recall(location, try_site=try_site, early=early))

    def look_up(self, location: Location) -> Future[Entry]:
        """Returns the entry at a location. For a link, it returns the link itself and not its target."""

        async def work() -> Entry:
            endpoint = await self._endpoint(location)
            parent, name = paths.split(location.path)
            if not paths.is_plain_name(name) or location.path == b"~" or location.path.endswith(b"/"):
                return await endpoint.stat(await endpoint.resolve(location.path))
            return await endpoint.stat(paths.join(await endpoint.resolve(parent), name))

        return self._command(work)

    def matches_of(self, location: Location) -> Future[list[Location]]:
        """Returns the locations that a path with wildcards stands for. Any other path stands for itself."""

        async def work() -> list[Location]:
            found = await matches_of(
                await self._endpoint(location), location, lambda text: self._emit(Notice(None, text))
            )
            return [Location(location.site, path) for path in found]

        return self._command(work)

    def has_permissions(self, location: Location) -> Future[bool]:
        async def work() -> bool:
            return has_permissions(location, await self._endpoint(location))

        return self._command(work)

    def resolve(self, location: Location) -> Future[Location]:
        """Returns the location with its absolute path. Raises `NotFound` if nothing is there."""

        async def work() -> Location:
            return Location(location.site, await (await self._endpoint(location)).resolve(location.path))

        return self._command(work)

    # Jobs

    def submit(self, request: Request) -> Future[int]:
        return self._command(lambda: self._scheduler.submit(request))

    def preview(self, request: Request, tell: OnFound) -> Future[Totals]:
        """Reports the files that a request would take from its source. `tell` is called on the engine's thread."""

        async def work() -> Totals:
            checked = await self._scheduler.checked(request)
            source = await self._sites.for_browsing(request.source_site, self._ssh_config)
            return await files_to_take(as_source_of(source, lambda: checked, lambda _: None), checked, tell)

        return self._command(work)

    def verify(self, job: int) -> Future[int]:
        """Starts a job that verifies what an earlier job copied."""
        return self._command(lambda: self._scheduler.verify(job, self._history))

    def pause(self, job: int) -> Future[None]:
        return self._command(lambda: self._scheduler.stop(job, JobState.PAUSED))

    def pause_anywhere(self, job: int) -> Future[bool]:
        """Pauses a job even if another program runs it. The result is true if a run in this program has ended."""
        return self._command(lambda: self._scheduler.pause_anywhere(job))

    def leave(self, job: int) -> Future[None]:
        """Stops working on the job in this program and leaves it interrupted, as quitting does."""
        return self._command(lambda: self._scheduler.stop(job, JobState.INTERRUPTED))

    def pause_all(self) -> Future[None]:
        return self._command(lambda: self._scheduler.stop_all(JobState.PAUSED))

    def resume(
        self, job: int, *, stream: bool = False, in_loads: bool = False, regardless: bool = False
    ) -> Future[None]:
        """Resumes a job.

        With `stream`, the rest of a direct transfer goes through this computer. With `in_loads`, the rest of any other
        job takes the hop route. With `regardless`, the job accepts its folders as they are now, even if they seem to be
        missing or to have been replaced.
        """
        return self._command(
            lambda: self._scheduler.resume(job, stream=stream, in_loads=in_loads, regardless=regardless)
        )

    def accept_faster_route(self, job: int) -> Future[None]:
        """Accepts the offer in `JobStatus.faster_route`. The same job goes on by the direct route."""
        return self._command(lambda: self._scheduler.accept_faster_route(job))

    def decline_faster_route(self, job: int) -> Future[None]:
        return self._command(lambda: self._scheduler.decline_faster_route(job))

    def set_pace(self, job: int, *, priority: int | None = None, limit: int | None = None) -> Future[Pace]:
        return self._command(lambda: self._scheduler.set_pace(job, priority, limit))

    def set_bandwidth(self, bandwidth: Bandwidth) -> Future[None]:
        return self._blocking(lambda: self._settings.set_values("bandwidth", vars(bandwidth)))

    def cancel(self, job: int) -> Future[None]:
        return self._command(lambda: self._scheduler.cancel(job))

    def forget(self, job: int) -> Future[None]:
        return self._command(lambda: self._scheduler.forget(job))

    def jobs(self) -> Future[list[JobStatus]]:
        return self._command(self._scheduler.statuses)

    def outcomes(
        self, job: int, only: Outcome | None = None, *, after: bytes = b"", most: int = -1
    ) -> Future[list[FileOutcome]]:
        """Returns the outcome of each source entry. To get the next page, pass the last path of a page as `after`."""

        async def work() -> list[FileOutcome]:
            await self._journal.record(job)
            return await OutcomeLog(self._journal.database, job).listed(only, after, most)

        return self._command(work)

    def failures(self, job: int) -> Future[list[FileOutcome]]:
        return self.outcomes(job, Outcome.FAILED)

    # The agent and its guard

    def agent_keys(self) -> Future[list[AgentKey]]:
        return self._blocking(self._agent.own.keys)

    def add_agent_key(self, file: Path, seconds: int) -> Future[None]:
        return self._command(lambda: self._agent.add_key(file, seconds))

    def remove_agent_key(self, name: str) -> Future[None]:
        return self._blocking(lambda: self._agent.own.remove(name))

    def agent_history(self, most: int) -> Future[list[AgentRecord]]:
        return self._command(lambda: self._agent.log.history(most))

    def issued_keys(self) -> Future[list[IssuedKey]]:
        return self._command(self._agent.issued_keys)

    def withdraw_keys(self) -> Future[None]:
        return self._command(lambda: self._agent.credentials.issued.withdraw(log_in=True))

    def serve_guard(self) -> Future[str]:
        """Guards terminal logins until the engine closes. Returns the line to add to the SSH config."""
        return self._command(self._agent.serve)

    def rehearse_login(self, site: str, other: str, title: str) -> Future[None]:
        return self._command(lambda: self._agent.rehearse(site, other, title))

    def disconnect_site(self, site: str) -> Future[None]:
        """Disconnects a site. Its jobs are paused first, because they would otherwise log in again."""

        async def work() -> None:
            pausing = SharedTask(self._scheduler.pause_at(site))
            await asyncio.wait([pausing.task], timeout=3)  # an attacker at the site could make the shell hang
            self._sites.disconnect(site)
            await pausing.result()

        return self._command(work)

    def end_login(self, login: SharedLogin) -> Future[None]:
        """Ends a shared login for all programs. This program's jobs that use it are paused first."""

        async def work() -> None:
            pausing = SharedTask(all_of(map(self._scheduler.pause_at, login.used_here_for)))
            await asyncio.wait([pausing.task], timeout=3)  # a job at a site that hangs cannot stop by itself
            await self._shared.log_out(lambda record: record.id == login.id)
            await pausing.result()

        return self._command(work)

    # The program

    def load_layout(self) -> Future[dict[str, Any]]:
        return self._blocking(self._layout.load)

    def close(self, layout: dict[str, Any] | None = None) -> None:
        """Shuts the engine down. Running jobs are left as interrupted, with their checkpoints on disk."""
        if self._loop.closed:
            return
        self.routine.stop_schedule()
        self._command(self._shut_down).result()
        self._loop.close()
        self._cache.close()
        self._journal.close()
        if layout is not None:
            with contextlib.suppress(OSError):  # a full disk must not keep the program from quitting
                self._layout.save(layout)

    async def _shut_down(self) -> None:
        await self._scheduler.stop_all(JobState.INTERRUPTED)
        await self._scheduler.finish_tidying(5)
        await self._agent.close()
        await self._edits.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._hooks.finish(), 5)
        with contextlib.suppress(FerryError):
            await self._journal.database.finish()
        # Commands are cancelled before the sites are disconnected, so that they can remove their temporary files.
        if commands := self._loop.cancel_commands():
            await asyncio.wait(commands, timeout=6)
        await self._shared.close()
        self._sites.disconnect_all()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)
        self._sites.close()
