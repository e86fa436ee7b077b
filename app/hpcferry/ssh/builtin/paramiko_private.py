"""Contains every use of paramiko's private API. Each use has a test that fails if paramiko changes."""

import collections
import contextlib
import functools
import os
import queue
import struct
from collections.abc import Callable, Collection, Sequence
from typing import Any, cast

import paramiko
from paramiko.common import MSG_CHANNEL_DATA, MSG_CHANNEL_WINDOW_ADJUST, MSG_DISCONNECT, MSG_USERAUTH_SUCCESS
from paramiko.kex_curve25519 import KexCurve25519
from paramiko.packet import Packetizer

from hpcferry.agent.wire import Bind
from hpcferry.ssh.builtin.wire import Wire

OnData = Callable[[Sequence[bytes | memoryview]], None]

_CHANNEL_MESSAGE = struct.Struct(">BII")  # type, channel, and a length or a credit
_DATA_HEAD = struct.Struct(">BBII")  # the length of the padding, and a channel message
_NONCE = struct.Struct(">4sQ")  # a fixed part and a counter
_LAST_COUNTER = (1 << 64) - 1
_TAG_BYTES = 16
_LARGEST_PACKET = 256 << 10
_LOGIN_MESSAGES = (6, 51, 52, 53, 60)  # service accepted, failure, success, banner, and method-specific


class ClientTransport(paramiko.Transport):
    """Queues channel messages during a key exchange, so that sending never blocks.

    paramiko makes the sender wait instead. The sender can be paramiko's own reader thread, when that thread answers a
    channel close or a keepalive. The thread would then wait forever for packets that only it can read.
    """

    def __init__(self, wire: Wire, window: int, packet: int) -> None:
        super().__init__(wire, window, packet, packetizer_class=BulkPacketizer)  # type: ignore[arg-type]
        self._held: collections.deque[paramiko.Message] = collections.deque()
        self._kex_info = self._key_exchanges()
        self.host_key_types = tuple(super().preferred_keys)
        self.farewell = b""  # the reason that the server gave for ending the connection
        self.server_extensions: dict[str, bytes] = {}
        self.first_proof: tuple[bytes, bytes] | None = None  # the host key as sent, and its signature of the session id

    @staticmethod
    def _key_exchanges() -> dict[str, Any]:
        """paramiko knows curve25519 only by its older name."""
        return {**cast(Any, paramiko.Transport)._kex_info, "curve25519-sha256": KexCurve25519}

    @staticmethod
    def algorithms() -> tuple[Collection[str], ...]:
        """Returns the ciphers, MACs, key exchanges and host key types that this class has."""
        tables = cast(Any, paramiko.Transport)
        return tables._cipher_info, tables._mac_info, ClientTransport._key_exchanges(), tables._key_info

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        """paramiko always allows certificates, and ranks them last, so a server would never send its certificate."""
        return self.host_key_types

    def _parse_disconnect(self, m: paramiko.Message) -> None:
        m.get_int()  # a code for the reason
        self.farewell = m.get_string()

    def start_key_exchange(self) -> None:
        """Has the reader thread renew the keys. `renegotiate_keys` could collide with an exchange that it starts."""
        cast(Any, self.packetizer)._trigger_rekey()

    def _verify_key(self, host_key: bytes, sig: bytes) -> None:
        super()._verify_key(host_key, sig)  # type: ignore[misc]
        self.first_proof = self.first_proof or (host_key, sig)

    def bind(self, *, forwarding: bool) -> Bind:
        assert self.first_proof and self.session_id
        return Bind(self.first_proof[0], self.session_id, self.first_proof[1], forwarding)

    def _send_user_message(self, data: paramiko.Message) -> None:
        self._held.append(data)
        self._send_held()

    def _parse_newkeys(self, m: paramiko.Message) -> None:
        super()._parse_newkeys(m)  # type: ignore[misc]
        self._send_held()

    def _send_held(self) -> None:
        with self.clear_to_send_lock:
            while self._held and self.is_active() and self.clear_to_send.is_set():
                self._send_message(self._held.popleft())  # type: ignore[attr-defined]


