"""The hop's part in a pass: it delivers what the cache has, and postpones the rest to a later load."""

from typing import NoReturn

from hpcferry.copy.batches import BatchSender
from hpcferry.copy.decide import Decision
from hpcferry.copy.delivery import Delivery, Result
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.destination.folders import open_copy
from hpcferry.copy.gate.receipts import Receipt
from hpcferry.copy.items import Arrival, Folder, Item, Postponed, TooLittleAtHand
from hpcferry.copy.one_file import TRIES
from hpcferry.copy.tally import Tally
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests, total
from hpcferry.routes.hop.cached_source import Load, surveyed
from hpcferry.routes.hop.hop_log import HopLog, MoveState

KEEPS_CHANGING = "It had arrived, but keeps being removed or changed at the destination."
RETRY_WHEN_QUIET = "Retry when no other program is using the file there."
_DOES_NOT_FIT = (
    "The destination accepts a file only in one piece, and this file did not fit into one load.",
    "Make the cache larger, or copy the file while both sites can be reached.",
)
_CLOCKS_DIFFER_SECONDS = 600  # how much the clocks of one center's hosts may differ


class HopDelivery(Delivery):
    """The delivery of the hop route.

    `proven_apart` is true if a look at both sides at once has shown that they are different folders.
    """

    source: Load

    def __init__(
        self, job: StoredJob, log: HopLog, load: Load, destination: Destination, tally: Tally, *, proven_apart: bool
    ) -> None:
        super().__init__(job.request, load, destination, tally)
        self._log = log
        self._proven_apart = proven_apart
        self._job_began = job.created + destination.manners.clock.ahead_of_ours  # by the destination's clock
        self.batches = BatchSender.if_possible(job.request, load, destination, tally)
        self.has_postponed = False
        self.has_failed_folder = False

    async def open_folder(self, folder: Folder, item: Item) -> dict[bytes, Entry]:
        if not (short_pass := self.source.short_pass):
            return await super().open_folder(folder, item)
        folder.is_postponed = True  # only a whole pass knows whether the folder is complete
        few_names = short_pass.few_names_in(folder.source)
        return await open_copy(folder, item, self.source, self.destination, self.request, few_names=few_names)

    async def carry_out(self, decision: Decision, item: Item) -> Result:
        if item.existing and surveyed(item.entry).unproven:
            reason = "Its folder cannot be written to, so it is not proven that the destination is another disk."
            raise FileError(item.source, f"{reason} It was not changed.", "Copy it instead.")
        return await super().carry_out(decision, item)

    async def send_file(self, item: Item) -> Arrival:
        if item.existing:
            self._require_not_the_source(item, item.existing)
        await self._require_some_data(item)
        copy = self.file_copy(item)
        try:
            return await copy.run()
        except Postponed:
            if copy.setback and not self._may_start_over(item):
                await copy.abort()
                if isinstance(copy.setback, TooLittleAtHand):
                    raise FileError(item.source, *_DOES_NOT_FIT) from None
                raise copy.setback from None
            raise

    def _require_not_the_source(self, item: Item, existing: Entry) -> None:
        """Postpones the item if the existing file at the destination could be the source itself.

        On a shared disk, a very new file could be the source, edited since it was fetched. The next visit to the source
        decides that: if the source has not changed, the existing file is a different file.
        """
        entry = surveyed(item.entry)
        is_very_new = existing.mtime > max(entry.mtime, self._job_began - _CLOCKS_DIFFER_SECONDS)
        if is_very_new and entry.rival != existing.mtime and not (self.request.is_move or self._proven_apart):
            self._log.update(item.source, rival=existing.mtime)
            self._start_over(item, "The file of this name at the destination keeps changing, so it was not replaced.")

    async def _require_some_data(self, item: Item) -> None:
        entry, draft = surveyed(item.entry), self.destination.log.drafts.get(item.target)
        if entry.size and not entry.cached and not (draft and draft.digests):
            if old := item.to_replace:
                if await self.source.changed_parts.left_out_of(item.source, entry):
                    return
                await self.source.changed_parts.hash_old_file(item.source, item.target, old, self.destination.checksums)
            # If the last pass did not ask for this file, its copy was there then, and has been removed since.
            was_asked_for = entry.wanted >= self._log.record.passes
            if not was_asked_for:
                self._start_over(item, KEEPS_CHANGING)
            raise Postponed

    def _start_over(self, item: Item, reason_to_give_up: str) -> NoReturn:
        if self._may_start_over(item):
            raise Postponed
        raise FileError(item.source, reason_to_give_up, RETRY_WHEN_QUIET)

    def _may_start_over(self, item: Item) -> bool:
        """Counts a setback of the file. Returns False if the file has had too many to be tried again."""
        setbacks = surveyed(item.entry).setbacks + 1
        self._log.update(item.source, setbacks=setbacks)
        return setbacks < TRIES

    async def digests_if_equal(self, item: Item) -> Digests | None:
        if surveyed(item.entry).fate is MoveState.DIFFERS:
            return None
        if not self.request.is_move or item.is_behind_link:
            return await super().digests_if_equal(item)
        # The gate compares the source with these digests on the next visit, before it deletes anything.
        destination, size = self.destination, item.entry.size
        digests = await destination.checksums.of(item.target, size, at_site=destination.shell_proven)
        return digests if total(digests) == size else None

    async def delete_source_file(self, receipt: Receipt, *, was_compared: bool) -> None:
        state = MoveState.LOOK_ALIKE if was_compared else MoveState.COPIED
        self._log.note_deletable(receipt.source, state, receipt.digests, receipt.target, receipt.copy_mtime)

    async def delete_source_folder(self, folder: Folder, item: Item) -> None:
        if surveyed(item.entry).fate is not MoveState.KEEPS:
            self._log.update(folder.source, fate=MoveState.COPIED)

    def note_failed(self, item: Item, error: FileError) -> None:
        self._log.update(item.source, error=error.text_about(item.source))
        self.has_failed_folder |= item.entry.kind is Kind.FOLDER

    def note_postponed(self, item: Item) -> None:
        self.has_postponed = True
        job_log = self.destination.log
        for target, draft in list(job_log.drafts.items()):
            if draft.origin == item.source and target != item.target:  # a conflict has changed the target's name
                job_log.forget_parts(target)
        self.source.changed_parts.stop_leaving_out(item.source, item.entry)
        self._log.want_again(item.source)
