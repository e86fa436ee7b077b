"""Switching VPNs for all hopping jobs together. They share the cache, each visit, and one request to switch."""

import asyncio
import contextlib
import enum
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hpcferry.config.settings_file import SettingsFile
from hpcferry.endpoints.sites import Sites
from hpcferry.model.errors import FerryError
from hpcferry.model.events import Emit, NeedNetwork
from hpcferry.model.questions import Asker, SwitchAway
from hpcferry.model.settings import Vpn
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.system.tasks import SharedTask, in_thread
from hpcferry.vpn.switch import connect, disconnect

ANSWER_AFTER_SWITCH_SECONDS = 30
CONNECT_SECONDS = 120  # a VPN client may wait for a login in the browser
_NO_JOB = -1


class Activity(enum.Enum):
    TRYING = "trying"  # the job has not yet found out whether one of its sides answers
    WORKING = "working"
    WAITING = "waiting"  # the job waits for another network
    ASIDE = "aside"  # the job streams, or waits for something other than a network


@dataclass(eq=False)
class Member:
    """One hopping job."""

    job: int
    vpns: set[str]  # the VPNs of the job's two sites
    activity: Activity = Activity.TRYING
    has_load_for: str | None = None  # the site that its load is to be delivered to

    @property
    def is_busy(self) -> bool:
        return self.activity in (Activity.TRYING, Activity.WORKING)


class HoppingJobs:
    def __init__(self, cache: Cache, settings: SettingsFile, sites: Sites, asker: Asker, emit: Emit) -> None:
        self.cache = cache
        self._settings = settings
        self._sites = sites
        self._asker = asker
        self._emit = emit
        # Returns the titles of the jobs that a switch would interrupt. Its argument is the ids of jobs to leave out.
        self.running_jobs_except: Callable[[set[int]], list[str]] = lambda _: []
        self._members: list[Member] = []
        self._need: NeedNetwork | None = None  # the switch that is wanted now
        self._ask_user_at = 0.0
        self._last_asked: NeedNetwork | None = None
        self._problem = ""  # what went wrong with the last switch
        self._switching = asyncio.Lock()
        self._connecting: SharedTask[None] | None = None  # follows the latest connect command

    @contextlib.contextmanager
    def joined(self, job: int, vpns: Iterable[str] = ()) -> Iterator[Member]:
        member = Member(job, set(filter(None, vpns)))
        self._members.append(member)
        try:
            yield member
        finally:
            self._members.remove(member)
            if self._need and self._need.job == job:
                self._need = None
            if not self._members:
                self.cache.let_go()

    def begin_work(self, member: Member) -> None:
        """Marks a job as working, and lets every waiting job try again before the next switch is requested.

        The network has changed, so the sites of those jobs may answer now.
        """
        self._need = self._last_asked = None
        for other in self._members:
            if other.activity is Activity.WAITING:
                other.activity = Activity.TRYING
        member.activity = Activity.WORKING

    # Sharing the cache

    async def let_deliveries_go_first(self, site: str | None) -> None:
        """Waits until other jobs have delivered their loads to this site, which makes room in the cache."""
        while site and any(member.has_load_for == site and member.is_busy for member in self._members):  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def evict_one(self) -> bool:
        """Drops the load of a job that is not running, if there is one. That job fetches it again when it resumes."""
        running = {member.job for member in self._members}
        idle = [job for job in self.cache.holders if job not in running]
        if idle:
            await self.cache.drop(idle[-1])
        return bool(idle)

    async def free_cache_of(self, job: int) -> None:
        """Removes a job's load from the cache.

        If another program owns the cache, or its disk is unplugged, the packs are deleted when the cache is next
        opened.
        """
        with self.joined(_NO_JOB) as member, contextlib.suppress(FerryError):
            member.activity = Activity.ASIDE
            await self.cache.drop(job)
            if self.cache.try_to_own():
                await self.cache.open()

    # Switching

    async def ask_for_switch(self, member: Member, need: NeedNetwork) -> None:
        """Asks for a switch of networks, once no job has work left on the current network.

        Each waiting job calls this repeatedly, but only one job's request is used.
        """
        if any(other.is_busy for other in self._members):
            return
        waiting = [other for other in self._members if other.activity is Activity.WAITING]
        if member is not min(waiting, key=lambda other: (not other.has_load_for, other.job)):
            return
        if need.refusal:  # the site answers, so this is the right network
            self._need = None
            self._tell(need)
            return
        if not self._need or (self._need.job, self._need.site) != (need.job, need.site):
            await self._begin_need(need)
        if time.monotonic() >= self._ask_user_at:
            leave, join = await self._vpns_for(need)
            can_switch = bool(join.connect if join else any(vpn.disconnect for vpn in leave))
            self._tell(need.with_switch(can_switch, self._problem))

    def _tell(self, request: NeedNetwork) -> None:
        if request != self._last_asked:
            self._last_asked = request
            self._emit(request)

    async def _begin_need(self, need: NeedNetwork) -> None:
        """Records the wanted switch, and makes it at once if the settings allow that.

        After an automatic switch, the user is asked only if the site still does not answer.
        """
        self._need = need
        self._last_asked = None
        self._ask_user_at = 0.0
        self._problem = ""
        leave, join = await self._vpns_for(need)
        is_automatic = join.automatic if join else any(vpn.automatic for vpn in leave)
        if is_automatic and await self._may_switch(need):
            await self._switch()

    async def _vpns_for(self, need: NeedNetwork) -> tuple[list[Vpn], Vpn | None]:
        """Returns the VPNs to leave, and the VPN to join."""
        settings = await in_thread(self._settings.load)
        others = {name for member in self._members for name in member.vpns if name.casefold() != need.vpn.casefold()}
        return [settings.vpn(name) for name in sorted(others)], settings.vpn(need.vpn) if need.vpn else None

    async def _may_switch(self, need: NeedNetwork) -> bool:
        waiting = {member.job for member in self._members if member.activity is Activity.WAITING}
        titles = self.running_jobs_except(waiting)
        return not titles or bool(await self._asker.ask(SwitchAway(need.site, need.vpn, tuple(titles))))

    def ask_again(self) -> None:
        self._last_asked = None

    async def switch_on_request(self) -> None:
        if self._need and await self._may_switch(self._need):
            await self._switch()
        self.ask_again()

    async def _switch(self) -> None:
        """Runs the disconnect commands, and starts the connect command.

        The jobs keep trying their sites meanwhile. A switch has worked when the site answers, even if the command
        has not ended.
        """
        async with self._switching:
            if not (need := self._need):
                return
            leave, join = await self._vpns_for(need)
            problem = await disconnect(leave)
            self._sites.vpns_disconnected({vpn.name for vpn in leave if vpn.disconnect})
            if self._connecting:
                self._connecting.task.cancel()
            if join and join.connect:  # a failed disconnect is not reported, since most clients fail if they are down
                self._problem = f"The command to connect {join.name} is still running, but the site does not answer."
                self._ask_user_at = time.monotonic() + CONNECT_SECONDS
                self._connecting = SharedTask(self._connect(join, need))
            else:
                self._commands_ended(problem)

    async def _connect(self, vpn: Vpn, need: NeedNetwork) -> None:
        problem = await connect(vpn)
        if self._need is need:
            self._commands_ended(problem)

    def _commands_ended(self, problem: str | None) -> None:
        self._problem = problem or "The switch reported no error, but the site does not answer."
        self._ask_user_at = 0.0 if problem else time.monotonic() + ANSWER_AFTER_SWITCH_SECONDS
