"""Starts one round of a direct transfer: logs in once, writes the lists of files, and leaves the transfer running."""

import asyncio
import contextlib
import dataclasses
import posixpath
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from hpcferry.agent.guard import GuardedKey, GuardServices
from hpcferry.agent.job_guard import Announcement, JobGuard
from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.endpoints.attributes import set_what_is_possible
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.agent import Ruling
from hpcferry.model.errors import Refused
from hpcferry.model.files import paths
from hpcferry.model.jobs.direct import MOST_LANES, DirectChoice, Tool, Way, share_out
from hpcferry.model.jobs.status import Progress
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog
from hpcferry.routes.direct.feasibility import StarterSetup
from hpcferry.routes.direct.issued_keys import IssuedKeys
from hpcferry.routes.direct.leftovers import Leftovers, is_resumable
from hpcferry.routes.rounds.starter import Unsuitable, slurm_options
from hpcferry.ssh.direct import logs, scripts
from hpcferry.ssh.direct.scripts import Batch, SftpUnit
from hpcferry.ssh.direct.starter import Attempt, WorkFolder
from hpcferry.ssh.job_keys import guarded_local_key, keys_for
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import in_thread


@dataclasses.dataclass(frozen=True)
class Credentials:
    """The services that let one center log in at another. All jobs share them."""

    guard: GuardServices
    issued: IssuedKeys


