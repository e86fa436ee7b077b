"""One login to one site: opens channels on it, and notices when the link goes silent."""

import asyncio
import concurrent.futures
import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Any

import paramiko

from hpcferry.core.errors import LinkLost, Unreachable
from hpcferry.core.questions import Answer, Asker, Question
from hpcferry.core.streams import ByteStream
from hpcferry.core.tasks import in_thread
from hpcferry.ssh.channel import Channels, ChannelStream
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.handshake import new_transport, shake_hands
from hpcferry.ssh.login import Login, Remembered
from hpcferry.ssh.wire import BROKEN, Wire, open_wire

PROBE_AFTER_SECONDS = 5
DEAD_AFTER_SECONDS = 15
# A server may take long over a login: it can be waiting for a tap on the user's phone.
_DEAD_IN_LOGIN_SECONDS = 120

# paramiko logs every failure with a traceback; they reach the user as our own errors.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class Connection:
    """Made and used on the engine's loop."""

    def __init__(self, host: HostConfig, asker: Asker) -> None:
        self.host = host
        self.on_close: Callable[[], None] = lambda: None
        self.closed = False
        self._asker = asker
        self._loop = asyncio.get_running_loop()
        self._hops: list[tuple[paramiko.Transport, Wire]] = []  # jump hosts first
        self._question: concurrent.futures.Future[Any] | None = None
        self._logged_in = self._went_silent = False
        self._watchdog = asyncio.create_task(self._watch())

    async def log_in(self, remembered: Remembered) -> None:
        try:
            await in_thread(lambda: self._reach(self.host, remembered))
        except BaseException as error:
            self.close()
            if self._went_silent:
                raise LinkLost(self.host.site) from error
            if isinstance(error, Unreachable):
                error.site = self.host.site  # also when it was a jump host that failed
            raise
        self._channels = Channels(self._loop, self._hops[-1][1])
        self._logged_in = True

    def _reach(self, host: HostConfig, remembered: Remembered) -> paramiko.Transport:
        wire = open_wire(host, self._reach(host.jump, remembered) if host.jump else None)
        transport = new_transport(wire)
        self._hops.append((transport, wire))
        if self.closed:
            self._hang_up()
            raise LinkLost(host.site)
        shake_hands(transport, wire, host, self._ask)
        Login(transport, host, remembered, self._ask).run()
        return transport

    def _ask(self, question: Question[Answer]) -> Answer | None:
        if self.closed:
            return None
        self._question = asked = asyncio.run_coroutine_threadsafe(self._asker.ask(question), self._loop)
        try:
            return asked.result()
        except concurrent.futures.CancelledError:
            return None
        finally:
            self._question = None

    @property
    def alive(self) -> bool:
        # paramiko ends its channels a moment before it calls the transport inactive.
        return not self.closed and all(transport.is_active() and not wire.ended for transport, wire in self._hops)

    async def open_sftp(self) -> ByteStream | None:
        """None if the server grants no further channel, or has no SFTP."""
        return await self._open(lambda channel: channel.invoke_subsystem("sftp"))

    async def open_command(self, command: str) -> ByteStream | None:
        def start(channel: paramiko.Channel) -> None:
            channel.set_combine_stderr(True)
            channel.exec_command(command)

        return await self._open(start)

    async def _open(self, start: Callable[[paramiko.Channel], None]) -> ByteStream | None:
        transport = self._hops[-1][0]

        def open_channel() -> ByteStream | None:
            try:
                channel = transport.open_session()
                stream = ChannelStream(channel, self._channels)
                start(channel)
            except BROKEN as error:
                if not self.alive:
                    raise LinkLost(self.host.site) from error
                return None
            return stream

        return await in_thread(open_channel)

    async def _watch(self) -> None:
        """Counts ticks, not clock time, so that waking from sleep gives the link a chance to answer.

        sshd answers the probe itself, so an SFTP server that waits for a tape is not taken for dead.
        """
        seen, silence = 0, 0
        while silence < (DEAD_AFTER_SECONDS if self._logged_in else _DEAD_IN_LOGIN_SECONDS):
            await asyncio.sleep(1)
            arrivals = self._hops[-1][1].arrivals if self._hops else 0
            silence = 0 if arrivals != seen or self._question else silence + 1
            seen = arrivals
            if self._logged_in and silence == PROBE_AFTER_SECONDS:
                threading.Thread(target=self._probe, daemon=True).start()
        self._went_silent = True
        self.close()

    def _probe(self) -> None:
        with contextlib.suppress(*BROKEN):
            self._hops[-1][0].global_request("keepalive@openssh.com")

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        self._watchdog.cancel()
        if question := self._question:
            question.cancel()
        self._hang_up()
        self.on_close()

    def _hang_up(self) -> None:
        # Outermost first: once the socket is gone, closing what runs inside it cannot block.
        for transport, wire in self._hops:
            wire.close()
            transport.close()
