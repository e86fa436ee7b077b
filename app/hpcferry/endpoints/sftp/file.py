"""A remote file that is open on several channels, so that its ranges are transferred in parallel."""

import asyncio
import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpcferry.endpoints.sftp.client import EndOfFile, Reply, SftpClient
from hpcferry.endpoints.sftp.window import Ticket, Turn, Window, Windows
from hpcferry.model.errors import FileError
from hpcferry.model.files.segments import Segment
from hpcferry.ssh.sftp_packets import OPEN_READ, OPEN_WRITE, Attributes, Malformed, PacketType, string, u32, u64
from hpcferry.system.tasks import SharedTask, all_of

_SMALLEST_REQUEST = 32 << 10
_REQUESTS_IN_A_WINDOW = 8


class _Request(NamedTuple):
    client: SftpClient
    reply: Reply
    range: Segment


async def open_handle(
    client: SftpClient, kind: PacketType, path: bytes, rest: bytes = b"", *, urgent: bool = False, writing: bool = False
) -> bytes:
    reply = client.request(kind, string(path) + rest, urgent=urgent)
    try:
        packet = await reply
    except asyncio.CancelledError:
        # Close the handle if it has arrived in the same turn of the event loop as the cancellation.
        if not reply.cancelled() and not reply.exception() and reply.result().kind == PacketType.HANDLE:
            client.close_handle(reply.result().string())
        raise
    try:
        return client.expect(packet, PacketType.HANDLE, path, writing=writing).string()
    except Malformed as error:
        raise client.violation(error) from error


