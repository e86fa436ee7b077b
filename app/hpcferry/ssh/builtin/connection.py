"""One login through paramiko: opens channels on it, and notices when the link goes silent."""

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

import paramiko

from hpcferry.model.errors import LinkLost, Unreachable
from hpcferry.ssh import connection
from hpcferry.ssh.builtin.channel import Channels, ChannelStream
from hpcferry.ssh.builtin.handshake import new_transport, shake_hands
from hpcferry.ssh.builtin.login import Authenticator
from hpcferry.ssh.builtin.paramiko_private import ClientTransport
from hpcferry.ssh.builtin.wire import BROKEN, Wire, open_wire
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.connection import AgentServer, Connection, Service
from hpcferry.ssh.prompter import Prompter
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import in_thread

T = TypeVar("T")

# paramiko logs every failure with a traceback. Hide that log, because we report failures with our own errors.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class BuiltinConnection(Connection):
    transport = "the builtin SSH client"

    def __init__(self, host: HostConfig, prompter: Prompter) -> None:
        super().__init__(host, prompter)
        self._loop = asyncio.get_running_loop()
        self._hops: list[tuple[ClientTransport, Wire]] = []  # jump hosts first
        self._question: concurrent.futures.Future[Any] | None = None
        self._logged_in = False
        self._went_silent = False
        self._forwarding_lock = asyncio.Lock()
        self._watchdog = asyncio.create_task(self._watch())

    async def _log_in(self, first: Service) -> None:
        try:
            await in_thread(self._connect_hops)
        except Exception as error:
            if self._went_silent and not self.prompter.has_asked:
                raise LinkLost(self.host.site) from error
            raise
        self._channels = Channels(self._loop, self._hops[-1][1])
        self._logged_in = True

    def _connect_hops(self) -> None:
        for hop in self.host.hops:
            self._hop = hop
            wire = self._open_wire(hop)
            transport = new_transport(wire)
            self._hops.append((transport, wire))
            if self.closed:
                self._close_hops()
                raise LinkLost(self.host.site)
            shake_hands(transport, wire, self._hop, lambda question: self._wait(self.prompter.ask(question)))
            login = Authenticator(transport, self._hop, self.prompter, self._wait)
            login.run()
            self.accepted_keys = login.accepted_keys

    def _open_wire(self, hop: HostConfig) -> Wire:
        jump = self._hops[-1][0] if self._hops else None
        for _ in range(0 if jump else hop.connection_attempts - 1):
            with contextlib.suppress(Unreachable):
                return open_wire(hop, None)
            if self.closed:
                break
            time.sleep(1)  # as ssh does
        return open_wire(hop, jump)

    def _wait(self, asking: Coroutine[Any, Any, T]) -> T | None:
        if self.closed:
            asking.close()
            return None
        self._question = asked = asyncio.run_coroutine_threadsafe(asking, self._loop)
        try:
            return asked.result()
        except concurrent.futures.CancelledError:
            return None
        finally:
            self._question = None

    @property
    def alive(self) -> bool:
        # paramiko ends its channels shortly before it marks the transport as inactive, so check the wire too.
        return not self.closed and all(transport.is_active() and not wire.ended for transport, wire in self._hops)

    @contextlib.asynccontextmanager
    async def forwarding(self, guard: AgentServer) -> AsyncIterator[ByteStream | None]:
        """Opens a shell that has `guard` as its agent.

        sshd forwards the agent for a whole connection, not for one session. So only one job can forward at a time, and
        the last guard stays in place afterwards.
        """
        async with self._forwarding_lock:
            stream = await self.open(Service.SHELL, guard)
            try:
                yield stream
            finally:
                if stream:
                    stream.close()

    async def open(self, service: Service, guard: AgentServer | None = None) -> ByteStream | None:
        transport = self._hops[-1][0]

        def on_agent_request(channel: paramiko.Channel) -> None:
            """Connects a new agent channel to the guard. This runs on paramiko's reader thread."""
            assert guard
            stream = ChannelStream(channel, self._channels)
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(guard.serve, stream, transport.bind(forwarding=True))

        def open_channel() -> ByteStream | None:
            try:
                channel = transport.open_session()
                stream = ChannelStream(channel, self._channels)
                for name, value in self.host.environment().items():
                    channel.set_environment_variable(os.fsencode(name), os.fsencode(value))
                if guard:
                    channel.request_forward_agent(on_agent_request)
                if service is Service.SFTP:
                    channel.invoke_subsystem(service.value)
                else:
                    channel.set_combine_stderr(True)
                    channel.exec_command(service.value)
            except BROKEN as error:
                if not self.alive:
                    raise LinkLost(self.host.site) from error
                return None
            return stream

        return await in_thread(open_channel)

    async def _watch(self) -> None:
        """Closes the connection when the server has been silent for too long.

        This counts loop ticks and not clock time, so that the server has a chance to answer after the computer wakes
        from sleep. sshd answers the probe itself, so an SFTP server that waits for a tape is not considered dead.
        """
        last_arrivals = 0
        silent_seconds = seconds_logged_in = 0
        while silent_seconds < (connection.DEAD_AFTER_SECONDS if self._logged_in else connection.DEAD_IN_LOGIN_SECONDS):
            await asyncio.sleep(1)
            arrivals = self._hops[-1][1].arrivals if self._hops else 0
            silent_seconds = 0 if arrivals != last_arrivals or self._question else silent_seconds + 1
            last_arrivals = arrivals
            if self._logged_in and not self.alive:
                break
            if self._logged_in:
                seconds_logged_in += 1
                self._renew_keys_if_due(seconds_logged_in)
            if self._logged_in and silent_seconds == connection.PROBE_AFTER_SECONDS:
                threading.Thread(target=self._probe, daemon=True).start()
        self._went_silent = True
        self.close()

    def _renew_keys_if_due(self, seconds_logged_in: int) -> None:
        for hop, (transport, _) in zip(self.host.hops, self._hops, strict=True):
            if hop.rekey_seconds and seconds_logged_in % hop.rekey_seconds == 0:
                transport.start_key_exchange()

    def _probe(self) -> None:
        with contextlib.suppress(*BROKEN):
            self._hops[-1][0].global_request("keepalive@openssh.com")

    def _hang_up(self) -> None:
        self._watchdog.cancel()
        if question := self._question:
            question.cancel()
        self._close_hops()

    def _close_hops(self) -> None:
        # Close the outermost hop first. Once its socket is closed, closing the hops inside it cannot block.
        for transport, wire in self._hops:
            wire.close()
            transport.close()
