"""One SFTP channel that serves several programs at once.

Each program numbers its requests by itself. So every request gets a new number on its way to the server, and the reply
gets the old number back.
"""

import asyncio
import struct
from collections.abc import Awaitable, Callable

from hpcferry.model.errors import FerryError
from hpcferry.ssh.sftp_packets import (
    MAX_PACKET,
    VERSION_PACKET,
    Framer,
    Malformed,
    PacketType,
    are_openssh_extensions,
    header,
    string,
)
from hpcferry.ssh.sharing.streams import Inbox
from hpcferry.system.streams import ByteStream

_HEAD = struct.Struct(">IBI")  # the length, the type and the number of a packet
_LENGTH_BYTES = 4
_MAX_STARTUP_OUTPUT = 128 << 10


# The type, the number, the size of the body, and the pieces of the body.
_Packet = tuple[int, int, int, list[memoryview]]


class _Cutter:
    """Cuts a byte stream into whole packets. Unlike `Framer` it copies no data, since the bodies are only passed on."""

    def __init__(self) -> None:
        self.head = b""
        self._body: list[memoryview] = []
        self._body_size = 0

    def feed(self, data: bytes) -> list[_Packet]:
        packets = []
        rest = memoryview(data)
        while rest:
            lacking = _HEAD.size - len(self.head)
            self.head += rest[:lacking]
            rest = rest[lacking:]
            if len(self.head) < _HEAD.size:
                break
            length, kind, number = _HEAD.unpack(self.head)
            size = _LENGTH_BYTES + length - _HEAD.size
            if size < 0 or length > MAX_PACKET:
                raise Malformed(f"a packet claims {length:,} bytes")
            piece = rest[: size - self._body_size]
            rest = rest[len(piece) :]
            self._body.append(piece)
            self._body_size += len(piece)
            if self._body_size == size:
                packets.append((kind, number, size, self._body))
                self.head = b""
                self._body = []
                self._body_size = 0
        return packets


class SftpStream(Inbox):
    """What one program sees of a channel. It behaves like a channel of the program's own."""

    def __init__(self, channel: "SftpChannel", user: object) -> None:
        super().__init__()
        self.user = user
        self.handles: set[bytes] = set()  # of the files and folders that the program has open, each with its length
        self.unsent: list[_Packet] = []
        self._cutter = _Cutter()
        self._channel = channel

    def write(self, data: bytes) -> None:
        if not self.ended:
            self.unsent += self._cutter.feed(data)
            self._channel.send_requests(self)

    def close(self) -> None:
        self._channel.detach(self)
        self.end()


