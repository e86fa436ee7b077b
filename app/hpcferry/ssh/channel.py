"""A paramiko channel as a byte stream on the engine's loop."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable

import paramiko

from hpcferry.ssh.wire import BROKEN

# Small reads from a full channel shift its whole backlog each time.
_EVERYTHING = 1 << 30


class ChannelStream:
    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def start(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._receive, args=(loop, on_data, on_end), name="ssh-in", daemon=True).start()
        threading.Thread(target=self._send, name="ssh-out", daemon=True).start()

    def write(self, data: bytes) -> None:
        self._outgoing.put(data)

    def close(self) -> None:
        self._outgoing.put(None)

    def _receive(
        self, loop: asyncio.AbstractEventLoop, on_data: Callable[[bytes], None], on_end: Callable[[], None]
    ) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            with contextlib.suppress(*BROKEN):
                while data := self._channel.recv(_EVERYTHING):
                    loop.call_soon_threadsafe(on_data, data)
            self.close()
            loop.call_soon_threadsafe(on_end)

    def _send(self) -> None:
        with contextlib.suppress(*BROKEN):
            while (data := self._outgoing.get()) is not None:
                # paramiko's sendall copies the whole remainder for each packet.
                rest = memoryview(data)
                while rest and (sent := self._channel.send(rest)):  # type: ignore[arg-type]
                    rest = rest[sent:]
        with contextlib.suppress(*BROKEN):
            self._channel.close()
