"""Reads and writes the part of GNU tar's format that batches need.

The standard library's `tarfile` takes ten times as long for each file.
"""

import zlib
from collections.abc import Iterator

from hpcferry.model.files.entries import Entry, Kind

END = bytes(1024)
MAX_MTIME = (1 << 32) - 1  # times from 0 up to this value fit both a tar header and SFTP
_ZEROS = bytes(512)
_MAGIC = b"ustar  \0".ljust(255, b"\0")


def _header(kind: bytes, name: bytes, size: int, mode: int = 0, mtime: int = 0, link: bytes = b"") -> bytes:
    front = name[:100].ljust(100, b"\0") + b"%07o\0%07o\0%07o\0%011o\0%011o\0" % (mode, 0, 0, size, mtime)
    back = kind + link[:100].ljust(100, b"\0")
    # The low half of Adler-32 is the sum of the bytes plus one. With so few bytes, the sum cannot overflow.
    total = (zlib.adler32(front) & 0xFFFF) - 1 + (zlib.adler32(back) & 0xFFFF) - 1 + _FIXED_SUM
    return b"%s%06o\0 %s%s" % (front, total, back, _MAGIC)


_FIXED_SUM = sum(_MAGIC) + 8 * ord(" ")


def _long_name_record(kind: bytes, name: bytes) -> bytes:
    if len(name) < 100:
        return b""
    return _header(kind, b"././@LongLink", len(name) + 1) + name + _ZEROS[: 512 - len(name) % 512]


def file(path: bytes, data: bytes | memoryview, mode: int = 0o600, mtime: int = 0) -> list[bytes | memoryview]:
    return [
        _long_name_record(b"L", path),
        _header(b"0", path, len(data), mode, mtime),
        data,
        _ZEROS[: -len(data) % 512],
    ]


def hard_link(path: bytes, existing: bytes) -> bytes:
    return _long_name_record(b"K", existing) + _long_name_record(b"L", path) + _header(b"1", path, 0, link=existing)


def members(archive: bytes) -> Iterator[tuple[Entry, memoryview]]:
    """Yields each member of the archive with its data. Raises `ValueError` if the archive is not valid.

    Every member that is not a regular file gets the kind `SPECIAL`.
    """
    at = 0
    long_name = b""
    view = memoryview(archive)
    while (header := archive[at : at + 512]) != _ZEROS:
        size = int(header[124:135], 8)
        kind = header[156:157]
        if size < 0 or at + 512 + size > len(archive):
            raise ValueError("the archive ends early")
        data = view[at + 512 : at + 512 + size]
        at = at + 512 + size + -size % 512
        if kind == b"L":
            long_name = bytes(data)
        elif kind != b"K":
            name = (long_name or header[:100]).partition(b"\0")[0].removeprefix(b"./")
            long_name = b""
            mtime = int(header[136:147], 8)
            mode = int(header[100:107], 8)
            yield Entry(name, Kind.FILE if kind == b"0" else Kind.SPECIAL, size, mtime, mode), data