class SftpFile:
    def __init__(self, path: bytes, windows: Windows, pool: Sequence[SftpClient] = ()) -> None:
        """If channels are added to `pool` later, the file is opened on those channels too."""
        self.path = path
        self.windows = windows
        self._pool = pool
        self._channels_seen = len(pool)
        self._handles: dict[SftpClient, bytes] = {}
        self._opening: list[SharedTask[None]] = []

    async def open_on(self, clients: Sequence[SftpClient], flags: int, mode: int | None = None) -> None:
        try:
            await all_of(self._open(client, flags, mode) for client in clients)
        except BaseException:
            self.release()
            raise

    async def _open(self, client: SftpClient, flags: int, mode: int | None = None) -> None:
        rest = u32(flags) + Attributes(mode=mode).encode()
        writing = bool(flags & OPEN_WRITE)
        client.open_files += 1
        try:
            self._handles[client] = await open_handle(client, PacketType.OPEN, self.path, rest, writing=writing)
        except BaseException:
            client.open_files -= 1
            raise

    def _open_on_new_channels(self, flags: int) -> None:
        """Opens the file on them in the background. If that fails, the existing handles still work."""
        for client in self._pool[self._channels_seen :]:
            self._opening.append(SharedTask(self._open(client, flags)))
        self._channels_seen = len(self._pool)

    def _least_busy(self) -> tuple[SftpClient, bytes]:
        client = min(self._handles, key=lambda client: client.queued_bytes * client.channels_in_window)
        return client, string(self._handles[client])

    async def _request_ranges(
        self, ranges: Sequence[Segment], turn: Turn, requests: list[_Request], data: memoryview | None = None
    ) -> None:
        """Sends the requests that read the ranges, or that write `data` to them, and adds them to `requests`.

        The channel for a request is chosen only when the window has room for it. A slow login thus gets less work.
        """
        window = turn.window
        limits = await next(iter(self._handles)).limits.result()
        largest = limits.read_size if data is None else limits.write_size
        for wanted in ranges:
            at = wanted.start
            while at < wanted.end:
                await turn.wait_for_room()
                self._open_on_new_channels(OPEN_READ if data is None else OPEN_WRITE)
                size = min(wanted.end - at, largest, max(_SMALLEST_REQUEST, window.size // _REQUESTS_IN_A_WINDOW))
                client, handle = self._least_busy()
                body = handle + u64(at) + u32(size)
                if data is None:
                    reply = client.request(PacketType.READ, body, weight=size)
                else:
                    reply = client.request(PacketType.WRITE, body, data[at - wanted.start :][:size], weight=size)
                reply.add_done_callback(functools.partial(_finish, window, window.add(size)))
                requests.append(_Request(client, reply, Segment(at, size)))
                at += size
        turn.end()

    async def read(self, offset: int, size: int, turn: Turn | None = None) -> bytes:
        parts: dict[int, memoryview] = {}
        wanted = [Segment(offset, size)]
        end = offset + size
        while wanted:
            with turn or Turn(self.windows.reading) as this_turn, _cancelled_afterwards() as requests:
                await self._request_ranges(wanted, this_turn, requests)
                wanted = []
                for client, reply, asked in requests:
                    if not (data := await self._data(client, reply, asked.size)):
                        end = min(end, asked.start)
                        continue
                    parts[asked.start] = data
                    # A short read does not mean the end of the file. Ask for the rest in pieces of the size that came.
                    step = max(len(data), 4096)
                    starts = range(asked.start + len(data), asked.end, step)
                    wanted += [Segment(at, min(step, asked.end - at)) for at in starts]
        return b"".join(parts[at] for at in sorted(parts) if at < end)

    async def _data(self, client: SftpClient, reply: Reply, length: int) -> memoryview:
        try:
            data = client.expect(await reply, PacketType.DATA, self.path).view()
            if len(data) > length:
                raise Malformed("it sent more data than was asked for")
        except EndOfFile:
            return memoryview(b"")
        except Malformed as error:
            raise client.violation(error) from error
        return data

    async def write(self, offset: int, data: bytes, turn: Turn | None = None) -> None:
        with turn or Turn(self.windows.writing) as this_turn, _cancelled_afterwards() as requests:
            await self._request_ranges([Segment(offset, len(data))], this_turn, requests, memoryview(data))
            await self._confirm([(request.client, request.reply) for request in requests])

    async def sync(self) -> None:
        client, handle = self._least_busy()
        await self._confirm([(client, client.request(PacketType.EXTENDED, string(b"fsync@openssh.com") + handle))])

    async def close(self) -> None:
        await self._confirm(
            [(client, client.request(PacketType.CLOSE, string(handle))) for client, handle in self._take_handles()]
        )

    def release(self) -> None:
        for client, handle in self._take_handles():
            client.close_handle(handle)

    def _take_handles(self) -> list[tuple[SftpClient, bytes]]:
        """Returns the handles and forgets them.

        Servers reuse a closed handle at once, so it must not be used or closed again.
        """
        for opening in self._opening:
            opening.task.cancel()
        handles, self._handles = self._handles, {}
        for client in handles:
            client.open_files -= 1
        return list(handles.items())

    async def _confirm(self, asked: list[tuple[SftpClient, Reply]]) -> None:
        failure: FileError | None = None
        try:
            for client, reply in asked:
                try:
                    client.expect(await reply, PacketType.STATUS, self.path, writing=True)
                except FileError as error:
                    failure = failure or error
        finally:
            for _, reply in asked:
                reply.cancel()
        if failure:
            raise failure


async def copy_data(client: SftpClient, windows: Windows, old: bytes, new: bytes, part: Segment) -> bool:
    """Has the server copy a range from one file to another. Returns False if the server refuses.

    This needs OpenSSH 9, and both files must be open on the same channel.
    """
    source = SftpFile(old, windows)
    copy = SftpFile(new, windows)
    try:
        await all_of([source.open_on([client], OPEN_READ), copy.open_on([client], OPEN_WRITE)])
        offset = u64(part.start)  # the same in both files
        source_handle = string(source._handles[client])
        copy_handle = string(copy._handles[client])
        body = b"".join((string(b"copy-data"), source_handle, offset, u64(part.size), copy_handle, offset))
        try:
            await copy._confirm([(client, client.request(PacketType.EXTENDED, body))])
        except FileError:
            return False
        await copy.close()
        return True
    finally:
        source.release()
        copy.release()


def _finish(window: Window, ticket: Ticket, reply: Reply) -> None:
    has_answer = not (reply.cancelled() or reply.exception())
    window.finish(ticket, ticket.size if has_answer else 0)


@contextlib.contextmanager
def _cancelled_afterwards() -> Iterator[list[_Request]]:
    """Yields an empty list of requests. Those that are still unanswered at the end are cancelled."""
    requests: list[_Request] = []
    try:
        yield requests
    finally:
        for request in requests:
            request.reply.cancel()
