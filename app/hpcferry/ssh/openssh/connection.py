"""One login through `ssh`.

The process of the first stream is the master of all other processes, so no process outlives this program.
"""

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
from hpcferry.agent.listener import listen, serve_no_keys
from hpcferry.model.errors import ConnectError, LinkLost, Refused
from hpcferry.model.text import shown_lines
from hpcferry.ssh import connection
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.connection import AgentServer, Connection, Service
from hpcferry.ssh.openssh import command
from hpcferry.ssh.openssh.askpass import Askpass
from hpcferry.ssh.openssh.diagnosis import Traces, diagnose, logs_of_hops, without_own_lines
from hpcferry.ssh.openssh.masters import has_master
from hpcferry.ssh.openssh.process import MOST_LOG_BYTES, Process
from hpcferry.ssh.prompter import Prompter, password_name
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import first_of, in_thread

_LOGGED_IN = re.compile(r"^Authenticated to ", re.MULTILINE)
_POLL_SECONDS = 0.02
_SHELL_GREETING_SECONDS = 2
_LONGEST_SOCKET_FOLDER = 50  # a socket's path holds about 100 bytes


def _text(output: bytes) -> str:
    """Decodes the output of ssh.

    `os.fsdecode` is not used, because on Windows it fails on a banner that is not UTF-8.
    """
    return output.decode(sys.getfilesystemencoding(), "surrogateescape")


