"""A paramiko channel as a byte stream on the engine's loop."""

import asyncio
import collections
import contextlib
import threading
from collections.abc import Callable, Sequence

import paramiko

from hpcferry.ssh.builtin.paramiko_private import divert_input, forget_channel, send_bulk
from hpcferry.ssh.builtin.wire import BROKEN, Wire, packet_turn


class Channels:
    """Collects the input of all channels of a connection, and passes it to the event loop in batches.

    Batches are used because waking a thread costs more than decrypting a packet.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, wire: Wire) -> None:
        self.waiting_for_window: set[ChannelStream] = set()  # streams that have data left to send
        self._loop = loop
        self._arrived: dict[ChannelStream, list[bytes | memoryview]] = {}
        wire.before_waiting = self._pass_to_loop

    def collect(self, stream: "ChannelStream", pieces: Sequence[bytes | memoryview]) -> None:
        """Stores data that has arrived for a stream. This runs on paramiko's reader thread."""
        self._arrived.setdefault(stream, []).extend(pieces)

    def _pass_to_loop(self) -> None:
        if self._arrived or self.waiting_for_window:
            arrived, self._arrived = self._arrived, {}
            self._call(self._deliver, arrived)

    def _deliver(self, arrived: dict["ChannelStream", list[bytes | memoryview]]) -> None:
        for stream in list(self.waiting_for_window):
            stream.push()
        for stream, pieces in arrived.items():
            stream.received(b"".join(pieces))

    def _call(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *arguments)

    def end(self, stream: "ChannelStream", *, on_reader_thread: bool) -> None:
        if on_reader_thread:
            self._pass_to_loop()  # deliver the stream's remaining data before its end
        self._call(stream.ended)


class ChannelStream:
    """A byte stream over a paramiko channel.

    Create it before starting anything on the channel, so that no input is lost.
    """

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
            lambda pieces: channels.collect(self, pieces),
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
        # Add the stream before checking the window, or the moment when the window opens could be missed.
        self._channels.waiting_for_window.add(self)
        self.push()

    def push(self) -> None:
        """Sends as much as the server's window allows. This never blocks, because `Wire` queues the data."""
        channel = self._channel
        outgoing = self._outgoing
        if not channel.send_ready():
            return
        try:
            with packet_turn:
                while outgoing and channel.send_ready():
                    if not (sent := send_bulk(channel, outgoing[0])):
                        raise EOFError
                    if rest := outgoing.popleft()[sent:]:
                        outgoing.appendleft(rest)
        except BROKEN:
            outgoing.clear()  # the channel's end is reported through its input
        if not outgoing:
            self._channels.waiting_for_window.discard(self)

    def close(self) -> None:
        self._outgoing.clear()
        self._channels.waiting_for_window.discard(self)
        forget_channel(self._channel)
        with contextlib.suppress(*BROKEN):
            self._channel.close()
