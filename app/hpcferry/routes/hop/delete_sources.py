"""The part of a move that happens back at the source: deleting what has arrived and is still unchanged."""

from hpcferry.copy.gate.delete_sources import ReceiptTooOld, SourceDiffers
from hpcferry.copy.gate.receipts import CopyChanged, CopyInspector
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.outcome_log import Deletion
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError, NotFound
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.hop_log import HopLog, MoveState, SurveyedEntry
from hpcferry.routes.hop.last_look import LastLook
from hpcferry.system.tasks import SharedLookup, for_each, in_batches

_AT_ONCE = 128


class SourceDeletion:
    def __init__(self, source: LiveSource, job: StoredJob, log: HopLog, tally: Tally) -> None:
        self._source = source
        self._job = job
        self._log = log
        self._tally = tally
        self._link_check = LinkCheck(source.files)
        self._is_marked = SharedLookup[bytes, bool](lambda folder: markers.is_still_in(source.files, folder, job.tag))

    async def delete_files(self, last_look: LastLook, copies: CopyInspector | None) -> None:
        """Deletes the source files whose copies have arrived.

        This stops when the last look at the copies is no longer current. The remaining sources are not deleted yet.
        """
        await self._source.prove_shell()
        at_once = min(_AT_ONCE, (await self._source.files.capacity()).files)
        await for_each(
            self._log.to_delete(),
            lambda file: self._delete(file, last_look, copies),
            at_once,
            until=lambda: not last_look.is_current,
        )

    async def _delete(self, file: SurveyedEntry, last_look: LastLook, copies: CopyInspector | None) -> None:
        source, outcomes = self._source, self._job.log.outcomes
        try:
            await self._require_proven_apart(file)
            await source.gate.delete(last_look.receipt_for(file), copies, shell_proven=source.shell_proven)
        except NotFound:  # the source was deleted just before a crash, or by someone else
            outcomes.note_deletion(file.path, Deletion.DONE)
            self._log.drop(file.path)
        except (ReceiptTooOld, CopyChanged):
            last_look.forget()
        except FileError as error:
            if isinstance(error, SourceDiffers) and file.fate is MoveState.LOOK_ALIKE and file.sent:
                outcomes.forget(file.path)  # the file at the destination looked equal, but its data differs
                self._log.update(file.path, fate=MoveState.DIFFERS, wanted=self._log.record.passes)
            else:
                self._log.update(file.path, fate=MoveState.OPEN, error=error.reason_and_advice)
                self._tally.failed_after_all(file.path, error, file)
        else:
            self._log.drop(file.path)

    async def _require_proven_apart(self, file: SurveyedEntry) -> None:
        try:
            await self._link_check.require(file.folder)
        except NotFound:
            await self._source.require_present()
            raise FileError(file.path, "Its copy has arrived, but its folder at the source has gone.") from None
        # The marker must still be there, unless the file is `unproven`, which means that its folder never got one.
        # An unproven file was copied only if its name was free, so its copy cannot be the source itself.
        if not (file.unproven or await self._is_marked(file.folder)):
            await self._source.require_present()
            reason = (
                "It was not deleted. "
                "A test file must prove that source and destination are different folders, and that file is gone."
            )
            raise FileError(file.path, reason, "Retry to repeat that test.")

    async def remove_folders(self) -> None:
        """Removes the markers, and then the emptied folders from the deepest up."""
        log, gate = self._log, self._source.gate
        await markers.remove_all(self._source.files, gate, self._job, log)
        by_depth: dict[int, list[bytes]] = {}
        async for folder in log.folders():
            if folder.fate is MoveState.COPIED:
                by_depth.setdefault(folder.path.count(b"/"), []).append(folder.path)

        async def remove(path: bytes) -> None:
            try:
                if not await log.holds_more_than(path, 0):
                    await gate.remove_emptied(path)
                    log.drop(path)
            except FileError as error:
                self._tally.found_failed(path, error)

        for depth in sorted(by_depth, reverse=True):
            await in_batches(remove, by_depth[depth], _AT_ONCE)
