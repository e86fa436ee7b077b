"""Keeps a login usable on a server that closes idle channels, as sshd does with `ChannelTimeout`."""

import asyncio
import contextlib
from collections.abc import Callable

from hpcferry.model.errors import LinkLost
from hpcferry.ssh.connection import Connection, Service
from hpcferry.system.streams import ByteStream

KEEP_ALIVE_SECONDS = 2.0
_SHORTEST_TIMEOUT_SECONDS = 0.5  # a channel that ends sooner after its last answer has ended for another reason


class ReopeningStream:
    """A stream whose channel is opened again by the next write, after the server has closed it for being idle.

    The user of the stream sets two functions. `keep_alive` is called when nothing has been sent for a while, and sends
    something harmless if the channel is still needed. `start_over` is called when the server has closed the channel. It
    returns False if the user cannot continue on a new channel, and the stream then ends.
    """

    def __init__(self, connection: Connection, service: Service, first: ByteStream) -> None:
        self.keep_alive: Callable[[], None] = lambda: None
        self.start_over: Callable[[], bool] = lambda: False
        self._connection = connection
        self._service = service
        self._channel: ByteStream | None = first
        self._loop = asyncio.get_running_loop()
        self._last_answer: float | None = None
        self._has_written = False
        self._unsent: list[bytes] = []
        self._opening: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    def start(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        assert self._channel
        self._on_data = on_data
        self._on_end = on_end
        self._use(self._channel)

    def _use(self, channel: ByteStream) -> None:
        self._channel = channel
        self._last_answer = None
        self._timer = self._loop.call_later(KEEP_ALIVE_SECONDS / 2, self._check_for_silence)
        channel.start(self._received, self._channel_ended)

    def _check_for_silence(self) -> None:
        if self._connection.closed:
            return
        self._timer = self._loop.call_later(KEEP_ALIVE_SECONDS / 2, self._check_for_silence)
        if not self._has_written:
            self.keep_alive()
        self._has_written = False

    def _received(self, data: bytes) -> None:
        self._last_answer = self._loop.time()
        self._on_data(data)

    def _channel_ended(self) -> None:
        if self._timer:
            self._timer.cancel()
        was_idle = self._last_answer is not None and self._loop.time() - self._last_answer > _SHORTEST_TIMEOUT_SECONDS
        if was_idle and not self._closed and self._connection.alive and self.start_over():
            self._channel = None
        else:
            self._on_end()

    def write(self, data: bytes) -> None:
        self._has_written = True
        if self._channel:
            self._channel.write(data)
        elif data and not self._closed:
            self._unsent.append(data)
            self._opening = self._opening or asyncio.create_task(self._open_again())

    async def _open_again(self) -> None:
        channel = None
        with contextlib.suppress(LinkLost, OSError):
            channel = await self._connection.open(self._service)
        self._opening = None
        unsent, self._unsent = self._unsent, []
        if not channel:
            self._on_end()
        elif self._closed:
            channel.close()
        else:
            self._use(channel)
            channel.write(b"".join(unsent))

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        if self._channel:
            self._channel.close()
