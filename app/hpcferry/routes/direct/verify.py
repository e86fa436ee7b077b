"""Verifying a file that the mover, rsync or sftp has sent, and cleaning up if it has not arrived."""

from dataclasses import dataclass

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.gate.remove_at_destination import remove_as_seen
from hpcferry.copy.gate.replacing import rename_into_place
from hpcferry.copy.items import Arrival, Item
from hpcferry.copy.source.live import LiveSource
from hpcferry.endpoints.temporary import discard
from hpcferry.journal.job_log import ConflictDecision
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests, total
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Request
from hpcferry.model.text import shown
from hpcferry.routes.direct.direct_log import DirectFile
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.system.tasks import both

IS_NEW = "It appeared or changed after the transfer began."


@dataclass(frozen=True)
class NotArrived:
    reason: str = ""  # empty if the center has simply not sent the file


class SentFileCheck:
    def __init__(self, request: Request, source: LiveSource, destination: Destination, leftovers: Leftovers) -> None:
        self._request = request
        self._source = source
        self._destination = destination
        self._leftovers = leftovers

    async def after_naming(self, item: Item, file: DirectFile, *, is_checked: bool) -> Arrival | NotArrived:
        """Verifies a file that the mover or rsync was to send, and updates `folder.present` to match the destination.

        Both give the file its final name themselves, and put the old file aside. With `is_checked`, the mover has
        compared the checksums before it logged the file, so only the sizes and times remain to be compared.
        """
        present = item.folder.present
        there, aside = present.get(item.sent_as), present.get(item.sent_as + self._leftovers.old_suffix)
        result = await self._judge(item, file, there, aside, is_checked=is_checked)
        if isinstance(result, NotArrived) and (there or aside):
            present.pop(item.sent_as, None)
            if now := await self._destination.endpoint.find(file.target):
                present[item.sent_as] = now
        return result

    async def _judge(
        self, item: Item, file: DirectFile, there: Entry | None, aside: Entry | None, *, is_checked: bool
    ) -> Arrival | NotArrived:
        is_still_the_old = file.old and there and not aside and there.matches(file.old)  # rsync logs before it renames
        # A lane that is killed may have replaced a file without having logged it.
        is_unlogged = there and aside and not (file.old and there.matches(file.old))
        sent = file.sent or (item.entry if is_unlogged else None)
        if is_still_the_old or not (there and sent and self._is_copy_of(sent, there)):
            if not await self._leftovers.settle_old(file, there, aside):
                self.warn_of_old_file(file)
            return NotArrived()
        if aside and not (file.old and aside.matches(file.old)):
            await self._leftovers.undo_copy(file, there, aside)
            return NotArrived("The file at the destination changed while the new version was being sent.")
        digests: Digests | NotArrived = {}
        if not (is_checked and file.sent and item.entry.matches(file.entry) and self._is_copy_of(item.entry, there)):
            digests = await self._verify(item, file.target, there)
        if not isinstance(digests, NotArrived):
            if aside:
                await remove_as_seen(self._destination.endpoint, file.target + self._leftovers.old_suffix, aside)
            if self._request.chmod and there.mode & 0o777 != item.entry.mode:  # rsync keeps the source's mode
                await self._destination.require_folder(item.folder)
                await self._destination.set_attributes(file.target, item.entry.mode)
            return self._arrival(item, file, there, digests)
        if aside or self._is_copy_of(item.entry, there):
            await self._leftovers.undo_copy(file, there, aside)
        elif file.depth:  # leave our outdated copy in place for now, and record that it may be overwritten
            decision = ConflictDecision(OnConflict.OVERWRITE, item.sent_as, there.size, there.mtime)
            await self._destination.log.note_decision(item.source, decision)
        return digests

    async def after_sftp(self, item: Item, file: DirectFile, *, keep_partial: bool) -> Arrival | NotArrived:
        """Verifies a file that sftp has written under a temporary name, and gives it its final name.

        With `keep_partial`, a partial file is not removed, so that the next round can resume it.
        """
        destination, entry = self._destination, item.entry
        path = self._leftovers.draft_of(file.target)
        if not (draft := item.folder.present.get(paths.basename(path))):
            return NotArrived()
        is_usable = entry.matches(file.entry) and draft.kind is Kind.FILE
        if is_usable and draft.size < entry.size and keep_partial:
            return NotArrived()
        there, failure = item.folder.present.get(item.sent_as), NotArrived()
        if is_usable and (not there or (file.old and there.matches(file.old))):
            await destination.set_attributes(path, entry.mode & 0o777, entry.mtime)
            digests = await self._verify(item, path, Entry(draft.name, Kind.FILE, draft.size, entry.mtime, 0))
            if not isinstance(digests, NotArrived):
                copy, _ = await both(destination.endpoint.stat(path), destination.require_folder(item.folder))
                await rename_into_place(destination, path, file.target, there)
                return self._arrival(item, file, copy, digests)
            failure = digests
        await discard(destination.endpoint, path)
        return failure

    def _is_copy_of(self, source: Entry, there: Entry) -> bool:
        """Whether `there` looks like a copy of `source`: by size, and by time if the destination can set times."""
        manners = self._destination.manners
        same_size = there.kind is Kind.FILE and there.size == source.size
        return manners.looks_alike(source, there) if manners.time_step else same_size

    async def _verify(self, item: Item, path: bytes, copy: Entry) -> Digests | NotArrived:
        source, destination, size = self._source, self._destination, item.entry.size
        if not self._is_copy_of(item.entry, copy):
            return NotArrived(IS_NEW)
        if not self._request.checksums:
            return {}
        wanted, held = await both(
            source.checksums.of(item.source, size, at_site=source.shell_proven),
            destination.checksums.of(path, size, at_site=destination.shell_proven),
        )
        if not (await source.files.stat(item.source)).unchanged_since(item.entry):
            return NotArrived(IS_NEW)
        if wanted != held or total(wanted) != size:
            return NotArrived("The copy's checksum differs from the source's.")
        return wanted

    def _arrival(self, item: Item, file: DirectFile, copy: Entry, digests: Digests) -> Arrival:
        return Arrival(item.entry, file.target, copy.mtime, self._request.how_checked, digests, was_compared=True)

    def warn_of_old_file(self, file: DirectFile) -> None:
        kept = shown(file.target + self._leftovers.old_suffix)
        self._destination.warn(f"The file that {shown(file.target)} replaced is kept as {kept}.")
