"""A remote file that is open on several channels, so that its ranges are transferred in parallel."""

import asyncio
import contextlib
from collections.abc import Sequence

from hpcferry.endpoints.sftp.client import EndOfFile, Reply, SftpClient
from hpcferry.model.errors import FileError
from hpcferry.model.files.segments import Segment
from hpcferry.ssh.sftp_packets import OPEN_READ, OPEN_WRITE, Attributes, Malformed, PacketType, string, u32, u64
from hpcferry.system.tasks import all_of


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
    def __init__(self, path: bytes, pool: Sequence[SftpClient] = ()) -> None:
        """If channels are added to `pool` later, the file is opened on those channels too."""
        self._path = path
        self._pool = pool
        self._channels_seen = len(pool)
        self._handles: dict[SftpClient, bytes] = {}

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
            self._handles[client] = await open_handle(client, PacketType.OPEN, self._path, rest, writing=writing)
        except BaseException:
            client.open_files -= 1
            raise

    async def _open_on_new_channel(self, flags: int) -> None:
        if self._channels_seen < len(self._pool):
            self._channels_seen += 1
            with contextlib.suppress(FileError):  # the existing handles still work
                await self._open(self._pool[self._channels_seen - 1], flags)

    def _least_busy(self) -> tuple[SftpClient, bytes]:
        client = min(self._handles, key=lambda client: client.queued_bytes * client.channels_in_window)
        return client, string(self._handles[client])

    async def read(self, offset: int, size: int) -> bytes:
        await self._open_on_new_channel(OPEN_READ)
        client, handle = self._least_busy()
        parts: dict[int, memoryview] = {}
        wanted = _split_range(offset, size, (await client.limits.result()).read_size)
        end = offset + size
        while wanted:
            asked = [
                (at, length, client.request(PacketType.READ, handle + u64(at) + u32(length), weight=length))
                for at, length in wanted
            ]
            wanted = []
            try:
                for at, length, reply in asked:
                    if not (data := await self._data(client, reply, length)):
                        end = min(end, at)
                        continue
                    parts[at] = data
                    if len(data) < length:
                        # A short read does not mean the end of the file.
                        # Ask for the rest in pieces of the size that arrived.
                        wanted += _split_range(at + len(data), length - len(data), max(len(data), 4096))
            finally:
                for *_, reply in asked:
                    reply.cancel()
        return b"".join(parts[at] for at in sorted(parts) if at < end)

    async def _data(self, client: SftpClient, reply: Reply, length: int) -> memoryview:
        try:
            data = client.expect(await reply, PacketType.DATA, self._path).view()
            if len(data) > length:
                raise Malformed("it sent more data than was asked for")
        except EndOfFile:
            return memoryview(b"")
        except Malformed as error:
            raise client.violation(error) from error
        return data

    async def write(self, offset: int, data: bytes) -> None:
        await self._open_on_new_channel(OPEN_WRITE)
        client, handle = self._least_busy()
        view = memoryview(data)
        step = (await client.limits.result()).write_size
        await self._confirm(
            [
                (
                    client,
                    client.request(
                        PacketType.WRITE, handle + u64(offset + at) + u32(length), view[at : at + length], weight=length
                    ),
                )
                for at, length in _split_range(0, len(data), step)
            ]
        )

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
        handles, self._handles = self._handles, {}
        for client in handles:
            client.open_files -= 1
        return list(handles.items())

    async def _confirm(self, asked: list[tuple[SftpClient, Reply]]) -> None:
        failure: FileError | None = None
        try:
            for client, reply in asked:
                try:
                    client.expect(await reply, PacketType.STATUS, self._path, writing=True)
                except FileError as error:
                    failure = failure or error
        finally:
            for _, reply in asked:
                reply.cancel()
        if failure:
            raise failure


async def copy_data(client: SftpClient, old: bytes, new: bytes, part: Segment) -> bool:
    """Has the server copy a range from one file to another. Returns False if the server refuses.

    This needs OpenSSH 9, and both files must be open on the same channel.
    """
    source = SftpFile(old)
    copy = SftpFile(new)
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


def _split_range(start: int, size: int, step: int) -> list[tuple[int, int]]:
    return [(at, min(step, start + size - at)) for at in range(start, start + size, step)]
