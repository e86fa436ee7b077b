"""Names and removes the temporary files that the mover, rsync and sftp leave at the destination."""

import contextlib
import hashlib
import re
from collections.abc import Collection, Iterable, Mapping

from hpcferry.copy.gate.remove_at_destination import remove_as_seen, remove_if_empty
from hpcferry.copy.gate.replacing import put_back, rename_to_free_name
from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.direct import Tool
from hpcferry.routes.direct.direct_log import DirectFile
from hpcferry.routes.rounds.record import Ending, Round
from hpcferry.ssh.direct.scripts import PARTIAL_FOLDER

RESUMABLE_BYTES = 64 << 20
_RSYNC_TEMPORARY = re.compile(rb"\.(.+)\.[0-9A-Za-z]{6}", re.DOTALL)


def is_resumable(file: DirectFile) -> bool:
    """True if rsync is to keep a partial copy of this file.

    That needs a separate run of rsync for the file, which is worthwhile only if the file is large.
    """
    return file.entry.size > RESUMABLE_BYTES


class Leftovers:
    def __init__(self, destination: Endpoint, tag: str) -> None:
        self._destination = destination
        self.old_suffix = b".hpcferry-%s.old" % tag.encode()
        self._prefix = b".hpcferry-%s-" % tag.encode()

    def draft_of(self, target: bytes) -> bytes:
        """Returns the temporary path that sftp writes to.

        sftp cannot check a file, so the file does not get its final name at once.
        """
        return self._beside(target, b".sent")

    def ranges_draft_of(self, target: bytes) -> bytes:
        """Returns the temporary path that the mover writes to. It may have gaps, so sftp must never continue it."""
        return self._beside(target, b".ranges")

    def _beside(self, target: bytes, ending: bytes) -> bytes:
        folder = target[: target.rindex(b"/") + 1]
        return folder + self._prefix + hashlib.sha256(target).hexdigest()[:16].encode() + ending

    def with_ranges_drafts(self, files: Collection[DirectFile], present: Mapping[bytes, Entry]) -> list[DirectFile]:
        """Returns those of the `files`, which are all in one folder, that have a draft of the mover."""
        if not any(name.endswith(b".ranges") for name in present):
            return []
        return [file for file in files if paths.basename(self.ranges_draft_of(file.target)) in present]

    async def remove_sftp_drafts(self, files: Iterable[DirectFile], present: Mapping[bytes, Entry]) -> None:
        if any(name.endswith(b".sent") for name in present):
            for draft in (self.draft_of(file.target) for file in files):
                if paths.basename(draft) in present:
                    await discard(self._destination, draft)

    async def remove_partials(self, files: Iterable[DirectFile], present: Mapping[bytes, Entry]) -> None:
        """Removes rsync's partial copies of `files`, which are all in one folder.

        Other runs of rsync use the same folder for their partial copies. So only our copies are removed, and that
        folder is removed only if it is empty.
        """
        if not ((partials := present.get(PARTIAL_FOLDER)) and partials.kind is Kind.FOLDER):
            return
        for file in filter(is_resumable, files):
            folder, name = paths.split(file.target)
            path = paths.join(folder, PARTIAL_FOLDER + b"/" + name)
            with contextlib.suppress(FileError):
                await remove_as_seen(self._destination, path, await self._destination.stat(path))
            await remove_if_empty(self._destination, paths.join(folder, PARTIAL_FOLDER))

    async def unlock_partials(self, files: Iterable[DirectFile], present: Mapping[bytes, Entry]) -> None:
        """Makes the partial copies of `files` writable.

        rsync 3.2 gives a partial copy the mode of its source, and then cannot resume the copy if it is read-only.
        """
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
        """Removes the temporary files of an rsync that was killed.

        These files have no mark of our job. So a file is removed only if it is new, and is named after a file of this
        round.
        """
        if not files or last.ending is Ending.WHOLE or last.tool is Tool.MOVER or not last.since:
            return
        folder = paths.parent(next(iter(files)).target)
        stems = {paths.basename(file.target).removeprefix(b".")[:200] for file in files}
        for name, entry in list(present.items()):
            found = _RSYNC_TEMPORARY.fullmatch(name)
            is_new = entry.kind is Kind.FILE and entry.mtime >= last.since and not entry.mode & 0o077
            if found and is_new and found[1].removeprefix(b".")[:200] in stems and name not in wanted:
                with contextlib.suppress(FileError):
                    await remove_as_seen(self._destination, paths.join(folder, name), entry)

    async def undo_copy(self, file: DirectFile, copy: Entry, old: Entry | None) -> None:
        """Removes rsync's copy, if it is unchanged since it was listed, and puts back the file that it replaced."""
        if old:
            await put_back(self._destination, file.target + self.old_suffix, file.target, copy)
        else:
            await remove_as_seen(self._destination, file.target, copy)

    async def settle_old(self, file: DirectFile, current: Entry | None, old: Entry | None) -> bool:
        """Restores or removes the old file that rsync has set aside, for a file that has no verified copy.

        Returns False if the old file must stay where it is.
        """
        if not old:
            return True
        if not current:
            await rename_to_free_name(self._destination, file.target + self.old_suffix, file.target)
        elif file.old and old.matches(file.old):
            return await remove_as_seen(self._destination, file.target + self.old_suffix, old)
        elif file.sent and current.matches(file.sent):
            await self.undo_copy(file, current, old)
        else:
            return False
        return True

    async def clear(self, last: Round, files: Iterable[DirectFile]) -> None:
        """Removes the leftovers after the job was cancelled. Files that have arrived are kept."""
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
        await self.remove_sftp_drafts(files, present)
        for file in self.with_ranges_drafts(files, present):
            await discard(self._destination, self.ranges_draft_of(file.target))
        for file in files:
            name = paths.basename(file.target)
            await self.settle_old(file, present.get(name), present.get(name + self.old_suffix))