class SftpChannel:
    """`on_change` is called when the channel has ended, or has lost a user."""

    def __init__(
        self, opening: Awaitable[ByteStream | None], on_change: Callable[["SftpChannel"], None], *, for_data: bool
    ) -> None:
        self.for_data = for_data
        self.streams: set[SftpStream] = set()
        self.was_granted = False
        self.ended = False
        self.is_openssh = False
        self.settled = asyncio.Event()  # set when the server has greeted, or the channel has ended
        self._on_change = on_change
        self._server: ByteStream | None = None
        self._greeting = b""  # the output of start-up files such as .bashrc, and the server's first packet
        self._cutter = _Cutter()
        self._last_number = 0
        # For each unanswered request, its stream and its old number. The channel's own requests have no stream.
        self._pending: dict[int, tuple[SftpStream | None, int]] = {}
        self._heard = asyncio.Event()
        self._opening = asyncio.create_task(self._open(opening))

    async def _open(self, opening: Awaitable[ByteStream | None]) -> None:
        try:
            server = await opening
        except (FerryError, OSError):
            server = None
        if not server:
            self.end()
        elif self.ended:
            server.close()
        else:
            self.was_granted = True
            self._server = server
            server.write(header(PacketType.INIT, 3, 0))
            server.start(self._received, self.end)
            for stream in list(self.streams):
                self.send_requests(stream)

    @property
    def unanswered(self) -> int:
        return len(self._pending)

    def attach(self, user: object) -> SftpStream:
        stream = SftpStream(self, user)
        self.streams.add(stream)
        stream.deliver(self._greeting)
        return stream

    def detach(self, stream: SftpStream) -> None:
        """Closes the files that a program has left open, as the server does when a channel ends."""
        if stream in self.streams:
            self.streams.remove(stream)
            for handle in stream.handles:
                self._request(PacketType.CLOSE, handle)
            self._on_change(self)

    async def hear_from_server(self) -> None:
        """Sends a request, and waits until the server sends anything or the channel ends."""
        if not self.ended:
            self._heard.clear()
            self._request(PacketType.REALPATH, string(b"/"))
            await self._heard.wait()

    def _new_number(self, stream: SftpStream | None, old_number: int) -> int:
        self._last_number = self._last_number % 0xFFFFFFFF + 1
        self._pending[self._last_number] = stream, old_number
        return self._last_number

    def _request(self, kind: PacketType, body: bytes) -> None:
        if self._server and not self.ended:
            self._server.write(header(kind, self._new_number(None, 0), len(body)) + body)

    def send_requests(self, stream: SftpStream) -> None:
        """Sends the stream's complete requests. A part of a request would get mixed up with other programs' data."""
        if not self._server:
            return
        pieces: list[bytes | memoryview] = []
        for kind, number, size, body in stream.unsent:
            if kind == PacketType.CLOSE:
                stream.handles.discard(b"".join(body))
            if kind != PacketType.INIT:  # the channel has sent its own
                pieces += header(kind, self._new_number(stream, number), size), *body
        stream.unsent.clear()
        if pieces:
            self._server.write(b"".join(pieces))

    def _received(self, data: bytes) -> None:
        self._heard.set()
        if not self.settled.is_set():
            data = self._take_greeting(data)
        if data and not self.ended:
            self._pass_on_replies(data)

    def _take_greeting(self, data: bytes) -> bytes:
        """Gives all programs the data up to the end of the server's first packet, and returns the rest."""
        seen = self._greeting + data
        end = len(seen)
        if found := VERSION_PACKET.search(seen):
            packet_end = found.start() + _LENGTH_BYTES + int.from_bytes(found[0][:_LENGTH_BYTES])
            if packet_end <= end:
                end = packet_end
                self.is_openssh = _is_openssh(seen[found.start() : end])
                self.settled.set()
        new = seen[len(self._greeting) : end]
        self._greeting = seen[:end]
        for stream in list(self.streams):
            stream.deliver(new)
        if end > _MAX_STARTUP_OUTPUT:
            self.close()
        return seen[end:]

    def _pass_on_replies(self, data: bytes) -> None:
        try:
            packets = self._cutter.feed(data)
        except Malformed:
            self._give_up(self._cutter.head)
            return
        replies: dict[SftpStream, list[bytes | memoryview]] = {}
        for kind, number, size, body in packets:
            if number not in self._pending:
                self._give_up(header(kind, 0, 0))
                return
            stream, old_number = self._pending.pop(number)
            if stream and not stream.ended:
                if kind == PacketType.HANDLE:
                    stream.handles.add(b"".join(body))
                replies.setdefault(stream, []).extend((header(kind, old_number, size), *body))
            elif kind == PacketType.HANDLE:
                self._request(PacketType.CLOSE, b"".join(body))
        for stream, pieces in replies.items():
            stream.deliver(b"".join(pieces))

    def _give_up(self, wrong_packet: bytes) -> None:
        """Shows every program that the server does not follow the protocol, so that each can tell its user."""
        for stream in list(self.streams):
            stream.deliver(wrong_packet)
        self.close()

    def close(self) -> None:
        if self._server and not self.ended:
            self._server.close()
        self.end()

    def end(self) -> None:
        if self.ended:
            return
        self.ended = True
        self.settled.set()
        self._heard.set()
        streams, self.streams = self.streams, set()
        self._on_change(self)
        for stream in streams:
            stream.end()


def _is_openssh(first_packet: bytes) -> bool:
    extensions = set()
    try:
        for packet in Framer().feed(first_packet):
            while not packet.exhausted:
                extensions.add(packet.string())
                packet.string()
    except Malformed:
        return False
    return are_openssh_extensions(extensions)
