"""One SFTP session: many requests in flight, matched to their replies by id."""

import asyncio
import collections
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from hpcferry.model.errors import (
    Denied,
    FerryError,
    FileError,
    LinkLost,
    LoginFailed,
    NotFound,
    Unsupported,
    WriteFailed,
)
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh.sftp_packets import (
    VERSION_PACKET,
    Framer,
    Malformed,
    Packet,
    PacketType,
    Status,
    are_openssh_extensions,
    header,
    string,
)
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import SharedTask

# This much data is enough to fill OpenSSH's 2 MiB window. More would only delay browsing on a shared channel.
_BYTES_IN_FLIGHT = 4 << 20
_SAFE_REQUEST = 32 << 10
_SMALLEST_REQUEST = 1 << 10
_LARGEST_REQUEST = 255 << 10
_GREETING_SECONDS = 60
_MAX_STARTUP_OUTPUT = 64 << 10

Reply = asyncio.Future[Packet]


@dataclass(frozen=True)
class Limits:
    read_size: int = _SAFE_REQUEST
    write_size: int = _SAFE_REQUEST
    handles: int = 512


class SftpClient:
    limits: SharedTask[Limits]  # requested at the start; the first requests do not wait for the answer

    def __init__(self, site: str, stream: ByteStream) -> None:
        self.site = site
        self.extensions: set[bytes] = set()
        # The shortest reply time, in seconds. Most replies take longer if the computer at either end is busy.
        self.quickest_reply = math.inf
        self.open_files = 0
        self.queued_bytes = 0  # file data that is in flight or in the backlog
        self.channels_in_window = 1  # number of channels that share this channel's TCP window
        self.on_end: Callable[[], None] = lambda: None
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._framer = Framer()
        self._greeting: asyncio.Future[Packet | None] = self._loop.create_future()
        self._startup_output = b""
        self._found_first_packet = False
        self._next_id = 0
        # One request at a time is timed. These are its id and the time when it was sent.
        self._timed_request: tuple[int, float] | None = None
        self._pending: dict[int, tuple[Reply, int]] = {}
        self._backlog: collections.deque[tuple[Reply, int, bytes, bytes | memoryview, int]] = collections.deque()
        self._in_flight = 0
        self._waiting_since = 0.0  # when the wait for the next data from the server began
        self._outgoing: list[bytes | memoryview] = []
        self._ended: FerryError | None = None
        self._open_handles = 0
        self._needs_greeting = False  # true after the server has closed the idle channel

    @property
    def ended(self) -> bool:
        return self._ended is not None

    @property
    def unanswered(self) -> int:
        return len(self._pending)

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._waiting_since if self._pending else 0.0

    @property
    def _has_room(self) -> bool:
        return self._in_flight < _BYTES_IN_FLIGHT

    @property
    def is_openssh(self) -> bool:
        return are_openssh_extensions(self.extensions)

    async def start(self) -> None:
        self._stream.start(self._received, self.close)
        self._stream.write(header(PacketType.INIT, 3, 0))
        try:
            await asyncio.wait([self._greeting], timeout=_GREETING_SECONDS)
            greeting = self._greeting.result() if self._greeting.done() else None
            if not greeting or greeting.number != 3:
                raise self._no_greeting()
            while not greeting.exhausted:
                self.extensions.add(greeting.string())
                greeting.string()
        except BaseException as error:
            self.close()
            if isinstance(error, Malformed):
                raise self.violation(error) from error
            raise
        self.limits = SharedTask(self._learn_limits())

    def keep_alive(self) -> None:
        """Sends a harmless request if the channel is in use, so that the server does not close it for being idle."""
        if (self._pending or self._open_handles) and not self._ended:
            self.request(PacketType.REALPATH, string(b"/"), urgent=True)

    def start_over(self) -> bool:
        """Prepares for a new channel, after the server has closed this one. Unanswered requests fail.

        Returns False if a file is open, because its handle would mean another file on the new channel.
        """
        if self._open_handles or not self._greeting.done():
            return False
        self._fail_requests(LinkLost(self.site))
        self._outgoing.clear()
        self._timed_request = None
        self._in_flight = self.queued_bytes = 0
        self._framer = Framer()
        self._startup_output = b""
        self._found_first_packet = False
        self._needs_greeting = True
        return True

    def _no_greeting(self) -> LoginFailed:
        said = f" It printed: “{shown_lines(self._startup_output[:300])}”" if self._startup_output.strip() else ""
        return SftpDidNotStart(
            self.site,
            f"The login to {self.site} worked, but SFTP did not start.{said}",
            "Check that your start-up files there (such as ~/.bashrc) ask nothing and start no other shell, "
            "and that this host is meant for file transfers.",
        )

    async def _learn_limits(self) -> Limits:
        if b"limits@openssh.com" not in self.extensions:
            return Limits()
        try:
            reply = await self.request(PacketType.EXTENDED, string(b"limits@openssh.com"))
            limits = self.expect(reply, PacketType.EXTENDED_REPLY, b"")
            _, read, write, handles = (limits.u64() for _ in range(4))
        except FileError:
            return Limits()
        except Malformed as error:
            raise self.violation(error) from error
        read, write = (min(max(size or _SAFE_REQUEST, _SMALLEST_REQUEST), _LARGEST_REQUEST) for size in (read, write))
        return Limits(read, write, handles or Limits.handles)

    def request(
        self, kind: int, body: bytes, data: bytes | memoryview = b"", *, weight: int = 0, urgent: bool = False
    ) -> Reply:
        """Sends a request, and returns a future for its reply.

        Requests are sent in order, except that urgent requests overtake the backlog. `weight` is the number of bytes of
        file data that the request moves.
        """
        if self._ended:
            raise self._ended.with_traceback(None)
        reply: Reply = self._loop.create_future()
        self.queued_bytes += weight
        if kind == PacketType.CLOSE:
            self._open_handles -= 1
        if self._needs_greeting:
            self._needs_greeting = False
            self._greeting = self._loop.create_future()
            self._stream.write(header(PacketType.INIT, 3, 0))
        if urgent or (not self._backlog and self._has_room):
            self._send(reply, kind, body, data, weight)
        else:
            self._backlog.append((reply, kind, body, data, weight))
        return reply

    def close_handle(self, handle: bytes) -> None:
        """Closes a handle without waiting for the server's answer."""
        if not self._ended:
            self.request(PacketType.CLOSE, string(handle))

    def _send(self, reply: Reply, kind: int, body: bytes, data: bytes | memoryview, weight: int) -> None:
        self._next_id = number = (self._next_id + 1) & 0xFFFFFFFF
        self._timed_request = self._timed_request or (number, time.monotonic())
        if not self._pending:
            self._waiting_since = time.monotonic()
        self._pending[number] = reply, weight
        self._in_flight += weight
        if not self._outgoing:
            # Each SSH packet has a fixed cost, so all requests from this turn of the event loop are sent together.
            self._loop.call_soon(self._flush)
        self._outgoing += header(kind, number, len(body) + len(data)), body, data

    def _flush(self) -> None:
        outgoing, self._outgoing = self._outgoing, []
        self._stream.write(b"".join(outgoing))

    def _received(self, data: bytes) -> None:
        if self._ended:
            return
        self._waiting_since = time.monotonic()
        try:
            for packet in self._framer.feed(data if self._found_first_packet else self._skip_startup_output(data)):
                self._dispatch(packet)
        except Malformed as error:
            self.violation(error)
        while self._backlog and self._has_room:
            reply, kind, body, payload, weight = self._backlog.popleft()
            if reply.cancelled() and kind != PacketType.CLOSE:
                self.queued_bytes -= weight
            else:
                self._send(reply, kind, body, payload, weight)

    def _skip_startup_output(self, data: bytes) -> bytes:
        """Returns the data without the text that comes before the server's first packet.

        Start-up files such as .bashrc may print text before that packet.
        """
        self._startup_output += data
        if match := VERSION_PACKET.search(self._startup_output):
            self._found_first_packet = True
            data = self._startup_output[match.start() :]
            self._startup_output = self._startup_output[: match.start()]
            return data
        if len(self._startup_output) > _MAX_STARTUP_OUTPUT:
            self.close()
        return b""

    def _dispatch(self, packet: Packet) -> None:
        if not self._greeting.done():
            self._greeting.set_result(packet)
            return
        if not (waiting := self._pending.pop(packet.number, None)):
            raise Malformed("a reply answers no request")
        if self._timed_request and packet.number == self._timed_request[0]:
            self.quickest_reply = min(self.quickest_reply, time.monotonic() - self._timed_request[1])
            self._timed_request = None
        reply, weight = waiting
        self._in_flight -= weight
        self.queued_bytes -= weight
        if packet.kind == PacketType.HANDLE:
            self._open_handles += 1
        if not reply.cancelled():
            reply.set_result(packet)
        elif packet.kind == PacketType.HANDLE:
            self.close_handle(packet.string())

    def expect(self, reply: Packet, kind: PacketType, path: bytes, *, writing: bool = False) -> Packet:
        """Returns the reply if it has the given kind and is not an error. Otherwise raises the error for `path`."""
        if reply.kind != PacketType.STATUS:
            if reply.kind != kind:
                raise self.violation(Malformed(f"a reply has the type {reply.kind}, not {kind}"))
            return reply
        try:
            code = reply.u32()
            if code == Status.OK and kind is PacketType.STATUS:
                return reply
            text = b"" if reply.exhausted else reply.string()
        except Malformed as error:
            raise self.violation(error) from error
        raise _status_error(code, shown(text[:200]), path, writing)

    def violation(self, error: Malformed) -> FerryError:
        """Ends the session after a protocol error, since no later reply can be trusted. Returns the error to raise."""
        failure = LoginFailed(
            self.site, f"{self.site} sends invalid SFTP replies: {error}.", "Report this to the center's support."
        )
        self.close(failure)
        return failure

    def close(self, reason: FerryError | None = None) -> None:
        if self._ended:
            return
        self._ended = reason or LinkLost(self.site)
        self._stream.close()
        if not self._greeting.done():
            self._greeting.set_result(None)
        self._fail_requests(self._ended)
        self.on_end()

    def _fail_requests(self, error: FerryError) -> None:
        for reply in [sent[0] for sent in self._pending.values()] + [queued[0] for queued in self._backlog]:
            if not reply.done():
                reply.set_exception(error)
                reply.exception()  # marks the exception as seen, since there may be no task that awaits it
        self._pending.clear()
        self._backlog.clear()


class SftpDidNotStart(LoginFailed):
    """The server has not sent the first packet of SFTP."""


class EndOfFile(FileError):
    """There is nothing more to read or list."""


def _status_error(code: int, text: str, path: bytes, writing: bool) -> FileError:
    if code == Status.EOF:
        return EndOfFile(path, "The server reported the end of the file.")
    if code == Status.NO_SUCH_FILE:
        return NotFound(path)
    if code == Status.PERMISSION_DENIED:
        return Denied(path)
    # OpenSSH sends this code for ENAMETOOLONG and EINVAL.
    if code == Status.BAD_MESSAGE:
        return FileError(path, "The server cannot hold that name, or it is too long.", "Rename it.")
    if code == Status.UNSUPPORTED:
        return Unsupported(path)
    said = f": “{text}”" if text and text != "Failure" else " without saying why"
    if writing:
        return WriteFailed(path, f"The server refused to write{said}.", "Check space and quota there, then retry.")
    return FileError(path, f"The server refused{said}.")
