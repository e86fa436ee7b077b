"""Work at centers that is not part of a job: finding storage areas, allocating a workspace, and measuring speed."""

import asyncio
import copy
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path

from hpcferry.config.presets import Presets
from hpcferry.config.site_book import SiteBook
from hpcferry.copy.budget import Budget
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sites import QUICK_PROBE_SECONDS, Sites
from hpcferry.endpoints.storage import NOT_MOUNTED, find_areas, shell_of, use_of
from hpcferry.journal.database import Database
from hpcferry.model.errors import BadInput, Refused, TurnedAway, Unreachable, WrongNetwork
from hpcferry.model.events import Emit
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.hop import Side
from hpcferry.model.migration.plan import login_site
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.speed import SpeedResults
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.sites.storage import Area, AreaUse, Preset, reference_rate
from hpcferry.model.text import shown, size_text
from hpcferry.routes.hop import side_finder
from hpcferry.ssh import storage
from hpcferry.system.tasks import in_thread

PAUSE_SECONDS = 1.0
_MOST_AREAS_SHOWN = 20


class Centers:
    def __init__(
        self,
        sites: Sites,
        presets: Presets,
        budget: Budget,
        emit: Emit,
        book: SiteBook,
        database: Database,
        config: Path | None,
    ) -> None:
        self.sites = sites
        self.presets = presets
        self.budget = budget
        self.emit = emit
        self._book = book
        self._database = database
        self._config = config

    async def connect(self, name: str, *, unattended: bool = False) -> Endpoint:
        timeout = QUICK_PROBE_SECONDS if (await self.sites.named(name)).vpn else None
        endpoint, _ = await self.sites.for_job(name, self._config, None, unattended=unattended, probe_timeout=timeout)
        return endpoint

    async def wait_for(self, name: str, other_vpn: bool, need: Callable[[Site], None]) -> Endpoint:
        """Connects to a site, and waits for it if a VPN is involved.

        If the site does not answer, `need` is called once to ask the user for its network. With no VPN involved, the
        error is raised instead.
        """
        site = await self.sites.named(name)
        asked = False
        while True:
            try:
                return await self.connect(name, unattended=asked)
            except Unreachable as error:
                if isinstance(error, TurnedAway) or not (site.vpn or other_vpn):
                    raise
                if not asked:
                    need(site)
                asked = True
                await asyncio.sleep(side_finder.RARELY_SECONDS if isinstance(error, WrongNetwork) else PAUSE_SECONDS)

    async def preset_of(self, name: str) -> Preset | None:
        site = await self.sites.named(name)
        return await in_thread(lambda: self.presets.find(site.preset))

    async def areas(self, endpoint: Endpoint) -> tuple[list[Area], bool]:
        return await find_areas(endpoint, await self.preset_of(endpoint.label))

    async def area_use(self, name: str, *, may_log_in: bool) -> list[AreaUse] | None:
        """Without `may_log_in`, returns None wherever looking could cost a login."""
        if not (may_log_in or self.sites.is_connected(name)):
            return None
        endpoint = await self.connect(name)
        if not may_log_in and endpoint.ssh and not endpoint.ssh.shell_costs_nothing:
            return None
        areas, _ = await self.areas(endpoint)
        return [await use_of(endpoint, area) for area in areas[:_MOST_AREAS_SHOWN]]

    async def through_a_host_that_mounts(self, area: Area) -> Area:
        """Returns the area as reached through the site's shell host, if the site itself does not mount the area.

        The shell host is then saved as a site of its own.
        """
        site = await self.sites.named(area.place.site or "")
        if area.problem != NOT_MOUNTED or not (isinstance(site, SshSite) and site.shell_host):
            return area
        login = dataclasses.replace(
            site.shell_site, name=login_site(site.name), vpn=site.shell_vpn or site.vpn, shell_vpn=""
        )
        if not await in_thread(lambda: self._book.find(login.name)):
            await in_thread(lambda: self._book.save(login, None))
        return dataclasses.replace(area, place=Location(login.name, area.place.path), problem="")

    async def allocate(self, site: str, name: str, days: int) -> Area:
        endpoint = await self.connect(site)
        preset = await self.preset_of(site)
        filesystem = preset.workspace_filesystem if preset else ""
        if not all(re.fullmatch(r"\w[\w.-]*", word, re.ASCII) for word in (name, filesystem or "x")):
            raise BadInput(
                f"“{shown(name[:50])}” cannot be the name of a workspace.", "Use letters, digits and dashes."
            )
        shell = await shell_of(endpoint)
        answer = (
            await storage.allocate(shell, name, days, filesystem)
            if shell
            else "The site offers no shell, which is needed to allocate a workspace."
        )
        areas, _ = await self.areas(endpoint)
        if not (made := next((area for area in areas if area.rule.title == f"Workspace {name}"), None)):
            raise Refused(f"{site} did not allocate the workspace.", answer)
        return made

    async def speed_test(
        self, places: tuple[Location, Location], tell: Callable[[SpeedResults], None], *, short: bool = False
    ) -> SpeedResults:
        """Measures the speed to both places, and stores the rates for estimates. An unreachable site is skipped."""
        names = places[0].site or "", places[1].site or ""
        speeds = SpeedResults(names)
        missed = []
        for name, place in dict(zip(names, places, strict=True)).items():
            try:
                endpoint = await self.connect(name)
                if test := endpoint.speed_test:
                    await test.measure(place.path, speeds, lambda: tell(copy.deepcopy(speeds)), short=short)
                else:
                    speeds.notes.append(f"The speed test cannot measure {name}, because it is not an SSH site.")
            except Unreachable as error:
                missed.append(error)
                speeds.notes.append(f"{name} was not measured. {error}")
            for side in Side:
                if rate := speeds.best(name, upload=side is Side.DESTINATION):
                    self._database.remember(f"{name} as {side.value}", rate)
        if len(missed) == len(set(names)):
            raise missed[0]
        for source, destination in (names, names[::-1]):
            if rate := await self.reference(source, destination):
                speeds.notes.append(
                    f"In the 2023 NHR report, {source} to {destination} directly ran at {size_text(rate)}/s."
                )
        return speeds

    async def reference(self, source: str, destination: str) -> float | None:
        return reference_rate(await self.preset_of(source), await self.preset_of(destination))

    async def rate_of(self, site: str, side: Side) -> float | None:
        rate: float | None = await self._database.recall(f"{site} as {side.value}")
        return rate
