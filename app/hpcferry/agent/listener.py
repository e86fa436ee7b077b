"""A Unix socket whose connections go to a guard."""

import asyncio
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpcferry.agent.key_format import string
from hpcferry.agent.wire import MessageType
from hpcferry.model.errors import Refused
from hpcferry.model.text import shown
from hpcferry.system.streams import ByteStream

_MAX_UNSENT_BYTES = 1 << 20


class _AcceptedStream(asyncio.Protocol):
    def __init__(self, serve: Callable[[ByteStream], None]) -> None:
        self._serve = serve
        self._on_data: Callable[[bytes], None] = lambda _: None
        self._on_end: Callable[[], None] = lambda: None

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._serve(self)

    def start(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        self._on_data = on_data
        self._on_end = on_end

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_end()

    def write(self, data: bytes) -> None:
        if self._transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self.close()
        elif not self._transport.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        self._transport.abort()


def serve_no_keys(stream: ByteStream) -> None:
    stream.start(lambda _: stream.write(string(bytes([MessageType.FAILURE]))), lambda: None)


async def listen(path: Path, serve: Callable[[ByteStream], None]) -> asyncio.Server:
    """Listens on a Unix socket, and passes each connection to `serve`. `path` must be in a private folder."""
    if sys.platform == "win32":
        raise Refused("On Windows, OpenSSH cannot forward to the agent guard.", "Use the builtin transport.")
    try:
        return await asyncio.get_running_loop().create_unix_server(lambda: _AcceptedStream(serve), path)
    except OSError as error:
        raise Refused(
            f"The agent guard cannot listen at {shown(str(path))}: {error.strerror or error}.",
            "Set HPCFERRY_HOME to a folder on this computer's own disk.",
        ) from error
