"""Starting one round: the one login, the lists, and letting go."""

import asyncio
import contextlib
import dataclasses
import posixpath
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from hpcferry.agent.guard import GuardedKey, GuardServices
from hpcferry.agent.job_guard import Announcement, JobGuard
from hpcferry.copy.items import Run
from hpcferry.endpoints.temporary import discard, temporary_name, write_small
from hpcferry.model.agent import Ruling
from hpcferry.model.errors import FileError, Refused
from hpcferry.model.files import paths
from hpcferry.model.jobs.direct import MOST_LANES, DirectChoice, Tool, Way, share_out
from hpcferry.routes.direct.delivery import top_of
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog
from hpcferry.routes.direct.feasibility import StarterSetup
from hpcferry.routes.direct.issued_keys import IssuedKeys
from hpcferry.routes.direct.leftovers import Leftovers, is_resumable
from hpcferry.routes.direct.pair import Unsuitable
from hpcferry.ssh.direct import logs, scripts
from hpcferry.ssh.direct.scripts import Batch, Parcel
from hpcferry.ssh.direct.starter import Attempt, WorkFolder
from hpcferry.ssh.job_keys import held_here, keys_for
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import in_thread


@dataclasses.dataclass(frozen=True)
class Credentials:
    """Shared by all jobs."""

    guard: GuardServices
    issued: IssuedKeys


