"""What rsync and sftp leave at the destination besides the files: its names, and clearing it away."""

import contextlib
import hashlib
import re
from collections.abc import Collection, Iterable, Mapping

from hpcferry.copy.gate.removing import remove_as_seen, remove_if_empty
from hpcferry.copy.gate.replacing import put_back, rename_to_free_name
from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.routes.direct.direct_log import DirectFile, Ending, Round
from hpcferry.ssh.direct.scripts import PARTIAL_FOLDER

RESUMABLE_BYTES = 64 << 20
_RSYNC_TEMPORARY = re.compile(rb"\.(.+)\.[0-9A-Za-z]{6}", re.DOTALL)


def is_resumable(file: DirectFile) -> bool:
    """That takes an rsync for this file alone, which pays only for a large file."""
    return file.entry.size > RESUMABLE_BYTES


class Leftovers:
    def __init__(self, destination: Endpoint, tag: str) -> None:
        self._destination = destination
        self.old_suffix = b".hpcferry-%s.old" % tag.encode()
        self._prefix = b".hpcferry-%s-" % tag.encode()

    def draft_of(self, target: bytes) -> bytes:
        """Where sftp puts a file, since nothing there could check it before it gets its name."""
        name = self._prefix + hashlib.sha256(target).hexdigest()[:16].encode() + b".sent"
        return paths.join(paths.parent(target), name)

    async def remove_partials(self, files: Iterable[DirectFile], present: Mapping[bytes, Entry]) -> None:
        """Of files in one folder. Other rsyncs use the same name, so only ours go, and the folder only if empty."""
        if not ((partials := present.get(PARTIAL_FOLDER)) and partials.kind is Kind.FOLDER):
            return
        for file in filter(is_resumable, files):
            folder, name = paths.split(file.target)
            path = paths.join(folder, PARTIAL_FOLDER + b"/" + name)
            with contextlib.suppress(FileError):
                await remove_as_seen(self._destination, path, await self._destination.stat(path))
            await remove_if_empty(self._destination, paths.join(folder, PARTIAL_FOLDER))

    async def unlock_partials(self, files: Iterable[DirectFile], present: Mapping[bytes, Entry]) -> None:
        """rsync 3.2 gives a partial file its source's mode, and then cannot go on with one that is read-only."""
        if not ((partials := present.get(PARTIAL_FOLDER)) and partials.kind is Kind.FOLDER):
            return
        for file in filter(is_resumable, files):
            folder, name = paths.split(file.target)
            path = paths.join(folder, PARTIAL_FOLDER + b"/" + name)
            with contextlib.suppress(FileError):
                if (await self._destination.stat(path)).kind is Kind.FILE:
                    await set_attributes(self._destination, path, mode=0o600)

    async def remove_temporaries(
        self, last: Round, files: Collection[DirectFile], present: Mapping[bytes, Entry], wanted: Collection[bytes]
    ) -> None:
        """Of an rsync that was killed. They bear no mark of ours, so only new ones for files of this round count."""
        if not files or last.ending is Ending.WHOLE or not last.since:
            return
        folder = paths.parent(next(iter(files)).target)
        stems = {paths.basename(file.target).removeprefix(b".")[:200] for file in files}
        for name, entry in list(present.items()):
            found = _RSYNC_TEMPORARY.fullmatch(name)
            is_new = entry.kind is Kind.FILE and entry.mtime >= last.since and not entry.mode & 0o077
            if found and is_new and found[1].removeprefix(b".")[:200] in stems and name not in wanted:
                with contextlib.suppress(FileError):
                    await remove_as_seen(self._destination, paths.join(folder, name), entry)

    async def take_back(self, file: DirectFile, copy: Entry, old: Entry | None) -> None:
        """Removes rsync's copy, if it is still as it was seen, and puts back the file that it replaced."""
        if old:
            await put_back(self._destination, file.target + self.old_suffix, file.target, copy)
        else:
            await remove_as_seen(self._destination, file.target, copy)

    async def settle_old(self, file: DirectFile, there: Entry | None, old: Entry | None) -> bool:
        """Deals with the file that rsync has put aside, where no copy is verified. False if it has to stay."""
        if not old:
            return True
        if not there:
            await rename_to_free_name(self._destination, file.target + self.old_suffix, file.target)
        elif file.old and old.matches(file.old):
            return await remove_as_seen(self._destination, file.target + self.old_suffix, old)
        elif file.sent and there.matches(file.sent):
            await self.take_back(file, there, old)
        else:
            return False
        return True

    async def clear(self, last: Round, files: Iterable[DirectFile]) -> None:
        """After a cancel. What has arrived stays."""
        by_folder: dict[bytes, list[DirectFile]] = {}
        for file in files:
            by_folder.setdefault(paths.parent(file.target), []).append(file)
        for folder, inside in by_folder.items():
            with contextlib.suppress(FileError):
                await self._clear_folder(last, folder, inside)

    async def _clear_folder(self, last: Round, folder: bytes, files: list[DirectFile]) -> None:
        present = {entry.name: entry for entry in await self._destination.list_folder(folder)}
        await self.remove_partials(files, present)
        await self.remove_temporaries(last, files, present, {paths.basename(file.target) for file in files})
        for file in files:
            name, draft = paths.basename(file.target), self.draft_of(file.target)
            if paths.basename(draft) in present:
                await discard(self._destination, draft)
            await self.settle_old(file, present.get(name), present.get(name + self.old_suffix))
