"""Many small files as one tar archive, out of one site's shell and into another's.

The archive that a source sends is only read here; the one that the destination unpacks is written here.
"""

import hashlib
from collections.abc import Awaitable, Callable, Sequence

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sftp import tar
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import BLOCK
from hpcferry.ssh import batches
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import all_of, in_batches

File = tuple[bytes, Entry]


async def read_bundle(shell: Shell, files: Sequence[File]) -> list[memoryview] | None:
    """Their contents, if all are still as given."""
    try:
        found = list(tar.members(await batches.archive_of(shell, [path for path, _ in files]) or b""))
        same = all(
            now.matches(entry) and now.name == entry.name for (now, _), (_, entry) in zip(found, files, strict=True)
        )
    except ValueError:
        return None
    return [data for _, data in found] if same else None


class Bundle:
    """Its files are written under temporary names, checked, and then linked to their own, as an SFTP rename does."""

    def __init__(self, endpoint: Endpoint, shell: Shell, tag: str, files: Sequence[File]) -> None:
        self._endpoint, self._shell, self._files = endpoint, shell, files
        self._drafts = [paths.join(path[: path.rindex(b"/") + 1], temporary_name(tag)) for path, _ in files]
        folder = paths.parent(files[0][0])
        self._archive, self._listing, self._links = (paths.join(folder, temporary_name(tag)) for _ in range(3))

    async def deliver(
        self, contents: Sequence[memoryview], folders_are_sound: Callable[[], Awaitable[bool]], *, checksums: bool
    ) -> list[bool]:
        """Which have arrived. Of the others nothing is left, and nothing is known.

        `folders_are_sound` is asked just before the files get their names.
        """
        try:
            digest = await self._upload(contents)
        except FileError:
            await discard(self._endpoint, self._archive)
            return [False] * len(self._files)
        # The archive's name is random, so a shell that finds it sees the right folders.
        said = await batches.unpack(self._shell, self._archive, digest, self._listing, checksums=checksums)
        wanted = [b"%d %d %o" % (entry.size, entry.mtime, entry.mode & 0o777) for _, entry in self._files]
        wanted += [hashlib.sha256(data).hexdigest().encode() for data in contents] if checksums else []
        if [line.removeprefix(b"\\")[:64] for line in said] == wanted and await folders_are_sound():
            counts = await batches.link_into_place(self._shell, self._links, self._listing, self._archive)
            if counts == [b"all"]:
                return [True] * len(self._files)
            if len(counts) == len(self._files):
                return [count == b"2" for count in counts]
        ours = [*self._drafts, self._archive, self._listing, self._links]
        await in_batches(lambda path: discard(self._endpoint, path), ours)
        return [False] * len(self._files)

    async def _upload(self, contents: Sequence[memoryview]) -> str:
        """Returns the archive's SHA-256."""
        links = [tar.hard_link(path, draft) for (path, _), draft in zip(self._files, self._drafts, strict=True)]
        pieces = tar.file(self._listing, b"\0".join(self._drafts)) + tar.file(self._links, b"".join((*links, tar.END)))
        for (_, entry), draft, data in zip(self._files, self._drafts, contents, strict=True):
            pieces += tar.file(draft, data, entry.mode & 0o777, entry.mtime)
        archive = b"".join((*pieces, tar.END))
        writer = await self._endpoint.open_writer(self._archive, 0, create=True)
        try:
            await all_of(writer.write(at, archive[at : at + BLOCK]) for at in range(0, len(archive), BLOCK))
            await writer.close()
        finally:
            writer.release()
        return hashlib.sha256(archive).hexdigest()