class LoginHandler:
    """Replaces paramiko's login handler, and passes login messages to the thread that performs the login.

    paramiko's handler has three problems. It blocks the reader thread while the user types. It signs with each key
    before it knows that the server accepts the key. It mishandles RSA certificates from an agent.
    """

    def __init__(self, transport: paramiko.Transport) -> None:
        self._transport = cast(Any, transport)
        self._inbox: queue.SimpleQueue[tuple[int, paramiko.Message]] = queue.SimpleQueue()
        self._accepted = False
        self._handler_table = {kind: functools.partial(self._arrived, kind) for kind in _LOGIN_MESSAGES}
        self._transport.auth_handler = self

    def _arrived(self, kind: int, message: paramiko.Message) -> None:
        if kind == MSG_USERAUTH_SUCCESS:
            self._accepted = True
            self._transport._auth_trigger()
        if kind == MSG_USERAUTH_SUCCESS or not self._accepted:
            self._inbox.put((kind, message))

    def is_authenticated(self) -> bool:
        return self._accepted

    def abort(self) -> None:
        self._inbox.put((MSG_DISCONNECT, paramiko.Message()))

    def send(self, payload: bytes) -> None:
        self._transport._send_user_message(paramiko.Message(payload))

    def receive(self) -> tuple[int, paramiko.Message]:
        while self._transport.is_active() or not self._inbox.empty():
            with contextlib.suppress(queue.Empty):
                kind, message = self._inbox.get(timeout=0.2)
                if kind != MSG_DISCONNECT:
                    return kind, message
        raise EOFError


class _Inlet:
    """Replaces a channel's input buffer, and passes the data to a callback instead of storing it."""

    def __init__(self, channel: paramiko.Channel, on_data: OnData, on_end: Callable[[], None]) -> None:
        self._channel = channel
        self._on_data = on_data
        self.close = on_end

    def feed(self, *pieces: bytes | memoryview) -> None:
        self._on_data(pieces)
        channel: Any = self._channel
        if credit := channel._check_add_window(sum(map(len, pieces))):
            message = paramiko.Message(_CHANNEL_MESSAGE.pack(MSG_CHANNEL_WINDOW_ADJUST, channel.remote_chanid, credit))
            channel.transport._send_user_message(message)


def divert_input(channel: paramiko.Channel, on_data: OnData, on_end: Callable[[], None]) -> None:
    """Makes the reader thread pass a channel's data directly to `on_data`.

    With `recv`, each packet would be copied three more times and would wake one more thread.
    """
    channel.in_buffer = _Inlet(channel, on_data, on_end)  # type: ignore[assignment]
    channel.get_transport().packetizer.diverted[channel.get_id()] = channel  # type: ignore[attr-defined]


def forget_channel(channel: paramiko.Channel) -> None:
    channel.get_transport().packetizer.diverted.pop(channel.get_id(), None)  # type: ignore[attr-defined]