class Launch:
    """The start of one round. `progress` is the job's progress after the planning pass."""

    def __init__(
        self,
        job: StoredJob,
        log: DirectLog,
        setup: StarterSetup,
        files: list[DirectFile],
        credentials: Credentials,
        progress: Progress,
    ) -> None:
        self._job = job
        self._log = log
        self._setup = setup
        self._files = files
        self._credentials = credentials
        self._progress = progress
        self._starter = setup.pair.starter.name
        self._other = setup.pair.other.name
        self._destination = setup.pair.destination.files
        self.has_signed = False  # true once the guard has signed a login, which uses up the user's approval

    async def start(self, choice: DirectChoice) -> None:
        """Starts the round.

        Raises `Unsuitable` if the chosen way does not work, or `Refused` if the login is not allowed.
        """
        setup = self._setup
        way = choice.way
        assert way
        await setup.write_ssh_config(way)
        if way is Way.SLURM:
            setup.lanes = dataclasses.replace(setup.lanes, socket=b"")
            options = slurm_options(setup.pair.starter.site)
            lanes = await self._write_lists(Tool.RSYNC, {b"task": scripts.SLURM_TASK})
            if not (attempt := await setup.folder.submit(lanes, options)).worked:
                raise Unsuitable(f"Slurm at {self._starter} did not take the job. {logs.error_summary(attempt.output)}")
            return
        async with self._logged_in(way, choice.approved_ahead) as folder:
            tool = Tool.RSYNC if way is Way.SINGLE_PURPOSE_KEY else await self._find_tool(folder)
            lanes = await self._write_lists(tool, {b"runner": scripts.RUNNER})
            if not (attempt := await folder.start(lanes)).worked:
                raise Unsuitable(f"{self._starter} did not start it. {logs.error_summary(attempt.output)}", final=True)

    @contextlib.asynccontextmanager
    async def _keys(self, way: Way) -> AsyncIterator[Sequence[GuardedKey]]:
        setup = self._setup
        if way is Way.SINGLE_PURPOSE_KEY:
            ends = ((file.target if setup.pair.pushes else file.source, file.depth) for file in self._files)
            top = posixpath.commonpath({top_of(path, max(1, depth)) for path, depth in ends})
            setup.lanes = dataclasses.replace(setup.lanes, confined_to=top)
            async with self._credentials.issued.issued(setup.pair, self._job, top) as key:
                yield [guarded_local_key(key, "made for this transfer")]
            return
        connection = setup.pair.other.ssh.connection
        loop = asyncio.get_running_loop()
        notes = list[str]()
        prompter = connection.prompter.for_new_login()

        def passphrase(file: Path) -> str | None:
            return asyncio.run_coroutine_threadsafe(prompter.passphrase(connection.host, file), loop).result()

        if not (keys := await in_thread(lambda: keys_for(connection, passphrase, notes))):
            raise Unsuitable(" ".join([f"No key for {self._other} is at hand.", *notes]))
        yield keys

    @contextlib.asynccontextmanager
    async def _logged_in(self, way: Way, approved_ahead: bool) -> AsyncIterator[WorkFolder]:
        """Logs the starting center in at the other center, and yields the work folder.

        The folder's shell runs on the login node that has made this login. By the time of the yield, the forwarded
        agent no longer offers any key.
        """
        setup = self._setup
        peer = self._setup.lanes.peer
        expected = Announcement(
            self._starter, self._other, peer.user, setup.trust.accepts, self._job.request.title, approved_ahead
        )
        async with contextlib.AsyncExitStack() as opened:
            async with self._keys(way) as keys:
                guard = JobGuard(self._credentials.guard, expected, keys)
                try:
                    connection = setup.pair.starter.ssh.shell_connection
                    shell = await Shell.over(await opened.enter_async_context(connection.forwarding(guard)))
                    folder = shell and WorkFolder(shell, setup.folder.path, setup.lanes.socket)
                    if not (folder and await folder.has_agent()):
                        raise Unsuitable(f"{self._starter} does not allow agent forwarding.")
                    attempt = await folder.log_in(peer)
                finally:
                    guard.end()
                    self.has_signed = bool(guard.ruling and guard.ruling.signs)
            if not attempt.worked:
                raise self._login_error(guard, attempt, way)
            yield folder

    def _login_error(self, guard: JobGuard, attempt: Attempt, way: Way) -> Exception:
        starter = self._starter
        other = self._other
        if guard.misused.is_set():
            return Refused(
                f"Something else at {starter} asked for the login that this transfer had announced.",
                f"Check your account at {other}, tell both centers, and use the stream route (--route stream).",
            )
        if guard.ruling and not guard.ruling.signs:
            why = "was not answered" if guard.ruling is Ruling.UNANSWERED else "was not allowed"
            return Refused(
                f"The login of {starter} at {other} {why}.",
                "Try again and allow it (in a script: --allow-login), or use the stream route.",
            )
        if b"partial success" in attempt.output:
            reason = f"{other} wants a password or code besides the key, and those never go to another center."
        elif logs.methods_wanted(attempt.output) is None:
            reason = f"{starter} could not log in at {other}. {logs.error_summary(attempt.output, 1)}"
        elif way is Way.SINGLE_PURPOSE_KEY:
            reason = f"{other} did not take the single-purpose key. It may not read ~/.ssh/authorized_keys."
        else:
            reason = f"{other} did not take your key from {starter}. It may be tied to an address, with from=."
        return Unsuitable(reason, final=guard.ruling is not None)

    async def _find_tool(self, folder: WorkFolder) -> Tool:
        setup = self._setup
        other = self._setup.pair.other
        # Some SFTP servers hang up when they are asked for a command.
        may_try = "rsync" in setup.installed_tools.programs and (other.ssh.is_openssh or await other.ssh.shell())
        if may_try and (await folder.try_rsync(setup.lanes, await other.files.resolve(b"~"))).worked:
            return Tool.RSYNC
        if "sftp" not in setup.installed_tools.programs:
            raise Unsuitable(f"{self._other} runs no rsync, and {self._starter} has no sftp.", final=True)
        return Tool.SFTP

    async def _write_lists(self, tool: Tool, programs: dict[bytes, bytes]) -> list[int]:
        """Writes each lane's list of files, and each of the `programs` under its name.

        Returns the numbers of the lanes.
        """
        setup = self._setup
        record = self._setup.record
        files = [file for file in self._files if tool is Tool.RSYNC or scripts.sftp_can_name(file.source, file.target)]
        lanes = await self._share_out(files)
        record.tool = tool
        record.read = [0] * len(lanes)
        record.targets = [] if tool is Tool.RSYNC else ["/"]
        contents = dict(programs)
        for lane, lane_files in enumerate(lanes):
            if tool is Tool.RSYNC:
                contents |= setup.lanes.rsync(lane, self._batches(lane_files))
            else:
                contents |= setup.lanes.sftp(lane, await self._parcels(lane_files))
        await setup.write(contents)
        record.since = await self._time_at_destination()
        record.files_before = self._progress.files_done
        record.bytes_before = self._progress.bytes_done
        await self._log.save(record)
        return list(range(len(lanes)))

    async def _time_at_destination(self) -> int:
        destination = self._destination
        folder = paths.parent(self._files[0].target)
        marker = paths.join(folder, temporary_name(self._job.tag))
        await SpaceCheck(destination, self._job.tag).guard(folder, lambda: destination.write_small(marker, b""))
        now = (await destination.stat(marker)).mtime
        await discard(destination, marker)
        return now

    async def _share_out(self, files: list[DirectFile]) -> list[list[DirectFile]]:
        other = self._setup.pair.other
        count = min(MOST_LANES, other.site.max_channels) if other.ssh.is_openssh else 1
        chosen = await in_thread(lambda: share_out([file.entry.size for file in files], count))
        self._log.assign(zip(files, chosen, strict=True))
        lanes: list[list[DirectFile]] = [[] for _ in range(max(chosen, default=0) + 1)]
        for file, lane in zip(files, chosen, strict=True):
            lanes[lane].append(file)
        return lanes

    def _batches(self, files: list[DirectFile]) -> list[Batch]:
        """Groups a lane's files into batches, with one run of rsync for each batch.

        A resumable batch gives its files their final names only when it ends, so it contains just one file.
        """
        names: dict[tuple[bytes, bytes, bool, bytes], list[bytes]] = {}
        for file in files:
            source = top_of(file.source, file.depth)
            target = top_of(file.target, file.depth)
            resumable_source = file.source if is_resumable(file) else b""
            below = names.setdefault((source, target, bool(file.old), resumable_source), [])
            if file.depth:
                below.append(file.source[len(source) :].lstrip(b"/"))
        targets = self._setup.record.targets
        batches = []
        for (source, target, replaces, resumable_source), below in names.items():
            batches.append(Batch(len(targets), source, target, below, replaces, bool(resumable_source)))
            targets.append((paths.join(target, b"") if below else target).decode("latin-1"))
        return batches

    async def _parcels(self, files: list[DirectFile]) -> list[SftpUnit]:
        destination = self._destination
        parcels = []
        names = Leftovers(destination, self._job.tag)
        for file in files:
            draft = names.draft_of(file.target)
            begun = await destination.find(draft) if file.lane is not None else None
            if begun:  # the draft may have the source's read-only mode
                await set_what_is_possible(destination, draft, mode=0o600)
            parcels.append(SftpUnit(file.source, draft, file.target, file.entry.size, begun.size if begun else 0))
        return parcels


def top_of(path: bytes, depth: int) -> bytes:
    """Returns the path without its last `depth` names."""
    return path.rsplit(b"/", depth)[0] or b"/"
