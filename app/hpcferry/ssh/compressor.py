"""A channel on which a site compresses blocks of files, or unpacks blocks into files. It needs GNU's `dd` and `head`.

The site runs one loop, which reads requests from its input. So it works on one block at a time, at a low priority.
Paths and data are read into variables or pipes, and are never run as commands.
"""

import asyncio
import collections
import secrets
from dataclasses import dataclass

from hpcferry.model.files.compression import Codec
from hpcferry.model.files.segments import BLOCK
from hpcferry.ssh.connection import Connection, Service
from hpcferry.system.streams import ByteStream

_START_SECONDS = 10
_LONGEST_REPLY = 2 * BLOCK
# Sets $compressor, and removes the variables that would change its behavior.
FIND_COMPRESSOR = b"""unset GZIP ZSTD_CLEVEL ZSTD_NBTHREADS
compressor=gzip; command -v zstd >/dev/null && compressor=zstd"""
# Each request begins with the mark. If a failed request has left some of its data unread, the loop therefore ends.
# In a UTF-8 locale, bash would take the line break after a path for part of an incomplete character.
_LOOP = b"""LC_ALL=C; export LC_ALL
{ exec 2>/dev/null 3>&1; renice -n 10 -p $$ >/dev/null
%(find)s
echo "$compressor"; echo %(mark)s
while read -r mark action offset size && [ "$mark" = %(mark)s ] && IFS= read -r path; do
  if [ "$action" = read ]; then
    dd if="$path" bs=1M skip="$offset" count="$size" iflag=skip_bytes,count_bytes,nofollow,nonblock </dev/null |
      "$compressor" -1 -c
    echo; stat -c '%%s %%Y %%i' "$path"
  else
    head -c "$size" | { "$compressor" -d -c && echo unpacked >&3; } |
      dd of="$path" bs=1M seek="$offset" iflag=fullblock oflag=seek_bytes,nofollow,nonblock conv=notrunc,nocreat &&
      echo written
  fi
  echo "$mark"
done; exit; }
"""
WRITTEN = b"unpacked\nwritten\n"

Output = asyncio.Future[bytes | None]  # None if the channel has ended


@dataclass(frozen=True)
class ReadResult:
    frame: bytes  # it holds fewer bytes than were asked for if the range could not be read
    # What had the file's path just after the read.
    size: int
    mtime: int
    inode: int

    @staticmethod
    def of(output: bytes) -> "ReadResult":
        """Raises `ValueError` if the output is not valid."""
        frame, status, _ = output.rsplit(b"\n", 2)
        size, mtime, inode = map(int, status.split())
        return ReadResult(frame, size, mtime, inode)


@dataclass(frozen=True)
class _Request:
    output: Output
    written_path: bytes
    size: int  # on the line


class Compressor:
    codec: Codec

    def __init__(self, stream: ByteStream) -> None:
        self.ended = False
        self.queued_bytes = 0
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._mark = secrets.token_hex(12).encode()
        self._received_bytes = bytearray()
        self._requests: collections.deque[_Request] = collections.deque()
        self._waiting_since = 0.0
        stream.start(self._received, self.close)

    @staticmethod
    async def open(connection: Connection) -> "Compressor | None":
        if not (stream := await connection.open(Service.SHELL)):
            return None
        compressor = Compressor(stream)
        # A shell reads its script ahead. So no request may be sent until the loop has answered.
        started = compressor._send(_LOOP % {b"find": FIND_COMPRESSOR, b"mark": compressor._mark})
        await asyncio.wait([started], timeout=_START_SECONDS)
        for codec in Codec:
            if started.done() and (started.result() or b"").endswith(codec.value + b"\n"):
                compressor.codec = codec
                return compressor
        compressor.close()
        return None

    @staticmethod
    def can_take(path: bytes) -> bool:
        return b"\n" not in path

    @property
    def queued_blocks(self) -> int:
        return len(self._requests)

    @property
    def silent_seconds(self) -> float:
        return self._loop.time() - self._waiting_since if self._requests else 0.0

    def read(self, path: bytes, offset: int, size: int, expected_bytes: int) -> Output:
        """Asks for a range of a file, in compressed form. `ReadResult.of` takes the output apart."""
        return self._send(b"%s read %d %d\n%s\n" % (self._mark, offset, size, path), size=expected_bytes)

    def write(self, path: bytes, offset: int, frame: bytes) -> Output:
        """Has a frame unpacked into an existing file. The output is `WRITTEN` if that has worked."""
        request = b"%s write %d %d\n%s\n%s" % (self._mark, offset, len(frame), path, frame)
        return self._send(request, path, len(frame))

    def unfinished_writes(self, path: bytes | None) -> list[Output]:
        """Returns the outputs that are still to come for writes to a path, or to any path."""
        writes = (request for request in self._requests if request.written_path)
        return [request.output for request in writes if path in (None, request.written_path)]

    def _send(self, request: bytes, written_path: bytes = b"", size: int = 0) -> Output:
        output: Output = self._loop.create_future()
        if self.ended:
            output.set_result(None)
            return output
        if not self._requests:
            self._waiting_since = self._loop.time()
        self._requests.append(_Request(output, written_path, size))
        self.queued_bytes += size
        self._stream.write(request)
        return output

    def _received(self, data: bytes) -> None:
        if self.ended:
            return
        self._waiting_since = self._loop.time()
        received, ending = self._received_bytes, self._mark + b"\n"
        searched = max(0, len(received) - len(ending))
        received += data
        while self._requests and (end := received.find(ending, searched)) >= 0:
            self._answer(bytes(memoryview(received)[:end]))
            del received[: end + len(ending)]
            searched = 0
        if len(received) > _LONGEST_REPLY:
            self.close()

    def _answer(self, output: bytes | None) -> None:
        request = self._requests.popleft()
        self.queued_bytes -= request.size
        request.output.set_result(output)

    def close(self) -> None:
        self.ended = True
        self._stream.close()
        while self._requests:
            self._answer(None)
