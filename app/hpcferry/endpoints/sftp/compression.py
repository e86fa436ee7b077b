"""Sends the blocks of a file in compressed form where that is faster.

Every file is also open over SFTP. A block goes that way if it does not shrink, if the line is faster than the site can
compress, or if anything fails. So every error that the user sees comes from SFTP.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from hpcferry.endpoints.sftp.file import SftpFile
from hpcferry.endpoints.sftp.window import Turn, Window
from hpcferry.model.errors import LinkLost
from hpcferry.model.files import compression
from hpcferry.model.files.compression import WORTHWHILE, Codec
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import BLOCK
from hpcferry.ssh.compressor import WRITTEN, Compressor, Output, ReadResult
from hpcferry.ssh.connection import Connection
from hpcferry.system.tasks import SharedTask, in_thread

SMALLEST_BLOCK = 128 << 10  # for less, starting the programs at the site takes longer than the sending
# On a line of more bytes per second, compressing gains little, and would keep a login node busy.
FASTEST_LINE = {Codec.ZSTD: 60e6, Codec.GZIP: 20e6}
_BLOCKS_OF_A_BUSY_COMPRESSOR = 8
_WINDOW_OF_A_FAST_LINE = 2 * BLOCK
_BLOCKS_BETWEEN_TRIALS = 256
_MOST_FAILURES_IN_A_ROW = 5
_MOST_ENDINGS = 1000
_SAMPLE_BYTES = 16 << 10


class Compressors:
    """The channels on which a site compresses, one on each login. They are opened when they are first needed."""

    def __init__(self, connections: list[Connection], is_possible: Callable[[], Awaitable[bool]]) -> None:
        self._shares: dict[bytes, float] = {}  # by the ending of a name: to which share the last such file shrank
        self._connections = connections
        self._is_possible = is_possible
        self._open: dict[Connection, Compressor] = {}
        self._attempts: dict[Connection, SharedTask[None]] = {}
        self._blocks = 0
        self._failures_in_a_row = 0

    @property
    def silent_seconds(self) -> float:
        return max((compressor.silent_seconds for compressor in self._open.values()), default=0.0)

    def _open_missing(self) -> None:
        """Begins to open the channels that are missing. A login that has refused its channel is not asked again."""
        for connection in self._connections:
            if connection in self._open and self._open[connection].ended:  # a server may close an idle channel
                del self._open[connection], self._attempts[connection]
            if connection not in self._attempts:
                self._attempts[connection] = SharedTask(self._open_on(connection))

    async def _open_on(self, connection: Connection) -> None:
        with contextlib.suppress(LinkLost):  # the next request over SFTP reports it
            if await self._is_possible() and (compressor := await Compressor.open(connection)):
                self._open[connection] = compressor

    async def for_next_block(self, window: Window) -> Compressor | None:
        """Returns the compressor for a block that shrinks, or None if the block should be sent as it is."""
        if self._failures_in_a_row >= _MOST_FAILURES_IN_A_ROW or window.rate > FASTEST_LINE[Codec.ZSTD]:
            return None
        self._open_missing()
        if not self._open:  # behind plain blocks, the channel would take much longer to open
            await self._attempts[self._connections[0]].result()
        compressor = min(self._open.values(), key=lambda compressor: compressor.queued_bytes, default=None)
        if not compressor or window.rate > FASTEST_LINE[compressor.codec]:
            return None
        # A slow compressor looks like a slow line. A plain block now and then shows what the line can carry.
        self._blocks += 1
        is_trial = self._blocks % _BLOCKS_BETWEEN_TRIALS == 0
        is_busy = compressor.queued_blocks >= _BLOCKS_OF_A_BUSY_COMPRESSOR and window.size >= _WINDOW_OF_A_FAST_LINE
        return None if is_trial or is_busy else compressor

    def note_result(self, *, worked: bool) -> None:
        self._failures_in_a_row = 0 if worked else self._failures_in_a_row + 1

    def share_for(self, path: bytes) -> float | None:
        return self._shares.get(_ending(path))

    def note_share(self, path: bytes, share: float) -> None:
        if len(self._shares) >= _MOST_ENDINGS:
            self._shares.clear()
        self._shares[_ending(path)] = share

    async def settle(self, path: bytes | None = None) -> None:
        """Waits until the writes to a path, or to any path, have ended. They continue after a cancel."""
        if writes := [write for compressor in self._open.values() for write in compressor.unfinished_writes(path)]:
            await asyncio.wait(writes)

    def close(self) -> None:
        for compressor in self._open.values():
            compressor.close()


def _ending(path: bytes) -> bytes:
    _, dot, ending = path.rpartition(b"/")[2].rpartition(b".")
    return dot and ending


class _FileWithCompression:
    def __init__(self, file: SftpFile, compressors: Compressors) -> None:
        self._file = file
        self._compressors = compressors
        self._works = Compressor.can_take(file.path)

    def _note_result(self, *, worked: bool) -> None:
        if self._works:  # the failures of one file count once
            self._compressors.note_result(worked=worked)
        self._works = self._works and worked

    def release(self) -> None:
        self._file.release()


class CompressingReader(_FileWithCompression):
    """Reads the file that was listed as `entry`. `shell_sees_same_files` is asked only if the file shrinks."""

    def __init__(
        self,
        file: SftpFile,
        entry: Entry,
        compressors: Compressors,
        shell_sees_same_files: Callable[[], Awaitable[bool]],
    ) -> None:
        super().__init__(file, compressors)
        self._entry = entry
        self._inode: int | None = None
        self._shell_sees_same_files = shell_sees_same_files
        self._share = 1.0  # to which share of its size the next block will probably shrink

    async def take_sample(self) -> None:
        """Finds out whether to compress the first blocks. Files with the same ending need only one sample."""
        if (share := self._compressors.share_for(self._file.path)) is None:
            share = compression.expected_share(await self._file.read(0, _SAMPLE_BYTES))
        self._note_share(share)

    def _note_share(self, share: float) -> None:
        self._share = share
        self._compressors.note_share(self._file.path, share)

    async def read(self, offset: int, size: int) -> bytes:
        with Turn(self._file.windows.reading) as turn:
            await turn.wait_for_room()
            data = await self._read_compressed(offset, size, turn) or await self._file.read(offset, size, turn)
        if len(data) >= SMALLEST_BLOCK:
            self._note_share(compression.expected_share(data))
        return data

    async def _read_compressed(self, offset: int, size: int, turn: Turn) -> bytes | None:
        if not (self._works and self._share <= WORTHWHILE and SMALLEST_BLOCK <= size <= BLOCK):
            return None
        if not (
            await self._shell_sees_same_files() and (compressor := await self._compressors.for_next_block(turn.window))
        ):
            return None
        expected_bytes = int(size * self._share)
        output = await _sent(compressor.read(self._file.path, offset, size, expected_bytes), turn, expected_bytes)
        try:
            result = ReadResult.of(output or b"")
            data = compression.unpack(result.frame, size) if self._is_of_this_file(result) else None
        except ValueError:
            data = None
        self._note_result(worked=data is not None and len(data) == size)
        return data if self._works else None

    def _is_of_this_file(self, result: ReadResult) -> bool:
        """The shell opens the path anew for each block, and may find another file there than SFTP has open."""
        self._inode = self._inode or result.inode
        return (result.size, result.mtime, result.inode) == (self._entry.size, self._entry.mtime, self._inode)


class CompressingWriter(_FileWithCompression):
    """Writes a file that has a random name. A shell that finds this name therefore sees the right file."""

    async def write(self, offset: int, data: bytes) -> None:
        with Turn(self._file.windows.writing) as turn:
            if not await self._write_compressed(offset, data, turn):
                await self._file.write(offset, data, turn)

    async def _write_compressed(self, offset: int, data: bytes, turn: Turn) -> bool:
        if len(data) < SMALLEST_BLOCK or compression.expected_share(data) > WORTHWHILE:
            return False
        await turn.wait_for_room()
        if not (self._works and (compressor := await self._compressors.for_next_block(turn.window))):
            return False
        codec = compressor.codec
        frame = compression.frame_at_hand(data, codec) or await in_thread(lambda: compression.compress(data, codec))
        worked = await _sent(compressor.write(self._file.path, offset, frame), turn, len(frame)) == WRITTEN
        self._note_result(worked=worked)
        return worked

    async def close(self) -> None:
        await self._file.close()


async def _sent(output: Output, turn: Turn, size: int) -> bytes | None:
    """Counts a request in the turn's window, ends the turn, and returns the request's output."""
    window, ticket = turn.window, turn.window.add(size)

    def finish(_: object) -> None:
        result = output.result() or b""
        window.finish(ticket, size if result == WRITTEN else len(result))

    output.add_done_callback(finish)
    turn.end()
    return await asyncio.shield(output)  # the site goes on after a cancel, and `settle` must be able to wait for it
