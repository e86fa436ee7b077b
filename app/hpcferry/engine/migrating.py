"""The engine's commands for presets, storage areas, the speed test and migrations."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from hpcferry.config.settings_file import SettingsFile
from hpcferry.engine.loop import Loop
from hpcferry.jobs.scheduler import Scheduler
from hpcferry.journal.database import Database
from hpcferry.migration import answers, proof, running
from hpcferry.migration.centers import Centers
from hpcferry.migration.route_advice import RouteAdviser
from hpcferry.migration.session import MigrationSession
from hpcferry.model.errors import Refused
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.advice import OutsideData
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.progress import ChangedCopy, Verdict
from hpcferry.model.migration.routes import Advice
from hpcferry.model.migration.survey import Loss
from hpcferry.model.sites.speed import SpeedResults
from hpcferry.model.sites.storage import Area, AreaUse, Preset
from hpcferry.routes.hop.cache import cache_folder
from hpcferry.system.tasks import in_thread

T = TypeVar("T")


class MigrationCommands:
    """Commands for migrations. They work on the plan that `open` chose, and emit `MigrationChanged` for each change."""

    def __init__(self, loop: Loop, home: Path, centers: Centers, database: Database, scheduler: Scheduler) -> None:
        self._loop = loop
        self._home = home
        self._centers = centers
        self._database = database
        self._scheduler = scheduler
        self._session: MigrationSession | None = None
        self._opening = asyncio.Lock()
        self._adviser = RouteAdviser()

    def presets(self) -> Future[list[Preset]]:
        return self._loop.blocking(self._centers.presets.all)

    def preset(self, key: str) -> Future[Preset]:
        return self._loop.blocking(lambda: self._centers.presets.named(key))

    def preset_of(self, site: str) -> Future[Preset | None]:
        return self._loop.command(lambda: self._centers.preset_of(site))

    def areas(self, site: str) -> Future[list[Area]]:
        async def work() -> list[Area]:
            return (await self._centers.areas(await self._centers.connect(site)))[0]

        return self._loop.command(work)

    def area_use(self, site: str, *, may_log_in: bool) -> Future[list[AreaUse] | None]:
        """Returns the site's storage areas, with how full they are. Without `may_log_in`, it may return None."""
        return self._loop.command(lambda: self._centers.area_use(site, may_log_in=may_log_in))

    def speed_test(
        self, first: Location, second: Location, tell: Callable[[SpeedResults], None]
    ) -> Future[SpeedResults]:
        return self._loop.command(lambda: self._centers.speed_test((first, second), tell))

    def open(self, path: Path | None = None, *, afresh: bool = False) -> Future[None]:
        """Opens the plan at `path`.

        With no path, it opens the window's latest plan, or a new plan if `afresh` is set. Earlier plans are kept.
        """

        def choose() -> Path:
            earlier = sorted(folder.glob("plan-*.toml"))
            return earlier[-1] if earlier and not afresh else folder / time.strftime("plan-%Y-%m-%d-%H%M%S.toml")

        async def work() -> None:
            async with self._opening:
                if path or afresh or not self._session:
                    chosen = await in_thread(path.resolve if path else choose)
                    self._session = await in_thread(
                        lambda: MigrationSession(self._home, chosen, self._centers, self._database)
                    )
                await self._session.reload()

        folder = self._home / "migrations"
        return self._loop.command(work)

    def _with_session(self, work: Callable[[MigrationSession], Awaitable[T]]) -> Future[T]:
        async def run() -> T:
            if not self._session:
                raise Refused("No plan is open.")
            return await work(self._session)

        return self._loop.command(run)

    def change(self, edit: Callable[[MigrationPlan], MigrationPlan]) -> Future[None]:
        """Changes the plan by applying `edit`, which is called on the engine's thread."""
        return self._with_session(lambda session: session.change(edit))

    def note_page(self, page: int) -> Future[None]:
        def work(session: MigrationSession) -> Awaitable[None]:
            session.progress.page = page
            return session.save()

        return self._with_session(work)

    def survey(self, *, find: bool, again: bool = False) -> Future[None]:
        async def work(session: MigrationSession) -> None:
            if find:
                await session.find_parts()
            await session.survey(again=again, watched=True)

        return self._with_session(work)

    def add_folder(self, folder: Location) -> Future[None]:
        return self._with_session(lambda session: session.add_folder(folder))

    def add_link_targets(self, targets: Collection[OutsideData]) -> Future[None]:
        return self._with_session(lambda session: answers.add_link_targets(session, targets))

    def changed_copies(self) -> Future[list[ChangedCopy]]:
        """Returns the changed copies of the last proof that are not confirmed yet."""
        return self._with_session(answers.changed_copies)

    def confirm_copies(self, copies: Collection[ChangedCopy]) -> Future[None]:
        return self._with_session(lambda session: answers.confirm_copies(session, copies))

    def confirm_losses(self, losses: Collection[tuple[str, Loss]] | None = None) -> Future[None]:
        """Confirms that the user deleted these files. By default, it confirms all losses that the last survey found."""
        return self._with_session(lambda session: answers.confirm_losses(session, losses))

    def look_at_destination(self) -> Future[None]:
        return self._with_session(MigrationSession.look_at_destination)

    def allocate(self, name: str, days: int) -> Future[Area]:
        return self._with_session(lambda session: self._centers.allocate(session.plan.new_site, name, days))

    def advice(self, *, measure: bool, trial: bool = False) -> Future[Advice]:
        """Compares the routes. `measure` measures the line first, and `trial` tries the direct route first."""
        return self._with_session(lambda session: self._advice(session, measure=measure, trial=trial))

    def estimate(self) -> Future[Advice]:
        """Takes all steps before a run, and compares the routes. Nothing is copied."""

        async def work(session: MigrationSession) -> Advice:
            await running.look_ahead(session)
            return await self._advice(session, measure=True, trial=True)

        return self._with_session(work)

    async def _advice(self, session: MigrationSession, *, measure: bool, trial: bool) -> Advice:
        settings = await in_thread(lambda: SettingsFile(self._home).load())
        *_, cache = await in_thread(lambda: cache_folder.describe(self._home, settings))
        automatic = [vpn.name for vpn in settings.vpns.values() if vpn.automatic and vpn.connect]
        return await self._adviser.advice(session, cache, automatic, measure=measure, trial=trial)

    def run(self, *, regardless: bool = False) -> Future[list[str]]:
        """Runs the migration, and returns the names of the parts that were not sent completely."""
        return self._with_session(lambda session: running.run(session, self._scheduler, regardless=regardless))

    def prove(self) -> Future[Verdict]:
        return self._with_session(lambda session: proof.prove(session, self._scheduler))
