"""What hopping jobs share: the cache, each visit to a site, and the one request to switch."""

import asyncio
import contextlib
import enum
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from hpcferry.config.settings_file import SettingsFile
from hpcferry.copy.items import Services
from hpcferry.model.errors import FerryError
from hpcferry.model.events import NeedNetwork
from hpcferry.model.questions import SwitchAway
from hpcferry.model.settings import Vpn
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.system.tasks import in_thread
from hpcferry.vpn.switch import switch

ANSWER_AFTER_SWITCH_SECONDS = 30


class Activity(enum.Enum):
    TRYING = "trying"  # it has not yet found out whether a side of its own answers
    WORKING = "working"
    WAITING = "waiting"  # for another network
    ASIDE = "aside"  # streaming, or waiting for something other than a network


@dataclass(eq=False)
class Member:
    job: int
    vpns: set[str] = field(default_factory=set)  # of its two sites
    stage: Activity = Activity.TRYING
    has_load_for: str | None = None


class Visits:
    def __init__(self, services: Services, cache: Cache, settings: SettingsFile) -> None:
        self._services, self.cache, self._settings = services, cache, settings
        self.running_elsewhere: Callable[[set[int]], list[str]] = lambda _: []  # the titles of jobs other than these
        self._members: list[Member] = []
        self._need: NeedNetwork | None = None
        self._prompt_at = 0.0
        self._prompted: NeedNetwork | None = None
        self._problem = ""
        self._switching = asyncio.Lock()

    @contextlib.contextmanager
    def joined(self, job: int) -> Iterator[Member]:
        self._members.append(member := Member(job))
        try:
            yield member
        finally:
            self._members.remove(member)
            if self._need and self._need.job == job:
                self._need = None
            if not self._members:
                self.cache.let_go()

    def begin_work(self, member: Member) -> None:
        """The network has changed, so every other job gets a try before a switch is asked for."""
        self._need = None
        for other in self._members:
            if other.stage is Activity.WAITING:
                other.stage = Activity.TRYING
        member.stage = Activity.WORKING

    async def let_deliveries_go_first(self, site: str | None) -> None:
        def pending() -> bool:
            return any(
                one.has_load_for == site and one.stage in (Activity.TRYING, Activity.WORKING) for one in self._members
            )

        while site and pending():  # noqa: ASYNC110 - members come, go and change in many places
            await asyncio.sleep(0.1)

    async def evict_one(self) -> bool:
        """A job that is not running gives up its load, and fetches it again when it is resumed."""
        idle = [job for job in self.cache.holders if all(member.job != job for member in self._members)]
        if idle:
            await self.cache.drop(idle[-1])
        return bool(idle)

    async def free(self, job: int) -> None:
        """If another program owns the cache, or its disk is away, the packs go when it is next opened."""
        with self.joined(-1) as member, contextlib.suppress(FerryError):
            member.stage = Activity.ASIDE
            await self.cache.drop(job)
            if self.cache.try_to_own():
                await self.cache.open()

    async def ask_for(self, member: Member, need: NeedNetwork) -> None:
        """Called again and again by each job that waits. One speaks for all, once none has work left here."""
        if any(one.stage in (Activity.TRYING, Activity.WORKING) for one in self._members):
            return
        waiting = [one for one in self._members if one.stage is Activity.WAITING]
        if member is not min(waiting, key=lambda one: (not one.has_load_for, one.job)):
            return
        if not self._need or (self._need.job, self._need.site) != (need.job, need.site):
            self._need, self._prompted, self._prompt_at, self._problem = need, None, 0.0, ""
            leave, join = await self._vpns_for(need)
            automatic = join.automatic if join else any(vpn.automatic for vpn in leave)
            if automatic and await self._may_switch(need) and not await self.switch_now():
                self._prompt_at = time.monotonic() + ANSWER_AFTER_SWITCH_SECONDS
                self._problem = "The switch reported no error, but the site does not answer."
        if time.monotonic() >= self._prompt_at:
            leave, join = await self._vpns_for(need)
            can_switch = bool(join.connect if join else any(vpn.disconnect for vpn in leave))
            prompt = need.with_switch(can_switch, self._problem)
            if prompt != self._prompted:
                self._prompted = prompt
                self._services.emit(prompt)

    async def _vpns_for(self, need: NeedNetwork) -> tuple[list[Vpn], Vpn | None]:
        settings = await in_thread(self._settings.load)
        others = {name for member in self._members for name in member.vpns if name.casefold() != need.vpn.casefold()}
        return [settings.vpn(name) for name in sorted(others)], settings.vpn(need.vpn) if need.vpn else None

    async def _may_switch(self, need: NeedNetwork) -> bool:
        waiting = {one.job for one in self._members if one.stage is Activity.WAITING}
        titles = self.running_elsewhere(waiting)
        return not titles or bool(await self._services.asker.ask(SwitchAway(need.site, need.vpn, tuple(titles))))

    def ask_again(self) -> None:
        self._prompted = None

    async def switch_on_request(self) -> None:
        if (need := self._need) and await self._may_switch(need) and not await self.switch_now():
            self._prompt_at = time.monotonic() + ANSWER_AFTER_SWITCH_SECONDS
        self.ask_again()

    async def switch_now(self) -> str | None:
        """Returns what went wrong."""
        async with self._switching:
            if need := self._need:
                leave, join = await self._vpns_for(need)
                self._problem = await switch(leave, join) or ""
                self._services.sites.network_changed({vpn.name for vpn in leave if vpn.disconnect})
        return self._problem or None
