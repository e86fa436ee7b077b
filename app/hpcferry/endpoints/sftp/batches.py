"""Many small files as one tar archive, out of one site's shell and into another's.

The source's archive is never forwarded. This computer reads it, and writes a new archive for the destination.
"""

import collections
import hashlib
import math
from collections.abc import Awaitable, Callable, Sequence

from hpcferry.endpoints.abilities import BatchFile
from hpcferry.endpoints.file_system.calls import FileSystem
from hpcferry.endpoints.sftp import tar
from hpcferry.endpoints.sftp.compression import FASTEST_LINE
from hpcferry.endpoints.sftp.session import Session
from hpcferry.endpoints.sftp.window import Turn
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import FileError
from hpcferry.model.files import compression, paths
from hpcferry.model.files.compression import Codec
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import BLOCK
from hpcferry.ssh import batches
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import all_of, in_batches

_WORTHWHILE = 0.7  # archives are compressed only if they shrink to this share; their headers always shrink
_SMALLEST_READ = 256 << 10
_TAR_BYTES_PER_FILE = 768  # a header, and the average padding
_SAMPLED_FILES = 8


def _expected_share(contents: Sequence[memoryview]) -> float:
    """Estimates to which share of its size an archive of these files would shrink."""
    size = sum(map(len, contents))
    sample = b"".join(contents[:: len(contents) // _SAMPLED_FILES + 1])
    return size * compression.expected_share(sample) / (size + _TAR_BYTES_PER_FILE * len(contents))


def _archive_size(files: Sequence[BatchFile]) -> int:
    return sum(entry.size + _TAR_BYTES_PER_FILE for _, entry in files)


class TarReading:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._share = 1.0  # to which share of its size the last archive would have shrunk

    async def can_batch(self) -> bool:
        return await self._session.gnu_shell() is not None

    async def read_batch(self, files: Sequence[BatchFile]) -> list[memoryview] | None:
        """Reads the files in several archives, if one archive would block a slow line for too long."""
        if not (shell := await self._session.gnu_shell()):
            return None
        window = self._session.windows.reading
        archives = math.ceil(_archive_size(files) * self._share / max(_SMALLEST_READ, window.size // 2))
        count = math.ceil(len(files) / max(1, archives))
        results = await all_of(self._read(shell, files[at : at + count]) for at in range(0, len(files), count))
        contents = [data for result in results for data in result or ()]
        return contents if len(contents) == len(files) else None

    async def _read(self, shell: Shell, files: Sequence[BatchFile]) -> list[memoryview] | None:
        window = self._session.windows.reading
        await self._session.nobody_browses.wait()
        with Turn(window) as turn:
            await turn.wait_for_room()
            # It is not known which program the site has, so this is the limit for the slower one.
            compressed = self._share <= _WORTHWHILE and window.rate <= FASTEST_LINE[Codec.GZIP]
            size = max(1, int(_archive_size(files) * (self._share if compressed else 1)))
            ticket = window.add(size)
        contents = None
        try:
            contents = await read_archive(shell, files, compressed=compressed)
        finally:
            window.finish(ticket, size if contents else 0)
        self._share = _expected_share(contents) if contents else 1.0
        return contents


async def read_archive(
    shell: Shell, files: Sequence[BatchFile], *, compressed: bool = False
) -> list[memoryview] | None:
    """Returns the contents of the files, or None unless all of them are still as they were listed."""
    try:
        archive = await batches.archive_of(shell, [path for path, _ in files], compressed=compressed)
        members = list(tar.members(archive or b""))
        pairs = zip(members, files, strict=True)
        unchanged = all(now.matches(listed) and now.name == listed.name for (now, _), (_, listed) in pairs)
    except ValueError:
        return None
    return [data for _, data in members] if unchanged else None


class TarWriting:
    def __init__(self, files: FileSystem, session: Session) -> None:
        self._files = files
        self._session = session
        self._archives_under_way: collections.Counter[Shell] = collections.Counter()

    async def can_batch(self) -> bool:
        return await self._session.gnu_shell() is not None

    def fits_into_batch(self, folder: bytes, entry: Entry) -> bool:
        # The shell must be able to read the copy, and a line break in a path would look like a new line of output.
        return bool(entry.mode & 0o400) and 0 <= entry.mtime <= tar.MAX_MTIME and b"\n" not in folder

    async def write_batch(
        self,
        files: Sequence[BatchFile],
        contents: Sequence[memoryview],
        tag: str,
        may_commit: Callable[[], Awaitable[bool]],
        *,
        checksums: bool,
    ) -> list[bool]:
        if not (shell := await self._session.gnu_shell()):
            return [False] * len(files)
        await self._session.nobody_browses.wait()
        # Creating files takes longer than sending them, so a second shell helps if there are many batches.
        if self._archives_under_way[shell] and (second := self._session.second_shell()):
            shell = min(shell, second, key=self._archives_under_way.__getitem__)
        self._archives_under_way[shell] += 1
        try:
            return await _Archive(self._files, shell, tag, files).deliver(contents, may_commit, checksums=checksums)
        finally:
            self._archives_under_way[shell] -= 1


def _digest_line(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


class _Archive:
    """One batch at the destination.

    Its files are unpacked under temporary names, checked, and then hard-linked to their final names. Making a hard link
    fails if the name is taken, so no file is ever replaced.
    """

    def __init__(self, endpoint: FileSystem, shell: Shell, tag: str, files: Sequence[BatchFile]) -> None:
        self._endpoint = endpoint
        self._shell = shell
        self._files = files
        self._drafts = [paths.join(path[: path.rindex(b"/") + 1], temporary_name(tag)) for path, _ in files]
        folder = paths.parent(files[0][0])
        self._archive = paths.join(folder, temporary_name(tag))
        self._list_of_drafts = paths.join(folder, temporary_name(tag))
        self._archive_of_links = paths.join(folder, temporary_name(tag))

    async def deliver(
        self, contents: Sequence[memoryview], may_commit: Callable[[], Awaitable[bool]], *, checksums: bool
    ) -> list[bool]:
        try:
            expected = await self._upload(contents)
        except FileError:
            await discard(self._endpoint, self._archive)
            return [False] * len(self._files)
        # The archive's name is random, so a shell that finds it sees the right folders.
        report = await batches.unpack(
            self._shell, self._archive, self._list_of_drafts, self._archive_of_links, self._drafts, checksums=checksums
        )
        expected += [b"%d %d %o" % (entry.size, entry.mtime, entry.mode & 0o777) for _, entry in self._files]
        if checksums:
            expected += map(_digest_line, contents)
        if [line.removeprefix(b"\\")[:64] for line in report] == expected and await may_commit():
            link_counts = await batches.link_into_place(
                self._shell, self._archive_of_links, self._list_of_drafts, self._archive
            )
            if link_counts == [b"all"]:
                return [True] * len(self._files)
            if len(link_counts) == len(self._files):
                return [count == b"2" for count in link_counts]
        ours = [*self._drafts, self._archive, self._list_of_drafts, self._archive_of_links]
        await in_batches(lambda path: discard(self._endpoint, path), ours)
        return [False] * len(self._files)

    async def _upload(self, contents: Sequence[memoryview]) -> list[bytes]:
        """Builds and uploads the archive. Returns the digests of the two files in it that steer the site's commands."""
        links = [tar.hard_link(path, draft) for (path, _), draft in zip(self._files, self._drafts, strict=True)]
        control_files = (
            (self._list_of_drafts, b"\0".join(self._drafts)),
            (self._archive_of_links, b"".join((*links, tar.END))),
        )
        pieces = [piece for path, content in control_files for piece in tar.file(path, content)]
        for (_, entry), draft, data in zip(self._files, self._drafts, contents, strict=True):
            pieces += tar.file(draft, data, entry.mode & 0o777, entry.mtime)
        archive = b"".join((*pieces, tar.END))
        # A file of one block is opened on one channel. A file without a size is never compressed.
        size_hint = BLOCK if _expected_share(contents) <= _WORTHWHILE else 0
        writer = await self._endpoint.open_writer(self._archive, size_hint, create=True)
        try:
            offsets = range(0, len(archive), BLOCK)
            await all_of(writer.write(offset, archive[offset : offset + BLOCK]) for offset in offsets)
            await writer.close()
        finally:
            writer.release()
        return [_digest_line(content) for _, content in control_files]
