"""A paramiko channel as a byte stream on the engine's loop."""

import asyncio
import collections
import contextlib
import threading
from collections.abc import Callable

import paramiko

from hpcferry.ssh.builtin.paramiko_private import divert_input, forget_channel, send_run
from hpcferry.ssh.builtin.wire import BROKEN, Wire, packet_turn


class Channels:
    """What the channels of one connection share. Waking a thread costs more than decrypting a packet."""

    def __init__(self, loop: asyncio.AbstractEventLoop, wire: Wire) -> None:
        self.held_back: set[ChannelStream] = set()  # waiting for the server's window
        self._loop = loop
        self._arrived: dict[ChannelStream, list[bytes | memoryview]] = {}
        wire.before_waiting = self._hand_over

    def collect(self, stream: "ChannelStream", data: bytes | memoryview) -> None:
        """On paramiko's reader thread."""
        self._arrived.setdefault(stream, []).append(data)

    def _hand_over(self) -> None:
        if self._arrived or self.held_back:
            arrived, self._arrived = self._arrived, {}
            self._call(self._deliver, arrived)

    def _deliver(self, arrived: dict["ChannelStream", list[bytes | memoryview]]) -> None:
        for stream in list(self.held_back):
            stream.push()
        for stream, pieces in arrived.items():
            stream.received(b"".join(pieces))

    def _call(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *arguments)

    def end(self, stream: "ChannelStream", *, on_reader_thread: bool) -> None:
        if on_reader_thread:
            self._hand_over()  # its last words come first
        self._call(stream.ended)


class ChannelStream:
    """Made before anything is started on the channel, so that no byte goes astray."""

    def __init__(self, channel: paramiko.Channel, channels: Channels) -> None:
        self._channel = channel
        self._channels = channels
        self._outgoing: collections.deque[memoryview] = collections.deque()
        self._early: list[bytes] = []
        self._on_data: Callable[[bytes], None] = self._early.append
        self._on_end: Callable[[], None] = lambda: None
        self._ended = False
        reader = channel.get_transport()
        divert_input(
            channel,
            lambda data: channels.collect(self, data),
            lambda: channels.end(self, on_reader_thread=threading.current_thread() is reader),
        )

    def start(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        self._on_data = on_data
        self._on_end = on_end
        if self._early:
            on_data(b"".join(self._early))
        if self._ended:
            on_end()

    def received(self, data: bytes) -> None:
        self._on_data(data)

    def ended(self) -> None:
        if not self._ended:
            self._ended = True
            self.close()
            self._on_end()

    def write(self, data: bytes) -> None:
        self._outgoing.append(memoryview(data))
        self._channels.held_back.add(self)  # before the window is looked at, or its opening could be missed
        self.push()

    def push(self) -> None:
        """Send as much as the server's window allows. This never blocks: the wire queues what it is given."""
        channel = self._channel
        outgoing = self._outgoing
        if not channel.send_ready():
            return
        try:
            with packet_turn:
                while outgoing and channel.send_ready():
                    if not (sent := send_run(channel, outgoing[0])):
                        raise EOFError
                    if rest := outgoing.popleft()[sent:]:
                        outgoing.appendleft(rest)
        except BROKEN:
            outgoing.clear()  # the channel's end is reported through its input
        if not outgoing:
            self._channels.held_back.discard(self)

    def close(self) -> None:
        self._outgoing.clear()
        self._channels.held_back.discard(self)
        forget_channel(self._channel)
        with contextlib.suppress(*BROKEN):
            self._channel.close()
