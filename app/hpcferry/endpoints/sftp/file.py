"""A remote file, open on several channels so that its ranges travel side by side."""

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
        # The answer may have come in the same turn of the loop as the cancel.
        if not reply.cancelled() and not reply.exception() and reply.result().kind == PacketType.HANDLE:
            client.close_handle(reply.result().string())
        raise
    try:
        return client.expect(packet, PacketType.HANDLE, path, writing=writing).string()
    except Malformed as error:
        raise client.violation(error) from error


class SftpFile:
    def __init__(self, path: bytes, pool: Sequence[SftpClient] = ()) -> None:
        """It also opens itself on the channels that are later added to `pool`."""
        self._path, self._pool, self._known = path, pool, len(pool)
        self._handles: dict[SftpClient, bytes] = {}

    async def open_on(self, clients: Sequence[SftpClient], flags: int, mode: int | None = None) -> None:
        try:
            await all_of(self._open(client, flags, mode) for client in clients)
        except BaseException:
            self.release()
            raise

    async def _open(self, client: SftpClient, flags: int, mode: int | None = None) -> None:
        rest, writing = u32(flags) + Attributes(mode=mode).encode(), bool(flags & OPEN_WRITE)
        client.open_files += 1
        try:
            self._handles[client] = await open_handle(client, PacketType.OPEN, self._path, rest, writing=writing)
        except BaseException:
            client.open_files -= 1
            raise

    async def _spread(self, flags: int) -> None:
        if self._known < len(self._pool):
            self._known += 1
            with contextlib.suppress(FileError):  # the handles that it has still work
                await self._open(self._pool[self._known - 1], flags)

    def _least_busy(self) -> tuple[SftpClient, bytes]:
        client = min(self._handles, key=lambda client: client.queued_bytes * client.sharers)
        return client, string(self._handles[client])

    async def read(self, offset: int, size: int) -> bytes:
        await self._spread(OPEN_READ)
        client, handle = self._least_busy()
        parts: dict[int, memoryview] = {}
        wanted = _cut(offset, size, (await client.limits.result()).read_size)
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
                        # A short read is no end of file. Ask for the rest in pieces of the size that came.
                        wanted += _cut(at + len(data), length - len(data), max(len(data), 4096))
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
        await self._spread(OPEN_WRITE)
        client, handle = self._least_busy()
        view, step = memoryview(data), (await client.limits.result()).write_size
        await self._confirm(
            [
                (
                    client,
                    client.request(PacketType.WRITE, handle + u64(offset + at) + u32(n), view[at : at + n], weight=n),
                )
                for at, n in _cut(0, len(data), step)
            ]
        )

    async def sync(self) -> None:
        client, handle = self._least_busy()
        await self._confirm([(client, client.request(PacketType.EXTENDED, string(b"fsync@openssh.com") + handle))])

    async def close(self) -> None:
        await self._confirm(
            [(client, client.request(PacketType.CLOSE, string(handle))) for client, handle in self._take()]
        )

    def release(self) -> None:
        for client, handle in self._take():
            client.close_handle(handle)

    def _take(self) -> list[tuple[SftpClient, bytes]]:
        """Servers reuse handles at once, so none may be used, or closed, a second time."""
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
    """OpenSSH 9 copies a range between two files that are open on one channel."""
    source, copy = SftpFile(old), SftpFile(new)
    try:
        await all_of([source.open_on([client], OPEN_READ), copy.open_on([client], OPEN_WRITE)])
        ends = string(source._handles[client]), u64(part.start), u64(part.size), string(copy._handles[client])
        try:
            await copy._confirm(
                [(client, client.request(PacketType.EXTENDED, b"".join((string(b"copy-data"), *ends, ends[1]))))]
            )
        except FileError:
            return False
        await copy.close()
        return True
    finally:
        source.release()
        copy.release()


def _cut(start: int, size: int, step: int) -> list[tuple[int, int]]:
    return [(at, min(step, start + size - at)) for at in range(start, start + size, step)]
