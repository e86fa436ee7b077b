"""Deletes the sources of a move. A file is deleted only with a current receipt, and a folder only if it is empty."""

import contextlib
import stat
from collections.abc import Awaitable, Callable, Collection

from hpcferry.copy.checksums import Checksums
from hpcferry.copy.gate.receipts import CopyInspector, Receipt
from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.outcome_log import Deletion
from hpcferry.model.errors import Denied, FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.segments import total
from hpcferry.system.tasks import SharedLookup, all_settled, in_batches

_MAY_CHANGE = stat.S_IWUSR | stat.S_IXUSR


class ReceiptTooOld(Exception):
    """The copy must be checked again, but the destination is unreachable."""


class SourceDiffers(FileError):
    def __init__(self, path: bytes) -> None:
        super().__init__(path, "It changed after it was copied, so it was not deleted.", "Retry to move it as it is.")


class SourceGate:
    """Deletes sources after checking them.

    `named` are the job's sources. Only folders within them are ever made writable.
    """

    def __init__(self, source: Endpoint, sums: Checksums, log: JobLog, named: Collection[bytes]) -> None:
        self._source = source
        self._sums = sums
        self._log = log
        self._named = frozenset(named)
        self._link_check = LinkCheck(source)
        self._unlock = SharedLookup(self._make_writable)

    async def delete(
        self, receipt: Receipt, copies: CopyInspector | None, *, shell_proven: bool, hash_again: bool = True
    ) -> None:
        """Deletes one source. `copies` is None while the destination is out of reach.

        A file can change without a new size or time. So the source is hashed again, unless the caller has just
        hashed it.
        """
        path = receipt.source
        entry = receipt.entry
        if not (copies or receipt.is_current):
            raise ReceiptTooOld
        if entry.kind is Kind.FILE:
            if total(receipt.digests) != entry.size:
                raise SourceDiffers(path)
            if hash_again and await self._sums.differing(path, receipt.digests, entry.size, at_site=shell_proven):
                raise SourceDiffers(path)
        self._log.outcomes.note_deletion(path, Deletion.BEGUN)
        await self._log.flush()
        checks = [self._link_check.require(paths.parent(path)), self._require_unchanged(receipt)]
        await all_settled([*checks, copies.confirm(receipt)] if copies else checks)
        try:
            await self.in_folder(paths.parent(path), lambda: self._source.remove(path, entry.version))
        except NotFound:
            raise
        except FileError as error:
            raise FileError(path, f"It was copied and verified, but could not be deleted. {error.reason}") from error
        self._log.outcomes.note_deletion(path, Deletion.DONE)

    async def _require_unchanged(self, receipt: Receipt) -> None:
        path = receipt.source
        entry = receipt.entry
        now = await self._source.stat(path)
        if now.real_path or not now.unchanged_since(entry):  # a followed link can look like the file that it replaced
            raise SourceDiffers(path)
        if entry.kind is Kind.LINK and await self._source.read_link(path) != receipt.link:
            raise SourceDiffers(path)

    async def remove_emptied(self, folder: bytes) -> None:
        # Record the removal first. Otherwise, after a crash, the job would think that the folder has vanished.
        self._log.known.finish_source(folder)
        await self._log.flush()
        if not (folders := self._source.folders):
            return
        try:
            await self._link_check.require(folder)
            await self.in_folder(paths.parent(folder), lambda: folders.remove_folder(folder))
        except NotFound:
            return
        except FileError as error:
            reason = error.reason if isinstance(error, Denied) else "Something new has appeared in it."
            raise FileError(folder, f"Its contents were moved, but the folder stays. {reason}") from error

    async def in_folder(self, folder: bytes, change: Callable[[], Awaitable[None]]) -> None:
        """Makes a change in a folder. If the folder is the user's own and read-only, it is made writable first.

        `restore_folder_modes` restores the permissions later.
        """
        try:
            await change()
        except Denied:
            if self._named.isdisjoint(paths.lineage(folder)):
                raise
            await self._unlock(folder)
            await change()

    async def _make_writable(self, folder: bytes) -> None:
        entry = await self._source.stat(folder)
        if entry.kind is Kind.FOLDER and entry.mode & _MAY_CHANGE != _MAY_CHANGE:
            await self._log.note_unlocked(folder, entry.mode)
            await set_attributes(self._source, folder, mode=entry.mode | _MAY_CHANGE)


async def restore_folder_modes(source: Endpoint, log: JobLog) -> None:
    """Restores the permissions of the folders that a move has made writable, if they still exist."""
    link_check = LinkCheck(source)

    async def lock(unlocked: tuple[bytes, int]) -> None:
        folder, mode = unlocked
        with contextlib.suppress(FileError):
            await link_check.require(folder)
            if (await source.stat(folder)).mode == mode | _MAY_CHANGE:
                await set_attributes(source, folder, mode=mode)
        log.clear_unlocked(folder)

    await in_batches(lock, await log.unlocked())
