"""Compressing blocks of files, and unpacking what a site has compressed."""

import enum
import threading
import zlib

import zstandard

WORTHWHILE = 0.85  # data is compressed only if it shrinks to this share of its size
_SAMPLES = 4
_SAMPLE_BYTES = 4 << 10
_LARGEST_HISTORY = 8 << 20  # the memory that a frame may ask for

_thread_state = threading.local()  # Zstandard's objects must not be shared between threads


class Codec(enum.Enum):
    """Each value is the name of the program that reads and writes the format."""

    ZSTD = b"zstd"
    GZIP = b"gzip"


class Unpacked(bytes):
    """Data that remembers the compressed form in which it came, so that it can be passed on in that form."""

    codec: Codec
    frame: bytes


def _compressor() -> zstandard.ZstdCompressor:
    if not hasattr(_thread_state, "compressor"):
        _thread_state.compressor = zstandard.ZstdCompressor(1, write_checksum=True)
    compressor: zstandard.ZstdCompressor = _thread_state.compressor
    return compressor


def expected_share(data: bytes | memoryview) -> float:
    """Estimates to which share of its size the data would shrink, from a few small samples."""
    if isinstance(data, Unpacked) and data:
        return len(data.frame) / len(data)
    step = max(_SAMPLE_BYTES, len(data) // _SAMPLES)
    samples = b"".join(data[at : at + _SAMPLE_BYTES] for at in range(0, len(data), step))
    return len(_compressor().compress(samples)) / len(samples) if samples else 1.0


def frame_at_hand(data: bytes, codec: Codec) -> bytes | None:
    return data.frame if isinstance(data, Unpacked) and data.codec is codec else None


def compress(data: bytes, codec: Codec) -> bytes:
    if frame := frame_at_hand(data, codec):
        return frame
    return _compressor().compress(data) if codec is Codec.ZSTD else zlib.compress(data, 1, wbits=31)


def unpack(frame: bytes, most_bytes: int) -> Unpacked:
    """Unpacks a frame of either codec. A frame that was cut short may give fewer bytes than it should.

    Raises `ValueError` if the frame is not valid, or holds more than `most_bytes`. No more than that is ever unpacked.
    """
    codec = Codec.ZSTD if frame.startswith(zstandard.FRAME_HEADER) else Codec.GZIP
    try:
        data = Unpacked(_unpack_zstd(frame, most_bytes) if codec is Codec.ZSTD else _unpack_gzip(frame, most_bytes))
    except (zstandard.ZstdError, zlib.error) as error:
        raise ValueError("the data is damaged") from error
    data.codec, data.frame = codec, frame
    return data


def _unpack_zstd(frame: bytes, most_bytes: int) -> bytes:
    # The zstd program at the destination reads on after the end of a frame, so whatever follows must count here too.
    decompressor = zstandard.ZstdDecompressor(max_window_size=_LARGEST_HISTORY)
    with decompressor.stream_reader(frame, read_size=len(frame), read_across_frames=True) as reader:
        data = reader.read(most_bytes)
        if reader.read(1):
            raise ValueError("the data is too long")
    return data


def _unpack_gzip(frame: bytes, most_bytes: int) -> bytes:
    decompressor = zlib.decompressobj(wbits=31)
    data = decompressor.decompress(frame, most_bytes + 1)
    if len(data) > most_bytes or not decompressor.eof or decompressor.unused_data:
        raise ValueError("the data is too long, or not one whole frame")
    return data
