"""The link between a guest and a holder. It carries calls in both directions, and any number of byte streams.

A frame is the number of a stream, a length, and that many bytes. A frame without bytes ends its stream. Stream 0 holds
the calls and their replies, one JSON object in each frame.
"""

import asyncio
import contextlib
import itertools
import json
import socket
import struct
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from hpcferry.model.errors import as_ferry_error
from hpcferry.ssh.sharing import messages
from hpcferry.ssh.sharing.streams import Inbox

Handlers = Mapping[str, Callable[..., Awaitable[Any]]]

_HEAD = struct.Struct(">II")
_MESSAGES = 0
_MAX_MESSAGE = 1 << 20
_MAX_UNSENT = 256 << 20  # far more than a program ever has in flight
_LARGE_FRAME = 64 << 10  # copying this much costs more than a second system call
_READ_BYTES = 1 << 20
_SOCKET_BUFFER = 4 << 20
_FAREWELL_SECONDS = 1


class LinkClosed(Exception):
    """The other program has gone."""


class LinkStream(Inbox):
    def __init__(self, link: "Link", number: int) -> None:
        super().__init__()
        self.number = number
        self._link = link

    def write(self, data: bytes) -> None:
        if data and not self.ended:
            self._link.send_frame(self.number, data)

    def close(self) -> None:
        if self._link.streams.pop(self.number, None):
            self._link.send_frame(self.number, b"")
        self.end()


class Link(asyncio.BufferedProtocol):
    """`handlers` answer the other side's calls. `on_close` is called before the streams end."""

    def __init__(self, *, is_holder: bool) -> None:
        self.handlers: Handlers = {}
        self.on_close: Callable[[], None] = lambda: None
        self.closed = False
        self.farewell: str | None = None  # the reason that the other side gave for closing the link
        self.arrivals = 0
        self.streams: dict[int, LinkStream] = {}
        self._numbers = itertools.count(2 if is_holder else 1, 2)
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._transport: Any = None
        self._disconnected = asyncio.Event()
        self._hanging_up: asyncio.Task[None] | None = None
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._head = b""
        self._message = b""
        self._receiver = _MESSAGES  # the stream whose frame is arriving
        self._missing = 0  # the bytes that this frame still lacks

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        if self.closed:
            transport.abort()
        elif own_socket := transport.get_extra_info("socket"):
            with contextlib.suppress(OSError):
                own_socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)

    def connection_lost(self, exc: Exception | None) -> None:
        self._disconnected.set()
        self.close()

    # Sending

    def send_frame(self, number: int, data: bytes) -> None:
        if self.closed or not self._transport or self._transport.is_closing():
            return
        head = _HEAD.pack(number, len(data))
        if len(data) < _LARGE_FRAME:
            self._transport.write(head + data)
        else:
            self._transport.write(head)
            self._transport.write(memoryview(data))
        if self._transport.get_write_buffer_size() > _MAX_UNSENT:
            self._transport.abort()

    def _send(self, **message: Any) -> None:
        self.send_frame(_MESSAGES, json.dumps(message).encode())

    def stream(self, number: int | None = None) -> LinkStream:
        """Returns a new stream, or this side's end of the stream that the other side has made with `number`."""
        stream = LinkStream(self, number or next(self._numbers))
        if self.closed:
            stream.end()
        else:
            self.streams[stream.number] = stream
        return stream

    async def call(self, name: str, /, **arguments: Any) -> Any:
        """Returns what the other side's handler returns, or raises its `FerryError`. Raises `LinkClosed`.

        If the call is cancelled, the handler is cancelled too.
        """
        if self.closed:
            raise LinkClosed
        number = next(self._numbers)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        self._send(call=number, name=name, arguments=arguments)
        try:
            message = await reply
        finally:
            if self._replies.pop(number, None):
                self._send(cancel=number)
        if message is None:
            raise LinkClosed
        if "error" in message:
            raise messages.error_from(message["error"])
        return message.get("result")

    def tell(self, name: str, /, **arguments: Any) -> None:
        """Makes a call without waiting for its result."""
        self._send(call=next(self._numbers), name=name, arguments=arguments)

    # Receiving

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.arrivals += 1
        data = self._buffer[:nbytes]
        at = 0
        while at < nbytes and not self.closed:
            piece = bytes(data[at : at + (self._missing or _HEAD.size - len(self._head))])
            at += len(piece)
            if self._missing:
                self._missing -= len(piece)
                self._take_content(piece)
            else:
                self._take_head(piece)

    def _take_head(self, piece: bytes) -> None:
        self._head += piece
        if len(self._head) == _HEAD.size:
            self._receiver, self._missing = _HEAD.unpack(self._head)
            self._head = b""
            if self._receiver == _MESSAGES and self._missing > _MAX_MESSAGE:
                self.close()
            elif not self._missing and (stream := self.streams.pop(self._receiver, None)):
                stream.end()

    def _take_content(self, piece: bytes) -> None:
        if stream := self.streams.get(self._receiver):
            stream.deliver(piece)
        elif self._receiver == _MESSAGES:
            self._message += piece
            if not self._missing:
                text, self._message = self._message, b""
                try:
                    message = json.loads(text)
                except (ValueError, RecursionError):
                    message = None
                self._take_message(message)

    def _take_message(self, message: Any) -> None:
        match message:
            case {"call": int(number), "name": str(name), "arguments": dict(arguments)} if name in self.handlers:
                self._answering[number] = asyncio.create_task(self._answer(number, self.handlers[name], arguments))
                self._answering[number].add_done_callback(lambda _: self._answering.pop(number, None))
            case {"reply": int(number)}:
                if (reply := self._replies.pop(number, None)) and not reply.done():
                    reply.set_result(message)
            case {"cancel": int(number)}:
                if task := self._answering.get(number):
                    task.cancel()
            case {"farewell": str(reason)}:
                self.farewell = reason
                self.close()
            case _:
                self.close()

    async def _answer(self, number: int, handler: Callable[..., Awaitable[Any]], arguments: dict[str, Any]) -> None:
        try:
            self._send(reply=number, result=await handler(**arguments))
        except Exception as error:
            self._send(reply=number, error=messages.error_fields(as_ferry_error(error)))

    # Closing

    def close(self, farewell: str | None = None) -> None:
        if self.closed:
            return
        if farewell:
            self._send(farewell=farewell)
        self.closed = True
        if self._transport and not self._disconnected.is_set():
            # After a farewell, the other side closes first. A write to a closed link would stop it from reading.
            if not farewell:
                self._transport.close()
            self._hanging_up = asyncio.create_task(self._hang_up())
        for task in list(self._answering.values()):
            task.cancel()
        for reply in self._replies.values():
            if not reply.done():
                reply.set_result(None)
        self.on_close()
        streams, self.streams = self.streams, {}
        for stream in streams.values():
            stream.end()

    async def _hang_up(self) -> None:
        """Gives the other side a moment to read what is left. A program that has been stopped never reads it."""
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._disconnected.wait(), _FAREWELL_SECONDS)
        finally:
            if not self._disconnected.is_set():
                self._transport.abort()

    async def wait_until_sent(self) -> None:
        """Waits until a link that was closed has sent its last words."""
        if self._hanging_up:
            await asyncio.wait([self._hanging_up])
