"""One migration's plan and progress, and the steps before it runs."""

import asyncio
import contextlib
import copy
import dataclasses
import posixpath
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from hpcferry.config.migration_files import PlanFile, ProgressFile
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.storage import room_at
from hpcferry.journal.database import Database
from hpcferry.journal.migrated_files import Deliveries
from hpcferry.migration import report
from hpcferry.migration.centers import Centers
from hpcferry.migration.findings import Findings
from hpcferry.migration.losses import amounts_in, find_losses
from hpcferry.migration.survey import survey_part
from hpcferry.model import json_values
from hpcferry.model.errors import FerryError, Refused, Unreachable
from hpcferry.model.events import MigrationChanged, MigrationStep
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.advice import Fit, fit_of, propose
from hpcferry.model.migration.plan import MigrationPlan, Part
from hpcferry.model.migration.progress import Verdict
from hpcferry.model.migration.survey import Node, Survey, SurveyHistory
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.storage import AreaKind
from hpcferry.model.text import shown
from hpcferry.system.tasks import all_of, in_thread

T = TypeVar("T")


class MigrationSession:
    """An open migration, with its plan and its progress. The constructor blocks, because it reads a file."""

    def __init__(self, home: Path, path: Path, centers: Centers, database: Database) -> None:
        self.path = path
        self.centers = centers
        self.database = database
        self._plan_file = PlanFile(home, path)
        self._progress_file = ProgressFile(home, path)
        self.lock_path = home / "locks" / self._progress_file.path.stem
        self.plan = MigrationPlan()
        self.progress = self._progress_file.load()
        self._saving = asyncio.Lock()

    async def reload(self) -> None:
        async with self._saving:
            try:
                self.plan = await in_thread(self._plan_file.load)
                await self._fit_verdict_to_plan()  # The plan may have been edited by hand.
            finally:
                await self.tell()

    async def change(self, edit: Callable[[MigrationPlan], MigrationPlan]) -> None:
        """Applies `edit` to the plan as it is on disk, because the user may have edited the file."""
        async with self._saving:
            before = await in_thread(self._plan_file.load)
            if (plan := edit(before)) != before:
                await in_thread(lambda: self._plan_file.save(plan))
            self.plan = plan
            await self._fit_verdict_to_plan()
        await self.save()

    async def _fit_verdict_to_plan(self) -> None:
        if self.plan.fingerprint != self.progress.checks_plan:
            self.progress.verdict = None
        elif self.progress.verdict and self.progress.verdict.dismissed_links != self.plan.dismissed_links:
            await self.update_verdict(await self.load_findings())

    async def load_findings(self) -> Findings | None:
        return await in_thread(lambda: self._progress_file.load_findings(Findings))

    async def save_findings(self, findings: Findings) -> None:
        await in_thread(lambda: self._progress_file.save_findings(findings))

    async def update_verdict(self, findings: Findings | None) -> None:
        """Decides the current verdict again after an answer from the user.

        The verdict is dropped if the findings that it was based on are not available.
        """
        earlier = self.progress.verdict
        self.progress.verdict = None
        if earlier and findings and findings.when == earlier.when:
            await self.decide(findings)

    async def decide(self, findings: Findings) -> Verdict:
        """Sets the verdict, and writes the report."""
        verdict = await in_thread(lambda: report.write(findings, self.plan, self.progress, self.path))
        self.progress.verdict = verdict
        return verdict

    async def save(self) -> None:
        async with self._saving:
            flat = json_values.flatten(self.progress)
            await in_thread(lambda: self._progress_file.save(flat))
        await self.tell()

    async def fits(self) -> dict[str, Fit]:
        plan = self.plan
        progress = self.progress
        arrived = {part.name: await Deliveries(self.database, progress.owner_of(part)).totals() for part in plan.moving}
        return {part.name: fit_of(part, plan, progress, arrived) for part in plan.moving}

    async def tell(self) -> None:
        fits = await self.fits()
        progress = copy.copy(self.progress)
        progress.surveys = dict(progress.surveys)
        progress.jobs = list(progress.jobs)
        self.centers.emit(MigrationChanged(self.path, self.plan, progress, fits))

    def say(self, text: str, site: str = "", vpn: str = "") -> None:
        self.centers.emit(MigrationStep(text, site, vpn))

    async def sites(self) -> tuple[list[Site], Site]:
        named = self.centers.sites.named
        return await all_of(map(named, self.plan.old_sites)), await named(self.plan.new_site)

    async def at(self, name: str, doing: str, work: Callable[[Endpoint], Awaitable[T]]) -> T:
        """Runs `work` at a site. It waits for the site's network, and starts `work` again if the connection is lost."""
        old, new = await self.sites()
        any_vpn = any(site.vpn for site in (*old, new))

        def need(site: Site) -> None:
            action = f"Switch to the {site.vpn} VPN." if site.vpn else f"Switch to a network that reaches {name}."
            self.say(f"{doing} needs a connection to {name}. {action}", name, site.vpn)

        while True:
            endpoint = await self.centers.wait_for(name, any_vpn, need)
            self.say(f"{doing} at {name}…")
            try:
                return await work(endpoint)
            except Unreachable:
                await asyncio.sleep(1)

    async def if_connected(self, place: Location, work: Callable[[Endpoint], Awaitable[None]]) -> bool:
        """Runs `work` only if the site is already connected, and returns whether it succeeded.

        This is for cleaning up, which is not worth a login or a VPN switch.
        """
        if self.centers.sites.is_connected(place.site):
            with contextlib.suppress(FerryError):
                await work(await self.centers.connect(place.site or ""))
                return True
        return False

    async def find_parts(self) -> None:
        """Adds the storage areas that the plan does not have yet. An area on tape is added as skipped."""
        for site in self.plan.old_sites:
            areas, _ = await self.at(site, "Finding your storage areas", self.centers.areas)
            areas = [await self.centers.through_a_host_that_mounts(area) for area in areas]
            for area in areas:
                await self.add_part(area.place, area.rule.title, area.rule.kind)

    async def add_folder(self, folder: Location) -> None:
        await self.add_part(folder, shown(paths.basename(folder.path)), AreaKind.PROJECT)

    async def add_part(self, source: Location, title: str, kind: AreaKind) -> None:
        def add(plan: MigrationPlan) -> MigrationPlan:
            if any(part.source == source for part in plan.parts):
                return plan
            name = re.sub(r"[^\w.]+", "-", f"{source.site}-{title}".lower())[:90]
            while any(part.name == name for part in plan.parts):
                name += "-2"
            parts = (*plan.parts, Part(name, source, kind, skip=kind is AreaKind.TAPE))
            return dataclasses.replace(plan, parts=parts)

        await self.change(add)

    async def survey(self, *, again: bool, watched: bool = False) -> None:
        """Surveys the moving parts that have no survey yet, or all moving parts if `again` is set.

        With `watched`, the results of a part's first survey are reported while they grow.
        """
        for part in self.plan.moving:
            if again or not self.progress.is_surveyed(part):
                await self._survey_part(part, watched and not self.progress.is_surveyed(part))

    async def _survey_part(self, part: Part, watched: bool) -> None:
        surveys = self.progress.surveys
        site = part.source.site or ""
        others = {
            other.source.path for other in self.plan.parts if other.source.site == site and other.name != part.name
        }

        def so_far(survey: Survey) -> None:
            surveys[part.name] = survey
            progress = dataclasses.replace(self.progress, surveys=dict(surveys))
            self.centers.emit(MigrationChanged(self.path, self.plan, progress, {}))

        tell = so_far if watched else None
        earlier = surveys[part.name] if self.progress.is_surveyed(part) else Survey(part.source, Node(b"", True))
        survey, inventory = await self.at(
            site,
            f"Listing the files of {part.name}",
            lambda there: survey_part(there, part, others, earlier.link_targets, tell),
        )
        history = self.progress.histories.get(part.name)
        if not history or history.source != part.source:
            history = self.progress.histories[part.name] = SurveyHistory(part.source, amounts_in(earlier.root))
        if not survey.problem:
            deliveries = Deliveries(self.database, self.progress.owner_of(part))
            survey.losses = await find_losses(part, survey, inventory, history, deliveries)
        if survey.problem or (survey.losses, survey.link_targets) != (earlier.losses, earlier.link_targets):
            self.progress.verdict = None  # The verdict was based on the earlier survey.
        surveys[part.name] = survey
        await self.save()

    async def expand(self, place: Location, endpoint: Endpoint) -> None:
        """Finds out the path of a destination that is only a variable or ~user. Jobs expand longer paths."""
        word = posixpath.normpath(place.path)
        if paths.shorthand_in(place.path) and word == paths.shorthand_in(word):
            path = await endpoint.expand(word)
            self.progress.expanded[str(place)] = b"./" + word if path == word else path

    async def look_at_destination(self) -> None:
        progress = self.progress

        def with_places(plan: MigrationPlan) -> MigrationPlan:
            homes = {name for name, survey in progress.surveys.items() if survey.is_home}
            parts = tuple(propose(part, progress.areas, is_home=part.name in homes) for part in plan.parts)
            return dataclasses.replace(plan, parts=parts)

        async def look(endpoint: Endpoint) -> None:
            progress.areas, progress.can_allocate = await self.centers.areas(endpoint)
            await self.change(with_places)
            places = {part.destination for part in self.plan.moving if part.destination}
            there = {place: await self.centers.connect(place.site or "") for place in places}
            for part in self.plan.moving:
                for place in filter(None, (part.destination, part.dotfiles)):
                    await self.expand(place, await self.centers.connect(place.site or ""))
            progress.rooms = {str(place): await room_at(there[place], place.path) for place in places}

        if not self.plan.new_site:
            raise Refused("The plan names no new site.", "Name the new site with the key “to” under [migration].")
        await self.at(self.plan.new_site, "Checking the free space", look)
        await self.save()
