"""One login through `ssh`. The first stream's process is the master of all others, so none outlives this program."""

import asyncio
import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from hpcferry.agent.client import running_agents
from hpcferry.agent.guard import Guard
from hpcferry.agent.listener import listen, serve_no_keys
from hpcferry.model.errors import LinkLost, Refused
from hpcferry.model.text import shown_lines
from hpcferry.ssh import connection
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.connection import Connection, Service
from hpcferry.ssh.openssh import command
from hpcferry.ssh.openssh.askpass import Askpass
from hpcferry.ssh.openssh.diagnosis import diagnose
from hpcferry.ssh.openssh.process import Process
from hpcferry.ssh.prompter import Prompter, password_name
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import first_of, in_thread

_LOGGED_IN = re.compile(r"^Authenticated to ", re.MULTILINE)
_CHATTER = re.compile(
    r"^(Authenticated |Warning: Permanently added|Permission denied, please|OpenSSH_|debug\d: ).*\n", re.M
)
_TICK = 0.02
_SHELL_GREETING_SECONDS = 2
_LONGEST_SOCKET_FOLDER = 50  # a socket's path holds about 100 bytes


def _text(said: bytes) -> str:
    """On Windows, `os.fsdecode` would fail on a banner that is not UTF-8."""
    return said.decode(sys.getfilesystemencoding(), "surrogateescape")


