"""An SSH site as an endpoint."""

import asyncio
import contextlib
import posixpath
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from hpcferry.endpoints.base import Capacity, Reader, Traits
from hpcferry.endpoints.file_system.calls import Writer
from hpcferry.endpoints.file_system.endpoint import FileSystemEndpoint
from hpcferry.endpoints.file_system.trials import clock_in
from hpcferry.endpoints.listing_limits import ListingLimits
from hpcferry.endpoints.sftp.batches import TarReading, TarWriting
from hpcferry.endpoints.sftp.client import EndOfFile, SftpClient
from hpcferry.endpoints.sftp.compression import SMALLEST_BLOCK, CompressingReader, CompressingWriter
from hpcferry.endpoints.sftp.file import SftpFile, open_handle
from hpcferry.endpoints.sftp.owners import IDS
from hpcferry.endpoints.sftp.server_copy import SftpServerCopy
from hpcferry.endpoints.sftp.session import Session
from hpcferry.endpoints.sftp.speed_test import SftpSpeedTest
from hpcferry.endpoints.sftp.unlisted import shell_shares_home, unlisted_entries
from hpcferry.endpoints.temporary import discard, is_disposable_name, temporary_name
from hpcferry.model.errors import FileError, NameTaken, NotFound, Refused, WriteFailed
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Group, Kind
from hpcferry.model.files.manners import Clock
from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.model.text import shown
from hpcferry.ssh import batches, listings, sftp_packets, storage
from hpcferry.ssh.groups import own_groups
from hpcferry.ssh.sftp_packets import Attributes, Malformed, Packet, PacketType, string
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import SharedTask, all_of, both

T = TypeVar("T")

LARGE_FILE = 8 * BLOCK
_JITTER_SECONDS = 0.02
_PROBE_SECONDS = 2
_POSIX_RENAME = b"posix-rename@openssh.com"


