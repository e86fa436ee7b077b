"""Notices when the user changes the settings of a site that a job is waiting for, in whichever program."""

import asyncio
from collections.abc import Callable

from hpcferry.journal.jobs import JobRecord
from hpcferry.model.errors import FerryError
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.site import Site
from hpcferry.routes.sides import Sides

LOOK_SECONDS = 1.0


class SiteSettings:
    def __init__(self, sides: Sides, record: JobRecord) -> None:
        self._sides = sides
        self._record = record
        self._sites: list[Site | None] = []
        self.have_vpns_changed = False

    async def read(self) -> None:
        try:
            self._sites = [await self._sides.site(side) for side in Side]
        except FerryError:  # the user may be editing the file, and the next login reports a mistake that stays
            return

    async def until_vpns_change(self, on_other_change: Callable[[], None]) -> None:
        """Returns when the route must be chosen again. Nothing is read while the job is at work."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if self._record.state is not JobState.WAITING:
                continue
            before = self._sites
            await self.read()
            if _vpns(before) != _vpns(self._sites) and self._record.request.route in (Route.AUTO, Route.HOP):
                self.have_vpns_changed = True
                return
            if before != self._sites:
                on_other_change()


def _vpns(sites: list[Site | None]) -> list[str]:
    return [site.vpn if site else "" for site in sites]