class OpenSshConnection(Connection):
    def __init__(self, host: HostConfig, prompter: Prompter, reason: str | None) -> None:
        super().__init__(host, prompter)
        self.transport = f"OpenSSH, chosen for {reason}" if reason else "OpenSSH"
        short = command.CAN_MULTIPLEX and len(tempfile.gettempdir()) > _LONGEST_SOCKET_FOLDER
        self._folder = Path(tempfile.mkdtemp(prefix="hpcferry-", dir="/tmp" if short else None))
        self._logs: dict[HostConfig, Path] = {}  # of the hops that need a login, in order
        self._shown = {"log": "", "errors": ""}
        self._socket: str | None = None
        self._processes: list[Process] = []
        self._agents: dict[str, Path] = {}  # by option; only in a login that forwards
        self._first_unused = True
        self._watchdog: asyncio.Task[None] | None = None

    async def _log_in(self, first: Service) -> None:
        line = await in_thread(self._plan)
        self._askpass = Askpass(self.prompter, self._version, self._situation)
        async with self._askpass.serving(self.host) as environment:
            await self._spawn(line + command.asking_for(first, self.host.alias), environment)
            try:
                await self._until_logged_in()
            except BaseException:
                self._processes[0].close()  # before its prompt is let go
                raise
        for hop in self._logs:  # a key may have succeeded after a password failed
            if not re.search(r'^Authenticated .*using "(password|keyboard-interactive)', self._log(hop), re.MULTILINE):
                await self.prompter.rejected(password_name(hop))
        if self.host in self._logs and self._version >= command.TELLS_ACCEPTED_KEY:
            self.accepted_keys = set(re.findall(r"Server accepts key: .* (SHA256:\S+)", self._log(self.host)))
        self._watchdog = asyncio.create_task(self._watch())

    def _plan(self) -> list[str]:
        self._ssh, self._version = command.find_ssh(self.host)
        hops = self.host.hops
        shareable = hops[:-1] if self._agents else hops
        start = max((place + 1 for place, hop in enumerate(shareable) if command.has_master(hop)), default=0)
        self._logs = {hop: self._folder / f"log{place}" for place, hop in enumerate(hops[start:])}
        if command.CAN_MULTIPLEX:
            self._socket = str(self._folder / "s") if self._logs else self.host.control_path
        return command.login_command(self.host, self._logs, self._socket, self._agents)

    def _log(self, hop: HostConfig) -> str:
        with contextlib.suppress(OSError, KeyError), self._logs[hop].open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 100_000))
            return _text(file.read()).replace("\r", "")
        return ""

    def _advance(self) -> bool:
        """Moves on to the hop that is being logged in to. False if none is left."""
        hop = next((hop for hop in self._logs if not _LOGGED_IN.search(self._log(hop))), None)
        self._hop = hop or self.host
        return hop is not None

    def _situation(self) -> tuple[HostConfig, str]:
        self._advance()
        now = {"errors": _text(self._processes[0].errors), "log": _CHATTER.sub("", self._log(self._hop))}
        words = "\n".join(now[source].removeprefix(self._shown[source]).strip() for source in now)
        self._shown = now
        return self._hop, shown_lines(words)

    async def _until_logged_in(self) -> None:
        master = self._processes[0]
        silence = 0.0
        while True:
            ended = master.ended.is_set()
            if not await in_thread(self._advance):
                return
            if self._askpass.failure:
                raise self._askpass.failure
            if ended:
                errors = _text(master.errors)
                sent = self._askpass.sent_secret
                raise await in_thread(lambda: diagnose(self._hop, self._log(self._hop), errors, sent_secret=sent))  # noqa: B023
            silence = 0 if self.prompter.waiting else silence + _TICK
            if silence > connection.DEAD_IN_LOGIN_SECONDS:
                raise LinkLost(self.host.site)
            await asyncio.sleep(_TICK)

    async def _spawn(self, line: list[str], environment: dict[str, str] | None = None) -> Process:
        process = await Process.spawn(line, environment)
        self._processes.append(process)
        if self.closed:
            process.close()
            raise LinkLost(self.host.site)
        return process

    @property
    def alive(self) -> bool:
        master = self._processes[0]
        # 255 is ssh's own failure; any other status is that of what the server ran.
        lost = master.status is not None and not 0 <= master.status < 255
        refused = "request failed" in self._log(self.host) + _text(master.errors)
        return not self.closed and (not lost or refused)

    async def open(self, service: Service) -> ByteStream | None:
        if self._first_unused:
            self._first_unused = False
            process = self._processes[0]
        elif self._socket:
            line = command.through_master(self._ssh, self._socket) + command.asking_for(service, "master")
            process = await self._spawn(line)
        else:
            return None
        if service is Service.SHELL:  # ProFTPD hangs up on input for a command that it has refused
            await first_of([process.spoke.wait(), process.ended.wait(), asyncio.sleep(_SHELL_GREETING_SECONDS)])
        return process

    @contextlib.asynccontextmanager
    async def forwarding(self, guard: Guard) -> AsyncIterator[ByteStream | None]:
        """It takes a login of its own: a master forwards for all its sessions or for none, and to its own agent."""
        if self._version < command.FORWARDS_TO_A_PATH:
            raise Refused("This computer's ssh is too old to forward to the agent guard.", "Use the builtin transport.")
        with contextlib.ExitStack() as opened:
            own = opened.enter_context(contextlib.closing(OpenSshConnection(self.host, self.prompter.anew(), None)))
            own._agents = {"ForwardAgent": own._folder / "guard"}
            guard_server = await listen(own._agents["ForwardAgent"], guard.serve)
            opened.callback(guard_server.close)
            if not await in_thread(self._has_agent):  # ssh then forwards nothing, whatever it is told to forward
                own._agents["IdentityAgent"] = own._folder / "none"
                empty_agent = await listen(own._agents["IdentityAgent"], serve_no_keys)
                opened.callback(empty_agent.close)
            await own.log_in(Service.SHELL)
            yield await own.open(Service.SHELL)

    def _has_agent(self) -> bool:
        with running_agents(self.host.agent_socket) as agents:
            return bool(agents)

    async def _watch(self) -> None:
        """If requests go unanswered, ask sshd itself for a subsystem that does not exist: its refusal shows life.

        An idle link is left to ssh's own keepalives, so that the center's log does not fill with such requests.
        """
        seen = (0, 0)
        probed = 0
        silence = 0
        probe: Process | None = None
        while self._socket and silence < connection.DEAD_AFTER_SECONDS:
            await asyncio.sleep(1)
            streams = self._processes
            # Only bulk counts as taken: a pipe takes small requests even when the link is dead.
            moved = sum(one.received for one in streams), sum(one.taken >> 16 for one in streams)
            written = sum(one.written for one in streams)
            if probe and probe.ended.is_set():
                streams.remove(probe)
                probe = None
                silence = 0
            silence = 0 if moved != seen or (written == probed and not probe) else silence + 1
            seen = moved
            if silence >= connection.PROBE_AFTER_SECONDS and not probe:
                probed = written
                with contextlib.suppress(LinkLost):
                    line = [
                        *command.through_master(self._ssh, self._socket),
                        "-s",
                        "--",
                        "master",
                        "hpcferry-keepalive",
                    ]
                    probe = await self._spawn(line)
        if self._socket:
            self.close()

    def _hang_up(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        for process in self._processes:
            process.close()
        shutil.rmtree(self._folder, ignore_errors=True)
