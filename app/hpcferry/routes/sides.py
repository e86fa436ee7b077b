"""Connecting to the two sides of one job."""

import contextlib
from collections.abc import Awaitable, Callable

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.following import as_source_of
from hpcferry.endpoints.sites import QUICK_PROBE_SECONDS, Sites
from hpcferry.journal.jobs import JobRecord
from hpcferry.model.errors import Unreachable
from hpcferry.model.jobs.hop import Side
from hpcferry.model.sites.site import Site
from hpcferry.system.tasks import all_of, all_settled


class Sides:
    """Connects to a job's sides. It records each address at the first login, and later connects to no other."""

    def __init__(self, sites: Sites, record: JobRecord, warn: Callable[[str], None] = lambda _: None) -> None:
        self._warn = warn
        self._sites = sites
        self._record = record
        self._may_ask_again = True  # a login that has failed is tried again only when the user asks for that
        self.has_connected = False
        self.last_connected: dict[Side, Endpoint] = {}  # for work that must never cause a login

    def name(self, side: Side) -> str | None:
        return self._record.request.site_of(side)

    async def site(self, side: Side) -> Site | None:
        """Returns the site of a side, or None for this computer."""
        name = self.name(side)
        return await self._sites.named(name) if name else None

    def is_connected(self, side: Side) -> bool:
        return self._sites.is_connected(self.name(side))

    def asked_for_code(self, side: Side) -> bool:
        name = self.name(side)
        return name is not None and self._sites.asked_for_code(name)

    def allow_failed_logins(self) -> None:
        self._may_ask_again = True

    async def connect(self, side: Side, *, unattended: bool = False, probe_timeout: float | None = None) -> Endpoint:
        record = self._record
        known = record.source_address if side is Side.SOURCE else record.destination_address
        endpoint, address = await self._sites.for_job(
            self.name(side), record.ssh_config, known, unattended=unattended, probe_timeout=probe_timeout
        )
        if side is Side.SOURCE:
            record.source_address = address
            endpoint = as_source_of(endpoint, lambda: record.request, self._warn, record.tag, record.created)
        else:
            record.destination_address = address
        self.last_connected[side] = endpoint
        return endpoint

    async def if_in_reach(self, side: Side, work: Callable[[Endpoint], Awaitable[None]], *, log_in: bool) -> list[str]:
        """Runs `work` at a side. Returns a list with the site's name if it was not reached, and else an empty list."""
        if log_in or self.is_connected(side):
            with contextlib.suppress(Unreachable):
                await work(await self.connect(side, probe_timeout=QUICK_PROBE_SECONDS))
                return []
        return [self.name(side) or ""]

    async def connect_third(
        self, name: str, address: str | None = None, probe_timeout: float | None = None
    ) -> tuple[Site, Endpoint]:
        """Connects to a site that is neither side. If `address` is given, the name must still lead there."""
        config = self._record.ssh_config
        endpoint, _ = await self._sites.for_job(name, config, address, probe_timeout=probe_timeout)
        return await self._sites.named(name), endpoint

    async def if_third_in_reach(
        self, name: str, address: str, work: Callable[[Endpoint], Awaitable[None]], *, log_in: bool
    ) -> list[str]:
        """Like `if_in_reach`, for a site that is neither side."""
        if log_in or self._sites.is_connected(name):
            with contextlib.suppress(Unreachable):
                _, endpoint = await self.connect_third(name, address, QUICK_PROBE_SECONDS)
                await work(endpoint)
                return []
        return [name]

    async def connect_both(self) -> tuple[Endpoint, Endpoint]:
        """Connects to both sides, and returns the endpoints of the source and the destination."""
        unattended, self._may_ask_again = not self._may_ask_again, False
        # On a retry, let both logins finish even if one fails. Otherwise each try would restart the other side's login.
        wait_for = all_settled if self.has_connected or self._record.begun else all_of
        source, destination = await wait_for(self.connect(side, unattended=unattended) for side in Side)
        self.has_connected = True
        return source, destination