class SftpEndpoint(FileSystemEndpoint):
    """The files of an SSH site.

    With `browsing`, requests use the browsing channel, and overtake any file data that waits there.
    """

    traits = Traits(wraps_times=True)
    sees_same_files = False

    def __init__(self, session: Session, *, browsing: bool = False) -> None:
        super().__init__()
        self.ssh = session
        self.batch_reading = TarReading(session)
        self.batch_writing = TarWriting(self, session)
        self.server_copy = SftpServerCopy(session)
        self.compression = self if session.is_openssh else None
        self.speed_test = SftpSpeedTest(self, session)
        self.groups = self
        self.session = session
        self._browsing = browsing
        self._extensions = session.browsing.extensions
        self._lstat_is_reliable = session.browsing.is_openssh
        self._listing_for_link = asyncio.Semaphore(8)
        self._turn = 0
        self._shell_shares_home: SharedTask[bool] | None = None
        self.label = session.site
        self.replaces_atomically = _POSIX_RENAME in self._extensions

    @property
    def _clients(self) -> list[SftpClient]:
        return [self.session.browsing] if self._browsing else self.session.data

    async def capacity(self) -> Capacity:
        return await self.session.open_data_channels().result()

    def _client(self) -> SftpClient:
        """Picks the channel for a request.

        The channels take turns, but a channel that is busy with a large file is avoided.
        """
        self._turn += 1
        client = self._clients[self._turn // 32 % len(self._clients)]
        return client if client.queued_bytes < BLOCK else min(self._clients, key=lambda other: other.queued_bytes)

    async def _ask(
        self, kind: PacketType, path: bytes, body: bytes, answer: PacketType, read: Callable[[Packet], T]
    ) -> T:
        client = self._client()
        reply = await client.request(kind, body, urgent=self._browsing)
        try:
            return read(client.expect(reply, answer, path))
        except Malformed as error:
            raise client.violation(error) from error

    async def _do(self, kind: PacketType, path: bytes, body: bytes) -> None:
        client = self._client()
        client.expect(await client.request(kind, body, urgent=self._browsing), PacketType.STATUS, path)

    async def _create(self, kind: PacketType, path: bytes, body: bytes) -> None:
        client = self._client()
        try:
            client.expect(
                await client.request(kind, body, urgent=self._browsing), PacketType.STATUS, path, writing=True
            )
        except WriteFailed as error:
            # SFTP uses the same error code for a name that exists and for a full disk.
            if await self.find(path):
                raise NameTaken(path) from error
            raise

    async def clock(self) -> Clock:
        async def read() -> Clock:
            with contextlib.suppress(FileError):
                return await clock_in(self, await self.resolve(b"~"))
            return Clock()

        return await SharedTask(read()).result()  # a cancel must not leave the trial file behind

    async def expand(self, path: bytes) -> bytes:
        if not (word := paths.shorthand_in(path)) or await self.find(paths.join(await self.resolve(b"~"), word)):
            return path
        shell = await self.session.shell()
        if not (folder := shell and await storage.expand_folder(shell, word)):
            why = "does not know it" if shell else "has no shell that could expand it"
            raise Refused(
                f"The path begins with {shown(word)}, but {self.label} {why}.",
                f"Give the whole path. For a new folder with exactly that name, write ./{shown(word)}.",
            )
        return folder + path[len(word) :]

    async def resolve(self, path: bytes) -> bytes:
        path = await self.expand(path)
        # Relative paths start in the home folder.
        relative = b"." + path[1:] if path == b"~" or path.startswith(b"~/") else path or b"."
        # REALPATH succeeds even if the last name in the path does not exist, so a STAT is sent too.
        real, _ = await both(
            self._ask(PacketType.REALPATH, path, string(relative), PacketType.NAME, _one_name),
            self._ask(PacketType.STAT, path, string(relative), PacketType.ATTRS, Packet.attributes),
        )
        if not real.startswith(b"/") or b"\0" in real or b".." in real.split(b"/"):
            raise FileError(path, f"The server resolves it to “{shown(real)}”, which is not an absolute path.")
        return real

    async def stat(self, path: bytes) -> Entry:
        attributes = await (self._lstat(path) if self._lstat_is_reliable else self._careful_lstat(path))
        if not (entry := self._entry(paths.basename(path), attributes)):
            raise FileError(path, "The server does not report its type and size.")
        return entry

    def _entry(self, name: bytes, attributes: Attributes) -> Entry | None:
        """Jobs have no use for owners, so only browsing pays for them."""
        return attributes.entry(name, self.session.owners.of(attributes.ids) if self._browsing else None)

    async def _lstat(self, path: bytes) -> Attributes:
        return await self._ask(PacketType.LSTAT, path, string(path), PacketType.ATTRS, Packet.attributes)

    async def _careful_lstat(self, path: bytes) -> Attributes:
        """Returns the attributes of a path without following a link, even on a server whose LSTAT follows links.

        ProFTPD's LSTAT does that, so deleting a link would empty the folder that the link points to. ProFTPD's listings
        are correct, so the attributes of a link are taken from there.
        """

        async def is_link() -> bool:
            with contextlib.suppress(FileError):
                return bool(await self._ask(PacketType.READLINK, path, string(path), PacketType.NAME, _one_name))
            return False

        async def lstat() -> Attributes | FileError:
            try:
                return await self._lstat(path)
            except FileError as error:
                return error

        linked, result = await both(is_link(), lstat())
        if linked and (isinstance(result, FileError) or Kind.of(result.mode or 0) is not Kind.LINK):
            folder, name = paths.split(path)
            # Without this limit, a folder with many links would be in memory many times at once.
            async with self._listing_for_link:
                result = (await self._read_folder(folder)).get(name) or NotFound(path)
        if isinstance(result, FileError):
            raise result
        return result

    async def list_folder(self, path: bytes) -> list[Entry]:
        found = await self._read_folder(path)
        if not found:
            # OpenSSH leaves out what it cannot stat, so a folder that may be read but not entered looks empty.
            await self.stat(paths.join(path, b"."))
        entries = []
        for name, attributes in found.items():
            if name in (b".", b".."):
                continue
            if not paths.is_plain_name(name):
                raise FileError(
                    path,
                    f"The server lists “{shown(name[:200])}”, which is not a valid file name.",
                    "Report this to the center's support.",
                )
            if entry := self._entry(name, attributes) or await self.find(paths.join(path, name)):
                entries.append(entry)
        return entries

    async def _shell_for_listings(self) -> Shell | None:
        """Returns a shell for checking listings, if it is safe to ask for one.

        A server that is not OpenSSH may hang up when it is asked for a shell. The user would then have to log in again.
        """
        may_ask = self.session.browsing.is_openssh or self.session.shell_is_elsewhere
        return await self.session.shell() if may_ask else None

    async def can_check_listings(self) -> bool:
        shell = await self._shell_for_listings()
        return shell is not None and await listings.count_names(shell, b"/") is not None

    async def list_completely(self, path: bytes) -> list[Entry]:
        async def count() -> int | None:
            shell = await self._shell_for_listings()
            return await listings.count_names(shell, path) if shell else None

        async def trust_shell() -> bool:
            if self.session.shell_is_elsewhere or not shell:
                return False
            self._shell_shares_home = self._shell_shares_home or SharedTask(shell_shares_home(self, shell))
            return await self._shell_shares_home.result()

        if not self._browsing:
            await self.session.nobody_browses.wait()
        entries, counted = await both(self.list_folder(path), count())
        if counted in (None, len(entries)) or not (shell := await self._shell_for_listings()):
            return entries
        return entries + await unlisted_entries(self, shell, path, entries, trust_shell)

    async def inode_of(self, folder: bytes) -> bytes | None:
        return await super().inode_of(folder) if self.session.browsing.is_openssh else None

    async def first_entries(self, path: bytes) -> list[Entry]:
        found = (await self._read_folder(path, whole=False)).items()
        return [
            entry
            for name, attributes in found
            if paths.is_plain_name(name) and (entry := self._entry(name, attributes))
        ]

    async def _read_folder(self, path: bytes, *, whole: bool = True) -> dict[bytes, Attributes]:
        client = self._client()
        urgent = self._browsing
        handle = await open_handle(client, PacketType.OPENDIR, path, urgent=urgent)
        found: dict[bytes, Attributes] = {}
        lines: dict[bytes, bytes] = {}
        ahead = 4
        limits = ListingLimits(path)
        ended = False
        try:
            while not ended:
                for reply in [client.request(PacketType.READDIR, string(handle), urgent=urgent) for _ in range(ahead)]:
                    try:
                        names = client.expect(await reply, PacketType.NAME, path).names(lines)
                    except EndOfFile:
                        ended = True
                    else:
                        found.update(names)
                        limits.count([name for name, _ in names], distinct=len(found))
                ahead = min(64, ahead * 4)
                ended = ended or not whole
        except Malformed as error:
            raise client.violation(error) from error
        finally:
            client.close_handle(handle)
        if self._browsing:
            self.session.owners.learn(lines)
        return found

    async def free_space(self, path: bytes) -> int | None:
        def available(reply: Packet) -> int | None:
            _, fragment, _, _, blocks = (reply.u64() for _ in range(5))
            return fragment * blocks if fragment * blocks < 1 << 62 else None  # the journal can store only 63 bits

        if (name := b"statvfs@openssh.com") in self._extensions:
            with contextlib.suppress(FileError):
                return await self._ask(
                    PacketType.EXTENDED, path, string(name) + string(path), PacketType.EXTENDED_REPLY, available
                )
        return None

    async def read_link(self, path: bytes) -> bytes:
        target = await self._ask(PacketType.READLINK, path, string(path), PacketType.NAME, _one_name)
        if not target or b"\0" in target:
            raise FileError(path, "The server gives no usable target for this link.")
        # ProFTPD turns a relative target into an absolute one. The size of a link is the length of its real target, so
        # a different size shows that this has happened.
        if target.startswith(b"/") and (await self.stat(path)).size not in (0, len(target)):
            return posixpath.relpath(target, paths.parent(path))
        return target

    async def make_link(self, path: bytes, target: bytes) -> None:
        session = self.session
        if session.link_target_first is None:
            session.link_target_first = await self._takes_target_first(paths.parent(path))
        first, second = (target, path) if session.link_target_first else (path, target)
        await self._create(PacketType.SYMLINK, path, string(first) + string(second))

    async def _takes_target_first(self, folder: bytes) -> bool:
        """Finds out whether the server expects the target as the first argument of SYMLINK.

        OpenSSH reverses the order that the SFTP draft specifies. A wrong guess would create a link at the target's
        path.
        """
        if _POSIX_RENAME in self._extensions and b"lsetstat@openssh.com" in self._extensions:
            return True

        async def try_out() -> bool:
            first, second = (paths.join(folder, temporary_name(secrets.token_hex(4))) for _ in range(2))
            await self._create(PacketType.SYMLINK, second, string(first) + string(second))
            target_first = await self.find(second) is not None
            await discard(self, second if target_first else first)
            return target_first

        return await SharedTask(try_out()).result()  # a cancel must not leave the trial link behind

    async def make_hard_link(self, path: bytes, existing: bytes) -> None:
        if (name := b"hardlink@openssh.com") not in self._extensions:
            raise FileError(path, "The server cannot make hard links.")
        await self._create(PacketType.EXTENDED, path, string(name) + string(existing) + string(path))

    async def identities(self, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
        shell = await self.session.gnu_shell()
        return await batches.identities(shell, folder, names) if shell else None

    async def make_folder(self, path: bytes, mode: int = 0o777) -> None:
        await self._create(PacketType.MKDIR, path, string(path) + Attributes(mode=mode).encode())

    async def remove(self, path: bytes, version: bytes = b"") -> None:
        await self._do(PacketType.REMOVE, path, string(path))

    async def remove_folder(self, path: bytes) -> None:
        await self._do(PacketType.RMDIR, path, string(path))

    async def rename(self, old: bytes, new: bytes) -> None:
        await self._create(PacketType.RENAME, new, string(old) + string(new))

    async def replace(self, old: bytes, new: bytes) -> None:
        await self._do(PacketType.EXTENDED, new, string(_POSIX_RENAME) + string(old) + string(new))

    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
        await self._do(PacketType.SETSTAT, path, string(path) + _attributes(path, mode, mtime))

    async def known_groups(self) -> list[Group]:
        shell = await self._shell_for_listings()
        return (await own_groups(shell) if shell else []) or self.session.owners.groups

    async def set_group(self, path: bytes, entry: Entry, group: Group) -> None:
        if not entry.owners:  # SFTP can only set both numbers at once
            raise FileError(path, "The server does not report who owns it, so its group cannot be changed.")
        ids = IDS.pack(entry.owners.user_number, group.number)
        await self._do(PacketType.SETSTAT, path, string(path) + Attributes(ids=ids).encode())

    async def set_link_time(self, path: bytes, mtime: int) -> None:
        if (name := b"lsetstat@openssh.com") not in self._extensions:
            raise FileError(path, "The server cannot set the time of a link.")
        await self._do(PacketType.EXTENDED, path, string(name) + string(path) + _attributes(path, None, mtime))

    def _clients_for(self, size: int) -> list[SftpClient]:
        by_load = sorted(self._clients, key=lambda client: (client.queued_bytes // BLOCK, client.open_files // 32))
        return by_load[: max(1, -(-size // BLOCK))]

    def _pool_for(self, size: int) -> Sequence[SftpClient]:
        """Returns the list of channels to watch for additions.

        A large file also uses channels that open during its transfer.
        """
        return self._clients if size > LARGE_FILE else ()

    async def open_reader(self, path: bytes, size: int, version: bytes = b"") -> SftpFile:
        file = SftpFile(path, self.session.windows, self._pool_for(size))
        await file.open_on(self._clients_for(size), sftp_packets.OPEN_READ)
        return file

    async def open_compressing_reader(
        self, path: bytes, entry: Entry, size: int, shell_sees_same_files: Callable[[], Awaitable[bool]]
    ) -> Reader:
        file = await self.open_reader(path, size)
        if size < SMALLEST_BLOCK:
            return file
        reader = CompressingReader(file, entry, self.session.compressors, shell_sees_same_files)
        try:
            await reader.take_sample()
        except BaseException:
            reader.release()
            raise
        return reader

    async def open_writer(self, path: bytes, size: int, *, create: bool) -> Writer:
        await self.session.compressors.settle(path)  # a write from an earlier try must not land in the new file
        file = SftpFile(path, self.session.windows, self._pool_for(size))
        clients = self._clients_for(size)
        if create:
            flags = sftp_packets.OPEN_WRITE | sftp_packets.OPEN_CREATE | sftp_packets.OPEN_EXCLUSIVE
            await file.open_on([clients.pop(0)], flags, 0o600)
        await file.open_on(clients, sftp_packets.OPEN_WRITE)
        if size >= SMALLEST_BLOCK and is_disposable_name(paths.basename(path)):
            return CompressingWriter(file, self.session.compressors)
        return file

    async def copy_start(self, old: bytes, new: bytes, size: int) -> bool:
        if not (shell := await self.session.shell()):
            return False
        with contextlib.suppress(FileError):
            # The file is created over SFTP. If the shell sees a different file system, it finds no file to write to.
            await self.write_small(new, b"")
            return await shell.copy_start(old, new, size)
        return False

    async def flush(self, path: bytes) -> bool:
        if b"fsync@openssh.com" not in self._extensions:
            # A shell on another host cannot flush the data that the transfer host holds in memory.
            shell = None if self.session.shell_is_elsewhere else await self.session.shell()
            return shell is not None and await shell.flush(path)
        await self._sync(path)
        with contextlib.suppress(FileError):  # not every server opens a folder as a file
            await self._sync(paths.parent(path))
        return True

    async def _sync(self, path: bytes) -> None:
        file = SftpFile(path, self.session.windows)
        await file.open_on(self._clients_for(0), sftp_packets.OPEN_READ)
        try:
            await file.sync()
        finally:
            file.release()

    async def digests_at_site(self, path: bytes, segments: Sequence[Segment], size: int) -> list[bytes] | None:
        if not (shell := await self.session.shell()):
            return None
        if size > BLOCK or list(segments) != [Segment(0, size)]:
            return await shell.digests(path, segments, size)
        digest = await shell.digest(path)
        return [digest] if digest else None

    async def settle(self) -> None:
        # The server handles each channel in order, so an answer means that all earlier requests are done.
        await all_of([client.request(PacketType.REALPATH, string(b".")) for client in self.session.all_clients])
        await self.session.settle_shell()

    def overtaking(self) -> "SftpEndpoint":
        return SftpEndpoint(self.session, browsing=True)

    async def is_data_queueing(self) -> bool | None:
        """Times a request that needs no disk. On a channel of its own, only a queue on the way can delay it."""
        session = self.session
        if session.browsing in session.data:
            return None
        began = time.monotonic()
        with contextlib.suppress(TimeoutError):
            reply = session.browsing.request(PacketType.REALPATH, string(b"/"), urgent=True)
            await asyncio.wait_for(reply, _PROBE_SECONDS)
        return time.monotonic() - began > 1.25 * session.round_trip + _JITTER_SECONDS

    async def favor_browsing(self) -> None:
        await self.session.make_way()


def _one_name(reply: Packet) -> bytes:
    if reply.u32() != 1:
        raise Malformed("a reply does not hold exactly one name")
    return reply.string()


def _attributes(path: bytes, mode: int | None, mtime: int | None) -> bytes:
    if mtime is not None and not 0 <= mtime < 1 << 32:
        raise FileError(path, "SFTP cannot express a time before 1970 or after 2106.")
    return Attributes(mode=mode, mtime=mtime).encode()
