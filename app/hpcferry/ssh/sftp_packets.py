"""The SFTP version 3 wire format. No I/O."""

import enum
import re
import struct
from dataclasses import dataclass

from hpcferry.model.files.entries import Entry, Kind, Owners

MAX_PACKET = 1 << 20
# The start of a server's first packet. Start-up files such as .bashrc may print text before it.
VERSION_PACKET = re.compile(rb"\x00\x00..\x02\x00\x00\x00", re.DOTALL)

_U32 = struct.Struct(">I")
_U64 = struct.Struct(">Q")
_HEAD = struct.Struct(">IBI")
_LONGEST_START_OF_LINE = 300
_LINK_COUNT = re.compile(rb"-\S+ +([0-9]{1,9}) ")  # in the line that `ls -l` would print for a file


class PacketType(enum.IntEnum):
    INIT = 1
    VERSION = 2
    OPEN = 3
    CLOSE = 4
    READ = 5
    WRITE = 6
    LSTAT = 7
    FSTAT = 8
    SETSTAT = 9
    OPENDIR = 11
    READDIR = 12
    REMOVE = 13
    MKDIR = 14
    RMDIR = 15
    REALPATH = 16
    STAT = 17
    RENAME = 18
    READLINK = 19
    SYMLINK = 20
    STATUS = 101
    HANDLE = 102
    DATA = 103
    NAME = 104
    ATTRS = 105
    EXTENDED = 200
    EXTENDED_REPLY = 201


class Status(enum.IntEnum):
    OK = 0
    EOF = 1
    NO_SUCH_FILE = 2
    PERMISSION_DENIED = 3
    FAILURE = 4
    BAD_MESSAGE = 5
    UNSUPPORTED = 8


OPEN_READ = 0x01
OPEN_WRITE = 0x02
OPEN_CREATE = 0x08
OPEN_EXCLUSIVE = 0x20

_HAS_SIZE = 0x1
_HAS_OWNER = 0x2
_HAS_MODE = 0x4
_HAS_TIMES = 0x8
_HAS_EXTENSIONS = 0x80000000


class Malformed(Exception):
    """The peer does not follow the protocol."""


@dataclass(slots=True)
class Attributes:
    size: int | None = None
    mode: int | None = None
    mtime: int | None = None
    links: int = 1
    ids: bytes = b""  # the numbers of the user and the group, as they are in the packet

    def encode(self) -> bytes:
        flags = 0
        fields = b""
        if self.size is not None:
            flags = _HAS_SIZE
            fields = u64(self.size)
        if self.ids:
            flags |= _HAS_OWNER
            fields += self.ids
        if self.mode is not None:
            flags |= _HAS_MODE
            fields += u32(self.mode)
        if self.mtime is not None:
            flags |= _HAS_TIMES
            fields += u32(self.mtime) * 2  # the access time and the modification time
        return u32(flags) + fields

    def entry(self, name: bytes, owners: Owners | None = None) -> Entry | None:
        """Returns these attributes as an entry, or None if the server left out a field that a safe copy needs."""
        if self.mode is None or (self.size is None and Kind.of(self.mode) is Kind.FILE):
            return None
        return Entry(
            name,
            Kind.of(self.mode),
            self.size or 0,
            self.mtime or 0,
            self.mode & 0o7777,
            links=self.links,
            owners=owners,
        )


u32 = _U32.pack
u64 = _U64.pack


def string(value: bytes) -> bytes:
    return u32(len(value)) + value


def header(kind: int, number: int, body_size: int) -> bytes:
    """Returns a packet's header. `number` is the request id, or the protocol version in INIT and VERSION."""
    return _HEAD.pack(body_size + 5, kind, number)


def are_openssh_extensions(names: set[bytes]) -> bool:
    """Other servers have no extensions, or some of their own."""
    return bool(names) and all(
        name.endswith(b"@openssh.com") or name in (b"copy-data", b"home-directory") for name in names
    )


class Packet:
    """One packet, read field by field."""

    __slots__ = ("_at", "_data", "_end", "kind", "number")

    def __init__(self, kind: int, number: int, data: bytes, start: int, end: int) -> None:
        self.kind = kind
        self.number = number
        self._data = data
        self._at = start
        self._end = end

    @property
    def exhausted(self) -> bool:
        return self._at >= self._end

    def _take(self, size: int) -> int:
        at = self._at
        if at + size > self._end:
            raise Malformed("a packet ends in the middle of a field")
        self._at = at + size
        return at

    def u32(self) -> int:
        value: int = _U32.unpack_from(self._data, self._take(4))[0]
        return value

    def u64(self) -> int:
        value: int = _U64.unpack_from(self._data, self._take(8))[0]
        return value

    def string(self) -> bytes:
        at = self._take(self.u32())
        return self._data[at : self._at]

    def view(self) -> memoryview:
        """Reads a string field without copying it."""
        at = self._take(self.u32())
        return memoryview(self._data)[at : self._at]

    def attributes(self) -> Attributes:
        flags = self.u32()
        found = Attributes()
        if flags & _HAS_SIZE:
            found.size = self.u64()
            if found.size >= 1 << 56:
                raise Malformed("a file size is impossibly large")
        if flags & _HAS_OWNER:
            at = self._take(8)
            found.ids = self._data[at : at + 8]
        if flags & _HAS_MODE:
            found.mode = self.u32()
        if flags & _HAS_TIMES:
            self._take(4)
            found.mtime = self.u32()
        if flags & _HAS_EXTENSIONS:
            for _ in range(2 * self.u32()):
                self.string()
        return found

    def names(self, lines: dict[bytes, bytes]) -> list[tuple[bytes, Attributes]]:
        """Reads a listing. For each new pair of user and group, `lines` gets the line that `ls -l` would print."""
        found = []
        for _ in range(self.u32()):
            name = self.string()
            line = self.string()
            attributes = self.attributes()
            if attributes.ids not in lines:
                lines[attributes.ids] = line[:_LONGEST_START_OF_LINE]
            if line[10:16] != b"    1 " and (count := _LINK_COUNT.match(line)):
                attributes.links = int(count[1])
            found.append((name, attributes))
        return found


class Framer:
    """Cuts a byte stream into packets."""

    def __init__(self) -> None:
        self._pieces: list[bytes | memoryview] = []
        self._held = 0
        self._needed = _HEAD.size

    def feed(self, data: bytes) -> list[Packet]:
        self._pieces.append(data)
        self._held += len(data)
        if self._held < self._needed:
            return []
        # If only one packet was incomplete, just that packet is joined, and the rest of the data is not copied.
        if self._needed > _HEAD.size:
            at = len(data) - (self._held - self._needed)
            packets = self._cut(b"".join((*self._pieces[:-1], memoryview(data)[:at])), 0)
            return packets + self._cut(data, at)
        return self._cut(b"".join(self._pieces), 0)

    def _cut(self, data: bytes, at: int) -> list[Packet]:
        """Returns the whole packets from position `at` on, and keeps the rest."""
        packets = []
        self._needed = _HEAD.size
        while len(data) - at >= _HEAD.size:
            length, kind, number = _HEAD.unpack_from(data, at)
            if not 5 <= length <= MAX_PACKET:
                raise Malformed(f"a packet claims {length:,} bytes, and the limit is {MAX_PACKET:,}")
            end = at + 4 + length
            if end > len(data):
                self._needed = 4 + length
                break
            packets.append(Packet(kind, number, data, at + _HEAD.size, end))
            at = end
        self._pieces = [memoryview(data)[at:]] if at < len(data) else []
        self._held = len(data) - at
        return packets
