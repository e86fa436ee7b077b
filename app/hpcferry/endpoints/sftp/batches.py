"""Many small files as one tar archive, out of one site's shell and into another's.

The source's archive is never forwarded. This computer reads it, and writes a new archive for the destination.
"""

import hashlib
from collections.abc import Awaitable, Callable, Sequence

from hpcferry.endpoints.abilities import BatchFile
from hpcferry.endpoints.file_system.calls import FileSystem
from hpcferry.endpoints.sftp import tar
from hpcferry.endpoints.sftp.session import Session
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import BLOCK
from hpcferry.ssh import batches
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import all_of, in_batches


class TarBatches:
    def __init__(self, files: FileSystem, session: Session) -> None:
        self._files = files
        self._session = session

    async def can_batch(self) -> bool:
        return await self._session.gnu_shell() is not None

    def fits_into_batch(self, folder: bytes, entry: Entry) -> bool:
        # The shell must be able to read the copy, and a line break in a path would look like a new line of output.
        return bool(entry.mode & 0o400) and 0 <= entry.mtime <= tar.MAX_MTIME and b"\n" not in folder

    async def read_batch(self, files: Sequence[BatchFile]) -> list[memoryview] | None:
        shell = await self._session.gnu_shell()
        return await read_archive(shell, files) if shell else None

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
        return await _Archive(self._files, shell, tag, files).deliver(contents, may_commit, checksums=checksums)


async def read_archive(shell: Shell, files: Sequence[BatchFile]) -> list[memoryview] | None:
    """Returns the contents of the files, or None unless all of them are still as they were listed."""
    try:
        members = list(tar.members(await batches.archive_of(shell, [path for path, _ in files]) or b""))
        pairs = zip(members, files, strict=True)
        unchanged = all(now.matches(listed) and now.name == listed.name for (now, _), (_, listed) in pairs)
    except ValueError:
        return None
    return [data for _, data in members] if unchanged else None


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
            digest = await self._upload(contents)
        except FileError:
            await discard(self._endpoint, self._archive)
            return [False] * len(self._files)
        # The archive's name is random, so a shell that finds it sees the right folders.
        report = await batches.unpack(self._shell, self._archive, digest, self._list_of_drafts, checksums=checksums)
        expected = [b"%d %d %o" % (entry.size, entry.mtime, entry.mode & 0o777) for _, entry in self._files]
        if checksums:
            expected += [hashlib.sha256(data).hexdigest().encode() for data in contents]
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

    async def _upload(self, contents: Sequence[memoryview]) -> str:
        """Builds and uploads the archive, and returns its SHA-256."""
        links = [tar.hard_link(path, draft) for (path, _), draft in zip(self._files, self._drafts, strict=True)]
        pieces = tar.file(self._list_of_drafts, b"\0".join(self._drafts))
        pieces += tar.file(self._archive_of_links, b"".join((*links, tar.END)))
        for (_, entry), draft, data in zip(self._files, self._drafts, contents, strict=True):
            pieces += tar.file(draft, data, entry.mode & 0o777, entry.mtime)
        archive = b"".join((*pieces, tar.END))
        writer = await self._endpoint.open_writer(self._archive, 0, create=True)
        try:
            offsets = range(0, len(archive), BLOCK)
            await all_of(writer.write(offset, archive[offset : offset + BLOCK]) for offset in offsets)
            await writer.close()
        finally:
            writer.release()
        return hashlib.sha256(archive).hexdigest()
