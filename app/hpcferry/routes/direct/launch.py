"""Starts one round of a direct transfer: logs in, chooses the tool, writes its lists, and leaves it running."""

import asyncio
import contextlib
import posixpath
import time
from collections.abc import Sequence

from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.jobs.direct import MOST_LANES, DirectChoice, Tool, Way, slurm_tasks
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.status import Progress
from hpcferry.routes.direct.copier_round import CopierRound, top_of
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog
from hpcferry.routes.direct.issued_keys import Confinement
from hpcferry.routes.direct.logins import Credentials, LoggedIn, Logins
from hpcferry.routes.direct.mover_round import MoverRound
from hpcferry.routes.direct.setup import StarterSetup, Target
from hpcferry.routes.rounds.starter import Unsuitable, slurm_options
from hpcferry.ssh.direct import logs, scripts
from hpcferry.ssh.direct.scripts import Lanes
from hpcferry.system.tasks import SharedTask, in_thread


class Launch:
    """The start of one round. `progress` is the job's progress after the planning pass, and `limit` its speed limit."""

    def __init__(
        self,
        job: StoredJob,
        log: DirectLog,
        setup: StarterSetup,
        files: list[DirectFile],
        credentials: Credentials,
        choice: DirectChoice,
        progress: Progress,
        limit: float,
    ) -> None:
        self._job = job
        self._log = log
        self._setup = setup
        self._files = files
        self._choice = choice
        self._progress = progress
        self._limit = limit
        self._starter = setup.pair.starter.name
        self._wanted_logins = choice.logins or job.request.logins
        self.logins = Logins(job, setup, credentials, choice)

    async def start(self) -> None:
        """Starts the round.

        Raises `Unsuitable` if the chosen way does not work, or `Refused` if a login is not allowed.
        """
        way = self._choice.way
        assert way
        await self._setup.write_ssh_config(way)
        await (self._submit_to_slurm() if way is Way.SLURM else self._log_in_and_start(way))

    @property
    def _lanes_on_a_login(self) -> int:
        centers = [target.center for target in self._setup.targets]
        return min(min(MOST_LANES, center.site.max_channels) if center.ssh.is_openssh else 1 for center in centers)

    async def _mover_round(self, most_lanes: int) -> MoverRound:
        return await in_thread(lambda: MoverRound(self._setup, self._log, self._files, most_lanes, self._job.tag))

    async def _submit_to_slurm(self) -> None:
        setup = self._setup
        site = setup.pair.starter.site
        tasks = slurm_tasks(await setup.folder.nodes_in(site.slurm_partition), self._wanted_logins)
        task_file = {b"task": scripts.SLURM_TASK}
        if setup.slurm_runs_movers:
            movers = await self._mover_round(tasks)
            await movers.write_to_both_sides(self._limit)
            lanes = await self._write_for_movers(movers, [[] for _ in setup.targets], task_file)
        else:
            lanes = await self._write_for_copier(Tool.RSYNC, setup.lanes(sockets=()), tasks, task_file)
        if not (attempt := await setup.folder.submit(range(lanes), slurm_options(site))).worked:
            raise Unsuitable(f"Slurm at {self._starter} did not accept the job. {logs.error_summary(attempt.output)}")

    async def _log_in_and_start(self, way: Way) -> None:
        setup = self._setup
        is_forced = way is Way.SINGLE_PURPOSE_KEY
        count = min(self._wanted_logins, *(target.most_logins for target in setup.targets))
        may_use_movers = setup.can_confine_to_movers if is_forced else bool(setup.movers)
        movers = await self._mover_round(count * self._lanes_on_a_login) if may_use_movers else None
        count = min(count, movers.lanes if movers else len(self._files))
        confinements = dict(enumerate(self._confinement(target) for target in setup.targets if is_forced))
        runner = {b"runner": scripts.RUNNER}
        async with contextlib.AsyncExitStack() as stack:
            placing = (
                SharedTask(movers.write_to_both_sides(self._limit)) if movers else None
            )  # while the logins are made
            if placing:
                stack.push_async_callback(_wait_for, placing)  # a folder that is removed must not be made again
            logged_in = await stack.enter_async_context(self.logins.made(count, confinements))
            if movers and placing and await self._can_run_movers(logged_in, placing, is_forced=is_forced):
                lanes = await self._write_for_movers(movers, logged_in.sockets, runner)
            else:
                [sockets] = logged_in.sockets
                how = setup.lanes(sockets, confinements[0].folder if is_forced else b"")
                tool = Tool.RSYNC if is_forced else await self._find_copier(logged_in, how)
                lanes = await self._write_for_copier(tool, how, len(sockets) * self._lanes_on_a_login, runner)
            if not (attempt := await logged_in.folder.start(range(lanes))).worked:
                raise Unsuitable(
                    f"{self._starter} did not start the transfer. {logs.error_summary(attempt.output)}", final=True
                )

    def _confinement(self, target: Target) -> Confinement:
        setup = self._setup
        side = Side.SOURCE if target.center is setup.pair.source else Side.DESTINATION
        ends = ((file.source if side is Side.SOURCE else file.target, file.depth) for file in self._files)
        folder = posixpath.commonpath({top_of(path, max(1, depth)) for path, depth in ends})
        command = setup.movers[side].command if setup.can_confine_to_movers else b""
        return Confinement(folder, side is Side.DESTINATION, command)

    async def _can_run_movers(self, logged_in: LoggedIn, placing: SharedTask[None], *, is_forced: bool) -> bool:
        """Returns False if rsync or sftp must serve instead, and raises `Unsuitable` if they cannot."""
        setup = self._setup
        try:
            if not is_forced and not (attempt := await setup.try_movers(logged_in.folder, with_logins=True)).worked:
                raise Unsuitable(
                    f"{self._starter} could not start Python at both sides. {logs.error_summary(attempt.output)}"
                )
            await placing.result()
        except Unsuitable as problem:
            if is_forced or setup.pair.via:
                raise Unsuitable(problem.reason, final=True) from problem
            return False
        return True

    async def _find_copier(self, logged_in: LoggedIn, how: Lanes) -> Tool:
        programs, other = self._setup.installed_tools.programs, self._setup.targets[0].center
        # Some SFTP servers hang up when they are asked for a command.
        may_try = "rsync" in programs and (other.ssh.is_openssh or await other.ssh.shell())
        if may_try and (await logged_in.folder.try_rsync(how, await other.files.resolve(b"~"))).worked:
            return Tool.RSYNC
        if "sftp" not in programs:
            raise Unsuitable(f"{other.name} runs no rsync, and {self._starter} has no sftp.", final=True)
        return Tool.SFTP

    async def _write_for_movers(
        self, movers: MoverRound, sockets: Sequence[Sequence[bytes]], more: dict[bytes, bytes]
    ) -> int:
        is_forced = self._choice.way is Way.SINGLE_PURPOSE_KEY
        await self._setup.write(more | movers.lane_scripts(sockets, is_forced=is_forced))
        self._setup.record.targets = ["/", "/"]  # the mover logs whole paths, and further names as a second batch
        return await self._save_round(Tool.MOVER, movers.lanes, since=int(time.time()))

    async def _write_for_copier(self, tool: Tool, how: Lanes, most_lanes: int, more: dict[bytes, bytes]) -> int:
        copier = CopierRound(self._setup, self._log, self._files, self._job.tag)
        lanes, contents = await copier.lane_files(tool, how, most_lanes, self._limit)
        await self._setup.write(more | contents)
        return await self._save_round(tool, lanes, since=await copier.time_at_destination())

    async def _save_round(self, tool: Tool, lanes: int, *, since: int) -> int:
        record = self._setup.record
        record.tool = tool
        record.read = [0] * lanes
        record.since = since
        record.files_before = self._progress.files_done
        record.bytes_before = self._progress.bytes_done
        await self._log.save(record)
        return lanes


async def _wait_for(work: SharedTask[None]) -> None:
    """Lets the work end, whether or not it succeeds. If the job itself is cancelled, the work is cancelled too."""
    try:
        await asyncio.wait([work.task])
    finally:
        work.task.cancel()
