"""One `ssh` process as a byte stream."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Mapping
from typing import Any

from hpcferry.system.programs import NO_WINDOW
from hpcferry.system.tasks import first_of

MOST_LOG_BYTES = 100_000
_PIPE_BYTES = 1 << 20
_EXIT_SECONDS = 0.1  # after a lost connection, ssh closes its output and exits within this time


class Process(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.errors = b""
        self.status: int | None = None
        self.has_output = asyncio.Event()
        self.ended = asyncio.Event()
        self.received = self.written = 0
        self.ends_with_errors = False  # whether the error output is added at the end of the stream
        self.is_master = False  # a master serves other streams after its own stream has ended
        self._early: list[bytes] = []
        self._on_data: Callable[[bytes], None] = self._early.append
        self._on_end: Callable[[], None] = lambda: None
        self._ending = asyncio.Event()
        self._pipes_closed = asyncio.Event()
        self._exited = asyncio.Event()

    @staticmethod
    async def spawn(command: list[str], environment: Mapping[str, str] | None = None) -> "Process":
        # In its own session, ssh has no terminal to prompt on, and Ctrl+C reaches only this program.
        detach_options: dict[str, Any] = (
            {"creationflags": NO_WINDOW} if sys.platform == "win32" else {"start_new_session": True}
        )
        loop = asyncio.get_running_loop()
        _, process = await loop.subprocess_exec(Process, *command, env=environment, **detach_options)
        return process

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._input = transport.get_pipe_transport(0)
        self._end_task = asyncio.create_task(self._wait_for_end())
        if sys.platform == "linux":
            import fcntl

            for number in (0, 1):
                with contextlib.suppress(OSError, ValueError):
                    pipe = transport.get_pipe_transport(number).get_extra_info("pipe")
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.received += len(data)
            self.has_output.set()
            self._on_data(data)
        else:
            self.errors = (self.errors + data)[-MOST_LOG_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._ending.set()

    def process_exited(self) -> None:
        self.status = self._transport.get_returncode()
        self._exited.set()
        self._ending.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._pipes_closed.set()

    async def _wait_for_end(self) -> None:
        """Waits until the process exits or closes its output, and then cleans up and reports the end.

        Neither event is enough by itself. A master keeps the pipes of its clients open after they exit, and it keeps
        running after it has closed its own output.
        """
        try:
            await self._ending.wait()
            if self.is_master:
                await first_of([self._exited.wait(), asyncio.sleep(_EXIT_SECONDS)])
                if not self._exited.is_set():
                    self._report_end()
                    await self._exited.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._pipes_closed.wait(), 1)
        finally:
            self.close()
            # The cleanup below must also run when the program quits.
            with contextlib.suppress(TimeoutError, asyncio.CancelledError):
                await asyncio.wait_for(self._exited.wait(), 2)
            self._transport.close()
            await asyncio.sleep(0)
            self._report_end()

    def _report_end(self) -> None:
        if not self.ended.is_set():
            self.ended.set()
            self._end_stream()

    def _end_stream(self) -> None:
        if self.ends_with_errors and self.errors:
            self._on_data(self.errors)
        self._on_end()

    @property
    def taken(self) -> int:
        """The number of bytes that ssh has read from its input."""
        return self.written - int(self._input.get_write_buffer_size())

    def start(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        self._on_data = on_data
        self._on_end = on_end
        if self._early:
            on_data(b"".join(self._early))
        if self.ended.is_set():
            self._end_stream()

    def write(self, data: bytes) -> None:
        if not self._input.is_closing():
            self.written += len(data)
            self._input.write(data)

    def close(self) -> None:
        self.is_master = False
        if self.status is None and not self._transport.is_closing():
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    self._transport.terminate()
                else:
                    os.killpg(self._transport.get_pid(), signal.SIGTERM)  # also ends its proxy and askpass programs
        if not self._input.is_closing():
            self._input.abort()