class BulkPacketizer(Packetizer):
    """Reads consecutive packets of channel data in one loop when the cipher is AES-GCM.

    paramiko handles all other packets. It makes about forty calls for each packet, which costs three times as much as
    decrypting the packet.
    """

    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)  # type: ignore[arg-type]
        self.wire = wire
        self.diverted: dict[int, Any] = {}

    def readline(self, timeout: float) -> str:
        self.wire.first_lines.append(line := super().readline(timeout))
        return line

    def read_message(self) -> tuple[int, paramiko.Message]:
        inner: Any = self
        if self.diverted and inner._Packetizer__aead_in and not inner._Packetizer__compress_engine_in:
            self._read_bulk(inner)
        return super().read_message()

    def _read_bulk(self, inner: Any) -> None:
        """Reads packets until one is no channel data, until the line is idle, or until new keys are due."""
        wire = self.wire
        while self._read_arrived(inner) and inner._Packetizer__received_bytes < self.REKEY_BYTES:
            size = 4 if len(wire.unread) < 4 else 4 + int.from_bytes(wire.unread[:4]) + _TAG_BYTES
            if self.need_rekey() or size > _LARGEST_PACKET or not wire.complete(size):
                return

    def _read_arrived(self, inner: Any) -> bool:
        """Reads the whole packets that have arrived. Returns False if it stops at a packet that paramiko must read."""
        arrived = self.wire.unread
        decrypt = inner._Packetizer__block_engine_in.decrypt
        fixed, counter = _NONCE.unpack(inner._Packetizer__iv_in)
        pieces: dict[Any, list[memoryview]] = collections.defaultdict(list)  # by channel
        at = packets = 0
        while True:
            length = arrived[at : at + 4]
            end = at + 4 + int.from_bytes(length) + _TAG_BYTES
            if end > len(arrived):
                break
            plain = decrypt(_NONCE.pack(fixed, counter), arrived[at + 4 : end], length)
            kind, number, size = _CHANNEL_MESSAGE.unpack_from(plain, 1)
            channel = self.diverted.get(number)
            if channel and kind == MSG_CHANNEL_DATA and size == len(plain) - 10 - plain[0]:
                pieces[channel].append(memoryview(plain)[10 : 10 + size])
            elif channel and kind == MSG_CHANNEL_WINDOW_ADJUST:
                with channel.lock:
                    channel.out_window_size += size
            else:
                break
            at = end
            packets += 1
            counter = (counter + 1) & _LAST_COUNTER
        self.wire.unread = arrived[at:]
        inner._Packetizer__iv_in = _NONCE.pack(fixed, counter)
        inner._Packetizer__sequence_number_in = (inner._Packetizer__sequence_number_in + packets) & 0xFFFFFFFF
        inner._Packetizer__received_packets += packets
        inner._Packetizer__received_bytes += at
        for channel, data in pieces.items():
            channel.in_buffer.feed(*data)
        return end > len(arrived)


def send_bulk(channel: paramiko.Channel, data: memoryview) -> int:
    """Sends data on a channel that is ready, and returns the number of bytes sent.

    Unlike `channel.send`, with AES-GCM this sends as many packets as the channel's window allows.
    """
    transport: Any = channel.get_transport()
    inner = transport.packetizer
    with transport.clear_to_send_lock, inner._Packetizer__write_lock:
        usable = inner._Packetizer__aead_out and not inner._Packetizer__compress_engine_out and not channel.closed
        # When a key exchange is due, use paramiko's own send, which notices that.
        due = inner._Packetizer__sent_bytes >= inner.REKEY_BYTES
        if usable and not due and transport.clear_to_send.is_set() and not transport._held:
            with channel.lock:
                data = data[: channel.out_window_size]
                channel.out_window_size -= len(data)
            _encrypt_and_send(inner, channel.remote_chanid, data, channel.out_max_packet_size - 64)
            return len(data)
    return channel.send(data)  # type: ignore[arg-type]


def _encrypt_and_send(inner: Any, number: int, data: memoryview, step: int) -> None:
    """Splits data into packets, encrypts them and sends them.

    The format is in RFC 5647, section 7. The packet length is not encrypted. The padding length, the payload and the
    padding follow, and together fill whole cipher blocks.
    """
    encrypt_into = inner._Packetizer__block_engine_out.encrypt_into
    filler = os.urandom(19)
    starts = range(0, len(data), step)
    fixed, counter = _NONCE.unpack(inner._Packetizer__iv_out)
    # Advance before encrypting, so that no failure can cause a nonce to be reused.
    inner._Packetizer__iv_out = _NONCE.pack(fixed, (counter + len(starts)) & _LAST_COUNTER)
    encrypted = memoryview(bytearray(len(data) + len(starts) * (4 + 10 + len(filler) + _TAG_BYTES)))
    end = 0
    for count, at in enumerate(starts, counter):
        piece = data[at : at + step]
        padding = 4 + -(14 + len(piece)) % 16
        plain = b"".join((_DATA_HEAD.pack(padding, MSG_CHANNEL_DATA, number, len(piece)), piece, filler[:padding]))
        encrypted[end : end + 4] = length = len(plain).to_bytes(4)
        start, end = end + 4, end + 4 + len(plain) + _TAG_BYTES
        encrypt_into(_NONCE.pack(fixed, count & _LAST_COUNTER), plain, length, encrypted[start:end])
    inner._Packetizer__sequence_number_out = (inner._Packetizer__sequence_number_out + len(starts)) & 0xFFFFFFFF
    inner._Packetizer__sent_packets += len(starts)
    inner._Packetizer__sent_bytes += len(data)
    inner.wire.send(encrypted[:end])