class OpenSshConnection(Connection):
    def __init__(self, host: HostConfig, prompter: Prompter, reason: str | None) -> None:
        super().__init__(host, prompter)
        self.transport = f"OpenSSH, chosen for {reason}" if reason else "OpenSSH"
        use_short_path = command.CAN_MULTIPLEX and len(tempfile.gettempdir()) > _LONGEST_SOCKET_FOLDER
        self._folder = Path(tempfile.mkdtemp(prefix="hpcferry-", dir="/tmp" if use_short_path else None))
        self._logs: dict[HostConfig, Path] = {}  # log files of the hops that need a login, in order
        self._shared_log = ""  # of a finished login whose logs went to the error output
        self._shown = {"log": "", "errors": ""}
        self._socket: str | None = None
        self._processes: list[Process] = []
        self._agents: dict[str, Path] = {}  # agent sockets by ssh option; set only for a login that forwards the agent
        self._first_unused = True
        self._watchdog: asyncio.Task[None] | None = None
        self._holder: asyncio.Task[None] | None = None
        self._holds_master = False

    async def _log_in(self, first: Service) -> None:
        arguments = await in_thread(lambda: self._prepare_command(first))
        self._askpass = Askpass(self.prompter, self._version, self._login_state)
        async with self._askpass.serving(self.host) as environment:
            await self._spawn(arguments + command.service_arguments(first, self.host.alias), environment)
            try:
                await self._until_logged_in()
            except BaseException:
                self._processes[0].close()  # end ssh before its open prompt is cancelled
                raise
        if not command.CAN_READ_LOG_FILES:  # from now on, the error output holds only the server's complaints
            self._shared_log = "".join(map(self._log, self._logs))
            self._processes[0].errors = b""
        for hop in self._logs:  # a key may have succeeded after a password failed
            if not re.search(r'^Authenticated .*using "(password|keyboard-interactive)', self._log(hop), re.MULTILINE):
                await self.prompter.rejected(password_name(hop))
        if self.host in self._logs and self._version >= command.TELLS_ACCEPTED_KEY:
            self.accepted_keys = set(re.findall(r"Server accepts key: .* (SHA256:\S+)", self._log(self.host)))
        self._watchdog = asyncio.create_task(self._watch())
        self._holder = asyncio.create_task(self._hold_master())

    async def _hold_master(self) -> None:
        """Stays connected to the master's socket, and closes this connection when the master ends.

        Without a client, the master would end the login as soon as the server has closed the last idle channel.
        """
        if sys.platform == "win32" or not self._socket:
            return
        first = self._processes[0]
        while first.status is None:
            try:
                reader, writer = await asyncio.open_unix_connection(self._socket)
            except OSError:
                await asyncio.sleep(_POLL_SECONDS)  # ssh makes the socket shortly after the login
                continue
            with contextlib.closing(writer), contextlib.suppress(OSError):
                self._holds_master = True
                first.is_master = bool(self._logs)
                await reader.read()
            self._holds_master = False
            await first.ended.wait()
            await asyncio.sleep(1)  # a stream that is still in use reports a better reason first
            self.close()
            return

    def _prepare_command(self, first: Service) -> list[str]:
        self._ssh, self._version = command.find_ssh(self.host)
        hops = self.host.hops
        shareable = hops[:-1] if self._agents else hops
        start = max((place + 1 for place, hop in enumerate(shareable) if has_master(hop)), default=0)
        self._logs = {hop: self._folder / f"log{place}" for place, hop in enumerate(hops[start:])}
        if command.CAN_MULTIPLEX:
            self._socket = str(self._folder / "s") if self._logs else self.host.control_path
        return command.login_command(self.host, self._logs, self._socket, self._agents, first)

    def _log(self, hop: HostConfig) -> str:
        if not command.CAN_READ_LOG_FILES:
            shared = self._shared_log or _text(self._processes[0].errors).replace("\r", "")
            return dict(zip(self._logs, logs_of_hops(shared, len(self._logs)), strict=True))[hop]
        with contextlib.suppress(OSError, KeyError), self._logs[hop].open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - MOST_LOG_BYTES))
            return _text(file.read()).replace("\r", "")
        return ""

    def _errors(self) -> str:
        """Returns what ssh has printed apart from its log."""
        return _text(self._processes[0].errors) if command.CAN_READ_LOG_FILES else ""

    def _advance(self) -> bool:
        """Sets `_hop` to the hop whose login is in progress. Returns False if all hops are logged in."""
        hop = next((hop for hop in self._logs if not _LOGGED_IN.search(self._log(hop))), None)
        self._hop = hop or self.host
        return hop is not None

    def _login_state(self) -> tuple[HostConfig, str, str]:
        self._advance()
        log = self._log(self._hop)
        now = {"errors": self._errors(), "log": without_own_lines(log)}
        words = "\n".join(now[source].removeprefix(self._shown[source]).strip() for source in now)
        self._shown = now
        return self._hop, shown_lines(words), log

    def _diagnose(self) -> ConnectError:
        hop, words, log = self._login_state()
        jump_log = self._log(hop.jump) if hop.jump else ""
        if not command.CAN_READ_LOG_FILES:
            jump_log += log  # a jump host reports after its own login that it cannot reach the next host
        return diagnose(hop, Traces(log, jump_log, self._errors(), words, self._askpass.sent_secret))

    async def _until_logged_in(self) -> None:
        master = self._processes[0]
        silent_seconds = 0.0
        while True:
            ended = master.ended.is_set()
            if not await in_thread(self._advance):
                return
            if self._askpass.failure:
                raise self._askpass.failure
            if ended:
                raise await in_thread(self._diagnose)
            silent_seconds = 0 if self.prompter.waiting else silent_seconds + _POLL_SECONDS
            if silent_seconds > connection.DEAD_IN_LOGIN_SECONDS:
                raise LinkLost(self.host.site)
            await asyncio.sleep(_POLL_SECONDS)

    async def _spawn(self, arguments: list[str], environment: dict[str, str] | None = None) -> Process:
        process = await Process.spawn(arguments, environment)
        self._processes.append(process)
        if self.closed:
            process.close()
            raise LinkLost(self.host.site)
        return process

    @property
    def alive(self) -> bool:
        master = self._processes[0]
        if self._holds_master and not self._logs:  # the first process is only a client of the user's own master
            return not self.closed
        # Status 255 means that ssh itself failed. Any other status comes from the command that the server ran.
        lost = master.status is not None and not 0 <= master.status < 255
        refused = "request failed" in self._log(self.host) + _text(master.errors)
        return not self.closed and (not lost or refused)

    async def open(self, service: Service) -> ByteStream | None:
        if self._first_unused:
            self._first_unused = False
            process = self._processes[0]
        elif self._socket:
            arguments = command.session_command(self._ssh, self._socket, self.host)
            process = await self._spawn(arguments + command.service_arguments(service, "master"))
        else:
            return None
        if service is Service.SHELL:
            # ProFTPD disconnects if it gets input for a command that it has refused.
            await first_of([process.has_output.wait(), process.ended.wait(), asyncio.sleep(_SHELL_GREETING_SECONDS)])
            process.ends_with_errors = True  # they say why the server has ended the shell
        return process

    @property
    def forwards_over_a_new_login(self) -> bool:
        return True

    @contextlib.asynccontextmanager
    async def forwarding(self, guard: AgentServer) -> AsyncIterator[ByteStream | None]:
        """Opens a shell that has `guard` as its agent, using a separate login.

        A separate login is needed because a master forwards either for all its sessions or for none, and only to its
        own agent.
        """
        if self._version < command.FORWARDS_TO_A_PATH:
            raise Refused("This computer's ssh is too old to forward to the agent guard.", "Use the builtin transport.")
        with contextlib.ExitStack() as opened:
            forwarder = opened.enter_context(
                contextlib.closing(OpenSshConnection(self.host, self.prompter.for_new_login(), None))
            )
            forwarder._agents = {"ForwardAgent": forwarder._folder / "guard"}
            guard_server = await listen(forwarder._agents["ForwardAgent"], guard.serve)
            opened.callback(guard_server.close)
            # Without an agent of its own, ssh forwards nothing, whatever ForwardAgent says.
            if not await in_thread(self._has_agent):
                forwarder._agents["IdentityAgent"] = forwarder._folder / "none"
                empty_agent = await listen(forwarder._agents["IdentityAgent"], serve_no_keys)
                opened.callback(empty_agent.close)
            await forwarder.log_in(Service.SHELL)
            yield await forwarder.open(Service.SHELL)

    def _has_agent(self) -> bool:
        with running_agents(self.host.agent_socket) as agents:
            return bool(agents)

    async def _watch(self) -> None:
        """Closes the connection when the server has stopped responding.

        If requests get no answer, this asks sshd for a subsystem that does not exist. A refusal shows that sshd is
        alive. An idle connection relies on ssh's own keepalives, so that the center's log does not fill with such
        requests.
        """
        seen = (0, 0)
        written_at_probe = 0
        silent_seconds = 0
        probe: Process | None = None
        while self._socket and silent_seconds < connection.DEAD_AFTER_SECONDS:
            await asyncio.sleep(1)
            streams = self._processes
            # Count sent data in units of 64 KiB, because a pipe accepts small requests even if the link is dead.
            moved = sum(process.received for process in streams), sum(process.taken >> 16 for process in streams)
            written = sum(process.written for process in streams)
            if probe and probe.ended.is_set():
                streams.remove(probe)
                probe = None
                silent_seconds = 0
            is_idle = written == written_at_probe and not probe
            silent_seconds = 0 if moved != seen or is_idle else silent_seconds + 1
            seen = moved
            if silent_seconds >= connection.PROBE_AFTER_SECONDS and not probe:
                written_at_probe = written
                with contextlib.suppress(LinkLost):
                    probe = await self._spawn(command.sign_of_life_command(self._ssh, self._socket))
        if self._socket:
            self.close()

    def _hang_up(self) -> None:
        for task in filter(None, (self._watchdog, self._holder)):
            task.cancel()
        for process in self._processes:
            process.close()
        shutil.rmtree(self._folder, ignore_errors=True)