class Launch:
    def __init__(
        self, run: Run, log: DirectLog, found: StarterSetup, cargo: list[DirectFile], credentials: Credentials
    ) -> None:
        self._run, self._log, self._found, self._cargo, self._credentials = run, log, found, cargo, credentials
        self.signed = False
        self._starter, self._other = found.site.name, found.pair.other.label

    async def start(self, choice: DirectChoice) -> None:
        """Raises `Unsuitable`, or `Refused` if the login is not allowed."""
        found, way = self._found, choice.way
        assert way
        await found.configure(way)
        if way is Way.SLURM:
            found.lanes = dataclasses.replace(found.lanes, socket=b"")
            options = [f"--partition={found.site.slurm_partition}", *found.site.slurm_options.split()]
            lanes = await self._write_lists(Tool.RSYNC, {b"task": scripts.SLURM_TASK})
            if not (attempt := await found.folder.submit(lanes, options)).worked:
                raise Unsuitable(f"Slurm at {self._starter} did not take the job. {logs.last_words(attempt.words)}")
            return
        async with self._logged_in(way, choice.approved_ahead) as folder:
            tool = Tool.RSYNC if way is Way.SINGLE_PURPOSE_KEY else await self._find_tool(folder)
            lanes = await self._write_lists(tool, {b"runner": scripts.RUNNER})
            if not (attempt := await folder.start(lanes)).worked:
                raise Unsuitable(f"{self._starter} did not start it. {logs.last_words(attempt.words)}", final=True)

    @contextlib.asynccontextmanager
    async def _keys(self, way: Way) -> AsyncIterator[Sequence[GuardedKey]]:
        found, run = self._found, self._run
        if way is Way.SINGLE_PURPOSE_KEY:
            ends = ((one.target if found.pair.pushes else one.source, one.depth) for one in self._cargo)
            top = posixpath.commonpath({top_of(path, max(1, depth)) for path, depth in ends})
            found.lanes = dataclasses.replace(found.lanes, confined_to=top)
            async with self._credentials.issued.issued(found.pair, run.record, top) as key:
                yield [held_here(key, "made for this transfer")]
            return
        connection, loop, notes = found.pair.other.session.connection, asyncio.get_running_loop(), list[str]()
        prompter = connection.prompter.anew()

        def passphrase(file: Path) -> str | None:
            return asyncio.run_coroutine_threadsafe(prompter.passphrase(connection.host, file), loop).result()

        if not (keys := await in_thread(lambda: keys_for(connection, passphrase, notes))):
            raise Unsuitable(" ".join([f"No key for {self._other} is at hand.", *notes]))
        yield keys

    @contextlib.asynccontextmanager
    async def _logged_in(self, way: Way, approved_ahead: bool) -> AsyncIterator[WorkFolder]:
        """Gives a shell on the very login node that holds the login. By then it finds no key."""
        found, peer = self._found, self._found.lanes.peer
        expected = Announcement(
            self._starter, self._other, peer.user, found.trust.accepts, self._run.request.title, approved_ahead
        )
        async with contextlib.AsyncExitStack() as opened:
            async with self._keys(way) as keys:
                guard = JobGuard(self._credentials.guard, expected, keys)
                try:
                    connection = found.pair.starter.session.shell_connection
                    shell = await Shell.over(await opened.enter_async_context(connection.forwarding(guard)))
                    folder = shell and WorkFolder(shell, found.folder.path, found.lanes.socket)
                    if not (folder and await folder.has_agent()):
                        raise Unsuitable(f"{self._starter} does not allow agent forwarding.")
                    attempt = await folder.log_in(peer)
                finally:
                    guard.end()
                    self.signed = bool(guard.ruling and guard.ruling.signs)
            if not attempt.worked:
                raise self._no_login(guard, attempt, way)
            yield folder

    def _no_login(self, guard: JobGuard, attempt: Attempt, way: Way) -> Exception:
        starter, other = self._starter, self._other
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
        if b"partial success" in attempt.words:
            reason = f"{other} wants a password or code besides the key, and those never go to another center."
        elif logs.methods_wanted(attempt.words) is None:
            reason = f"{starter} could not log in at {other}. {logs.last_words(attempt.words, 1)}"
        elif way is Way.SINGLE_PURPOSE_KEY:
            reason = f"{other} did not take the single-purpose key. It may not read ~/.ssh/authorized_keys."
        else:
            reason = f"{other} did not take your key from {starter}. It may be tied to an address, with from=."
        return Unsuitable(reason, final=guard.ruling is not None)

    async def _find_tool(self, folder: WorkFolder) -> Tool:
        found, session = self._found, self._found.pair.other.session
        # Some SFTP servers hang up when they are asked for a command.
        may_try = "rsync" in found.has.programs and (session.browsing.is_openssh or await session.shell())
        if may_try and (await folder.try_rsync(found.lanes, await found.pair.other.resolve(b"~"))).worked:
            return Tool.RSYNC
        if "sftp" not in found.has.programs:
            raise Unsuitable(f"{self._other} runs no rsync, and {self._starter} has no sftp.", final=True)
        return Tool.SFTP

    async def _write_lists(self, tool: Tool, files: dict[bytes, bytes]) -> list[int]:
        """Returns the lanes."""
        found, record, run = self._found, self._found.record, self._run
        cargo = [one for one in self._cargo if tool is Tool.RSYNC or scripts.sftp_can_name(one.source, one.target)]
        lanes = await self._share_out(cargo)
        record.tool, record.read, record.targets = tool, [0] * len(lanes), [] if tool is Tool.RSYNC else ["/"]
        for lane, load in enumerate(lanes):
            if tool is Tool.RSYNC:
                files |= found.lanes.rsync(lane, self._batches(load))
            else:
                files |= found.lanes.sftp(lane, await self._parcels(load))
        await found.write(files)
        marker = paths.join(top_of(self._cargo[0].target, 1), temporary_name(run.tag))
        await run.space.guard(paths.parent(marker), lambda: write_small(run.destination, marker, b""))
        record.since = (await run.destination.stat(marker)).mtime
        await discard(run.destination, marker)
        record.files_before, record.bytes_before = run.tally.counts.files_done, run.tally.counts.bytes_done
        await self._log.save(record)
        return list(range(len(lanes)))

    async def _share_out(self, cargo: list[DirectFile]) -> list[list[DirectFile]]:
        count = min(MOST_LANES, self._found.most_lanes)
        chosen = await in_thread(lambda: share_out([one.entry.size for one in cargo], count))
        self._log.assign(zip(cargo, chosen, strict=True))
        lanes: list[list[DirectFile]] = [[] for _ in range(max(chosen, default=0) + 1)]
        for one, lane in zip(cargo, chosen, strict=True):
            lanes[lane].append(one)
        return lanes

    def _batches(self, load: list[DirectFile]) -> list[Batch]:
        """A resumable batch gives its files their names only at its end, so it holds just one."""
        names: dict[tuple[bytes, bytes, bool, bytes], list[bytes]] = {}
        for one in load:
            source, target = top_of(one.source, one.depth), top_of(one.target, one.depth)
            below = names.setdefault((source, target, bool(one.old), one.source if is_resumable(one) else b""), [])
            if one.depth:
                below.append(one.source[len(source) :].lstrip(b"/"))
        targets, batches = self._found.record.targets, []
        for (source, target, replaces, alone), below in names.items():
            batches.append(Batch(len(targets), source, target, below, replaces, bool(alone)))
            targets.append((paths.join(target, b"") if below else target).decode("latin-1"))
        return batches

    async def _parcels(self, load: list[DirectFile]) -> list[Parcel]:
        destination, parcels = self._run.destination, []
        names = Leftovers(destination, self._run.tag)
        for one in load:
            draft = names.draft_of(one.target)
            begun = await destination.find(draft) if one.lane is not None else None
            if begun:  # it may have the source's read-only mode
                with contextlib.suppress(FileError):
                    await destination.set_attributes(draft, mode=0o600)
            parcels.append(Parcel(one.source, draft, one.target, one.entry.size, begun.size if begun else 0))
        return parcels
