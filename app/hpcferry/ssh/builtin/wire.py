"""What an SSH connection runs over: a TCP socket, a jump host's channel, or a ProxyCommand."""

import contextlib
import queue
import socket
import subprocess
import threading
from collections.abc import Callable

import paramiko

from hpcferry.model.text import shown_lines
from hpcferry.ssh import failures
from hpcferry.ssh.config import CONNECT_SECONDS, HostConfig
from hpcferry.system.programs import NO_WINDOW

BROKEN = (OSError, EOFError, paramiko.SSHException)  # how paramiko reports a connection that is gone
_READ_AHEAD = 1 << 20
_BULK_BYTES = 32 << 10
# The cipher releases the interpreter lock for each packet. Two threads that process packets at the same time would
# pass that lock back and forth, which costs more than the work itself. So threads take turns, a batch at a time.
packet_turn = threading.Lock()


class Wire:
    """The object that paramiko uses as its socket.

    It batches reads and writes, and counts the reads for the watchdog. Sending never blocks. The channels' windows
    limit how much data can wait to be sent.
    """

    def __init__(self, sock: socket.socket | paramiko.Channel) -> None:
        self.unread = memoryview(b"")
        self._read_ahead = memoryview(b"")  # what has arrived after `unread`
        self.arrivals = 0
        self.first_lines: list[str] = []  # the text up to SSH's greeting
        self.ended = False
        self.before_waiting: Callable[[], None] = lambda: None  # called when all received data has been parsed
        self.settimeout = sock.settimeout
        self._socket = sock
        self._closed = False  # paramiko reads this attribute of its socket
        self._parsing: threading.Thread | None = None
        self._outgoing: queue.SimpleQueue[bytes | memoryview] = queue.SimpleQueue()
        _start_thread(self._keep_sending)

    def send(self, data: bytes | memoryview) -> int:
        if self._closed:
            raise BrokenPipeError
        self._outgoing.put(data)
        return len(data)

    def _keep_sending(self) -> None:
        with contextlib.suppress(*BROKEN):
            while not self._closed:
                batch = [self._outgoing.get()]
                while len(batch[-1]) < _BULK_BYTES and len(batch) < 32 and not self._outgoing.empty():
                    batch.append(self._outgoing.get())
                rest = memoryview(batch[0] if len(batch) == 1 else b"".join(batch))
                while rest and not self._closed:
                    with contextlib.suppress(TimeoutError):  # paramiko sets a short timeout for its reads
                        if not (sent := self._socket.send(rest)):  # type: ignore[arg-type]
                            return
                        rest = rest[sent:]

    def recv(self, size: int) -> bytes:
        if not self.unread:
            self._refill()
        data, self.unread = self.unread[:size], self.unread[size:]
        return bytes(data)

    def complete(self, size: int) -> bool:
        """Waits for more data, so that `unread` can grow to `size` bytes. Returns False if nothing has come."""
        begun = self.unread
        try:
            self._refill()
        except TimeoutError:  # paramiko sets a short timeout for its reads
            return False
        arrived, missing = self.unread, size - len(begun)
        if begun:  # only one packet is copied
            self.unread = memoryview(b"".join((begun, arrived[:missing])))
            self._read_ahead = arrived[missing:]
        return len(arrived) > 0

    def _refill(self) -> None:
        if self._read_ahead:
            self.unread, self._read_ahead = self._read_ahead, memoryview(b"")
            return
        self._end_turn()
        self.before_waiting()
        try:
            data = self._socket.recv(_READ_AHEAD)
        except ConnectionError:
            data = b""
        self.unread = memoryview(data)
        self.ended = not data
        self.arrivals += 1
        if len(data) > _BULK_BYTES:
            packet_turn.acquire()
            self._parsing = threading.current_thread()

    def _end_turn(self) -> None:
        if self._parsing is threading.current_thread():
            self._parsing = None
            packet_turn.release()

    def complaint(self) -> str:
        """Returns the error output of the ProxyCommand, or "" if there is none."""
        return ""

    def close(self) -> None:
        self._closed = True
        self._end_turn()
        self._outgoing.put(b"")
        with contextlib.suppress(*BROKEN):
            if isinstance(self._socket, socket.socket):
                self._socket.shutdown(socket.SHUT_RDWR)  # wakes the threads that wait on the socket
        with contextlib.suppress(*BROKEN):
            self._socket.close()


class CommandWire(Wire):
    """Connects to a ProxyCommand through a socket pair, because Windows cannot wait on a pipe with a timeout."""

    def __init__(self, command: str) -> None:
        ours, self._command_end = socket.socketpair()
        super().__init__(ours)
        pipe = subprocess.PIPE
        # The command is the user's own, and OpenSSH gives it to a shell too.
        self._process = subprocess.Popen(
            command, shell=True, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, creationflags=NO_WINDOW
        )
        self._errors = b""
        self._error_reader = _start_thread(self._keep_errors)
        _start_thread(self._run)

    def _keep_errors(self) -> None:
        assert self._process.stderr
        with contextlib.suppress(OSError, ValueError):
            while data := self._process.stderr.read(4096):
                self._errors = (self._errors + data)[-1000:]

    def _feed(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError), self._process.stdin as stdin:
            while data := self._command_end.recv(_READ_AHEAD):
                while data:
                    data = data[stdin.write(data) :]

    def _run(self) -> None:
        assert self._process.stdout
        _start_thread(self._feed)
        with contextlib.suppress(OSError), self._process, self._command_end:
            while data := self._process.stdout.read(_READ_AHEAD):
                self._command_end.sendall(data)
            self._error_reader.join(1)
            self._command_end.shutdown(socket.SHUT_RDWR)

    def complaint(self) -> str:
        return shown_lines(self._errors)

    def close(self) -> None:
        super().close()
        self._process.terminate()


def _start_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def open_wire(host: HostConfig, jump: paramiko.Transport | None) -> Wire:
    if jump:
        try:
            target = (host.hostname, host.port)
            origin = ("127.0.0.1", 0)
            return Wire(jump.open_channel("direct-tcpip", target, origin, 16 << 20, timeout=CONNECT_SECONDS))
        except BROKEN as error:
            raise failures.beyond_the_jump(host, getattr(error, "text", ""), str(error)) from error
    if host.proxy_command:
        return CommandWire(host.proxy_command)
    try:
        sock = socket.create_connection((host.hostname, host.port), host.probe_timeout)
    except (socket.gaierror, UnicodeError) as error:
        raise failures.name_not_found(host, str(error)) from error
    except OSError as error:
        raise failures.port_closed(host, str(error), refused=isinstance(error, ConnectionRefusedError)) from error
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Wire(sock)
