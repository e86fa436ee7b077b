"""A paramiko channel as a byte stream on the engine's loop."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable

import paramiko

from hpcferry.ssh.paramiko_private import divert_input
from hpcferry.ssh.wire import BROKEN, Wire


class Channels:
    """What the channels of one connection share. Waking a thread costs more than decrypting a packet."""

    def __init__(self, loop: asyncio.AbstractEventLoop, wire: Wire) -> None:
        self.loop = loop
        self.sending = threading.Lock()  # held for a run of packets, not for each
        self._arrived: dict[ChannelStream, list[bytes]] = {}
        wire.before_waiting = self._hand_over

    def collect(self, stream: "ChannelStream", data: bytes) -> None:
        """On paramiko's reader thread."""
        self._arrived.setdefault(stream, []).append(data)

    def _hand_over(self) -> None:
        if self._arrived:
            arrived, self._arrived = self._arrived, {}
            self.call(_deliver, arrived)

    def call(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(function, *arguments)

    def end(self, stream: "ChannelStream", *, on_reader_thread: bool) -> None:
        if on_reader_thread:
            self._hand_over()  # its last words come first
        self.call(stream.ended)


def _deliver(arrived: dict["ChannelStream", list[bytes]]) -> None:
    for stream, pieces in arrived.items():
        stream.received(b"".join(pieces))


class ChannelStream:
    """Made before anything is started on the channel, so that no byte goes astray."""

    def __init__(self, channel: paramiko.Channel, channels: Channels) -> None:
        self._channel, self._channels = channel, channels
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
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
        self._on_data, self._on_end = on_data, on_end
        threading.Thread(target=self._send, name="ssh-out", daemon=True).start()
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
        self._outgoing.put(data)

    def close(self) -> None:
        self._outgoing.put(None)

    def _send(self) -> None:
        channel = self._channel

        def send_one(rest: memoryview) -> memoryview:
            # Not sendall, which copies the whole remainder for each packet.
            if not (sent := channel.send(rest)):  # type: ignore[arg-type]
                raise EOFError
            return rest[sent:]

        with contextlib.suppress(*BROKEN):
            while (data := self._outgoing.get()) is not None:
                rest = memoryview(data)
                while rest:
                    with self._channels.sending:
                        while rest and channel.send_ready():
                            rest = send_one(rest)
                    if rest:
                        rest = send_one(rest)  # waits for the server's window
        with contextlib.suppress(*BROKEN):
            channel.close()
