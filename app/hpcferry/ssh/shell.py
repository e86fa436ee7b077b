"""Quoting and running commands at a center."""

import asyncio
import math
import re
import secrets
from collections.abc import Sequence

from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.ssh.connection import Connection, Service
from hpcferry.ssh.idle_channels import ReopeningStream
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import SharedTask

_START_SECONDS = 10
_MARK_BYTES = 12
MAX_OUTPUT = 4 << 20
_MAX_BATCH_BYTES = 60_000  # well below any system's limit for one command
_DIGEST = re.compile(rb"^\\?([0-9a-f]{64}) ", re.MULTILINE)
_EMPTY_DIGEST = b"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
# OpenSSL uses the processor's SHA instructions, which sha256sum often does not.
_FIND_HASHER = b"""LC_ALL=C; export LC_ALL
for hasher in 'openssl dgst -sha256 -r' sha256sum 'shasum -a 256'; do
  case "$($hasher </dev/null)" in %s*) echo ready; break;; esac
done""" % (_EMPTY_DIGEST,)
# If a read fails, add the process id and the path, so that two failed reads do not get the same digest.
_READ_RANGE = b'{ dd if="$f" bs=%d skip=%d count=%d || echo "$$ $f"; }'


def _hash_range(segment: Segment, file_size: int) -> bytes:
    step = math.gcd(BLOCK, segment.start)
    block_count = (segment.size + step - 1) // step  # rounded up
    cut = b" | head -c %d" % segment.size if segment.size % step and segment.end != file_size else b""
    return _READ_RANGE % (step, segment.start // step, block_count) + cut + b" | $hasher"


def quote(word: bytes) -> bytes:
    return b"'" + word.replace(b"'", b"'\\''") + b"'"


class Shell:
    """A POSIX `sh` that reads our commands from its input.

    The user's login shell does no more than start it, so it may be bash, zsh or tcsh.
    Paths are absolute, so none can be taken for an option.
    Every method returns None when the shell cannot do the job; the caller then uses SFTP.
    """

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._output = bytearray()
        # Pending replies by the mark that ends their output, oldest first.
        self._waiting: dict[bytes, asyncio.Future[bytes | None]] = {}
        self._ended = False
        self._needs_set_up = False  # true after the server has closed the idle channel
        self._batch: tuple[list[bytes], SharedTask[list[bytes] | None]] | None = None
        self._batch_bytes = 0
        self._turns = asyncio.Semaphore(2)  # one batch runs while the next is being sent
        stream.start(self._received, self._end)

    @staticmethod
    async def open(connection: Connection) -> "Shell | None":
        if not (channel := await connection.open(Service.SHELL)):
            return None
        stream = ReopeningStream(connection, Service.SHELL, channel)
        if shell := await Shell.over(stream):
            stream.keep_alive = shell._keep_alive
            stream.start_over = shell._start_over
        return shell

    @staticmethod
    async def over(stream: ByteStream | None) -> "Shell | None":
        if not stream:
            return None
        shell = Shell(stream)
        try:
            async with asyncio.timeout(_START_SECONDS):
                if (await shell.run(_FIND_HASHER) or b"").rstrip().endswith(b"ready"):
                    return shell
        except TimeoutError:
            pass
        shell._end()
        return None

    @property
    def has_ended(self) -> bool:
        return self._ended

    async def digests(self, path: bytes, segments: Sequence[Segment], size: int) -> list[bytes] | None:
        """Returns the SHA-256 digest of each segment of a file that has `size` bytes."""
        found: list[bytes] = []
        # A few segments at a time, so that other files get their turn and a cancel takes effect.
        for first in range(0, len(segments), 16):
            part = segments[first : first + 16]
            script = b'f=%s; test -f "$f" && test -r "$f" && {\n%s\n}' % (
                quote(path),
                b"\n".join(_hash_range(segment, size) for segment in part),
            )
            if (digests := await self._digests_from(script, len(part))) is None:
                return None
            found += digests
        return found

    async def digest(self, path: bytes) -> bytes | None:
        """Returns the SHA-256 digest of a whole file. Calls made at about the same time share one command."""
        if b"\n" in path:
            return None  # the rest of the path could look like a second line of output
        if self._batch is None or self._batch_bytes > _MAX_BATCH_BYTES:
            fresh: list[bytes] = []
            self._batch = (fresh, SharedTask(self._run_batch(fresh)))
            self._batch_bytes = 0
        words, running = self._batch
        index = len(words)
        words.append(quote(path))
        self._batch_bytes += len(words[-1]) + 1
        digests = await running.result()
        return digests[index] if digests else None

    async def _run_batch(self, words: list[bytes]) -> list[bytes] | None:
        async with self._turns:
            if self._batch and self._batch[0] is words:
                self._batch = None
            return await self._digests_from(b"$hasher " + b" ".join(words), len(words))

    async def copy_start(self, old: bytes, new: bytes, size: int) -> bool:
        """Copies the first `size` bytes of `old` into the existing file `new`.

        GNU cp keeps holes, and shares blocks if the file system supports that.
        """
        script = b"""old=%s new=%s; test -f "$new" && { cp --reflink=auto "$old" "$new" || cp "$old" "$new"; } &&
            dd if=/dev/null of="$new" bs=1 seek=%d && echo copied""" % (quote(old), quote(new), size)
        return await self.run(script) == b"copied\n"

    async def flush(self, path: bytes) -> bool:
        return (await self.run(b"sync %s && echo flushed" % quote(path)) or b"").strip() == b"flushed"

    async def _digests_from(self, script: bytes, expected: int) -> list[bytes] | None:
        found = _DIGEST.findall(await self.run(script) or b"")
        return [bytes.fromhex(digest.decode()) for digest in found] if len(found) == expected else None

    async def run(self, script: bytes) -> bytes | None:
        """Runs a script, and returns its standard output.

        Only this package may call it, because all scripts are written here.
        """
        if self._ended:
            return None
        if self._needs_set_up:
            self._needs_set_up = False
            self._send(_FIND_HASHER)
        return await self._send(script)

    def _send(self, script: bytes) -> asyncio.Future[bytes | None]:
        mark = secrets.token_hex(_MARK_BYTES).encode()
        reply: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        self._waiting[mark + b"\n"] = reply
        self._stream.write(b"{ %s\n} </dev/null 2>/dev/null; echo %s\n" % (script, mark))
        return reply

    def _keep_alive(self) -> None:
        if self._waiting:  # a command may print nothing for a long time
            self._stream.write(b"\n")

    def _start_over(self) -> bool:
        self._fail_commands()
        self._needs_set_up = True
        return True

    def _received(self, data: bytes) -> None:
        searched = max(0, len(self._output) - 2 * _MARK_BYTES)
        self._output += data
        while self._waiting:
            mark = next(iter(self._waiting))
            end = self._output.find(mark, searched)
            if end < 0:
                break
            output = bytes(memoryview(self._output)[:end])
            searched = 0
            del self._output[: end + len(mark)]
            reply = self._waiting.pop(mark)
            if not reply.done():
                reply.set_result(output)
        if len(self._output) > MAX_OUTPUT:
            self._end()

    def _end(self) -> None:
        self._ended = True
        self._stream.close()
        self._fail_commands()

    def _fail_commands(self) -> None:
        self._output = bytearray()
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_result(None)
        self._waiting.clear()
