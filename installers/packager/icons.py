"""Draws the icon in each system's format, from one SVG file."""

import struct
from pathlib import Path

from PySide6.QtCore import QBuffer, QSize
from PySide6.QtGui import QImageReader, QImageWriter

from installers.packager import product
from installers.packager.tools import BuildFailed

_ICO_SIZES = (16, 24, 32, 48, 64, 256)
_ICNS_SIZES = {b"ic11": 32, b"ic12": 64, b"ic07": 128, b"ic08": 256, b"ic13": 256, b"ic09": 512, b"ic10": 1024}


def png(size: int) -> bytes:
    reader = QImageReader(str(product.ICON))
    buffer = QBuffer()
    reader.setScaledSize(QSize(size, size))
    if not QImageWriter(buffer, b"png").write(reader.read()):
        raise BuildFailed(f"The icon could not be drawn: {reader.errorString()}.")
    return bytes(buffer.data().data())


def write_ico(folder: Path) -> Path:
    pictures = [png(size) for size in _ICO_SIZES]
    index = struct.pack("<3H", 0, 1, len(pictures))
    offset = 6 + 16 * len(pictures)
    for size, picture in zip(_ICO_SIZES, pictures, strict=True):
        index += struct.pack("<4B2H2I", size % 256, size % 256, 0, 0, 1, 32, len(picture), offset)
        offset += len(picture)
    path = folder / "hpcferry.ico"
    path.write_bytes(index + b"".join(pictures))
    return path


def write_icns(folder: Path) -> Path:
    def block(kind: bytes, content: bytes) -> bytes:
        return kind + struct.pack(">I", 8 + len(content)) + content

    pictures = b"".join(block(kind, png(size)) for kind, size in _ICNS_SIZES.items())
    path = folder / "hpcferry.icns"
    path.write_bytes(block(b"icns", pictures))
    return path
