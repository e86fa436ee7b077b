"""This route's part in a pass: it verifies and names what the center has moved, and plans what it is to move."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.gate.replacing import commit_presigned, rename_into_place
from hpcferry.copy.items import Arrival, Folder, Item, Postponed
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.temporary import temporary_name
from hpcferry.model.errors import ChangedMeanwhile, FileError, Mismatch, NameTaken, NotFound, OutOfSpace, SourceChanged
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests, Segment, total
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.outcomes import Outcome
from hpcferry.model.jobs.request import Request
from hpcferry.routes.live_pass import LiveDelivery
from hpcferry.routes.presigned.launch import metadata_of, upload_of
from hpcferry.routes.presigned.leftovers import discard_file
from hpcferry.routes.presigned.pair import CenterAndStore
from hpcferry.routes.presigned.parts_log import Part, PartsLog, PlannedFile
from hpcferry.routes.rounds.starter import work_folder_name
from hpcferry.ssh.presigned.reports import Problem
from hpcferry.system.tasks import both, in_batches

_ADVICE = "Retry to send it."


@dataclass(frozen=True)
class PassRules:
    """What one pass may do with the files that have not arrived."""

    # Has the center hash a file at the store. It is None if the rest of the job goes through this computer.
    hash_at_center: Callable[[bytes, Entry, Iterable[Segment]], Awaitable[Digests]] | None
    may_plan: bool
    failures: dict[bytes, FileError]  # the files that have failed for good, by their targets; the pass adds to them


class _Incomplete(Exception):
    """A file needs another round. `lost` are the parts that were sent but do not count; None stands for all."""

    def __init__(self, error: FileError, lost: list[Part] | None) -> None:
        self.error = error
        self.lost = lost


class PresignedDelivery(LiveDelivery):
    def __init__(
        self,
        request: Request,
        source: LiveSource,
        destination: Destination,
        tally: Tally,
        log: PartsLog,
        rules: PassRules,
    ) -> None:
        super().__init__(request, source, destination, tally)
        self._pair = CenterAndStore.of(source.files, destination.endpoint)
        self._log = log
        self._rules = rules
        self._unvisited: dict[bytes, dict[bytes, PlannedFile]] = {}  # by the folder and the name of the target
        self.has_planned = False

    async def prepare(self) -> None:
        await super().prepare()
        if self._pair.uploads and not self.request.is_move:  # a move has proven the shell above
            self.source.shell_proven = await self.source.shell_sees_home()
        elif not self.request.is_move:
            await self.destination.prove_shell()

    # Folders

    async def enter_folder(self, item: Item) -> tuple[Folder, list[Entry], dict[bytes, Entry]]:
        """Enters a folder as usual, but leaves out the job's own work folder, which may be inside the source."""
        folder, entries, present = await super().enter_folder(item)
        own_name = work_folder_name(self.destination.tag)
        return folder, [entry for entry in entries if entry.name != own_name], present

    async def sent_outside_the_pass(
        self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]
    ) -> Mapping[bytes, bytes]:
        """Only reads the folder's records. No file has its name yet, so each is decided on as if it were new."""
        if folder.target not in self._unvisited:
            files = await self._log.files_in(folder.target)
            self._unvisited.setdefault(folder.target, {paths.basename(file.target): file for file in files})
        return {}

    async def finish_folder(self, folder: Folder, item: Item) -> None:
        async def discard_if_unwanted(file: PlannedFile) -> None:
            if not await self._why_out_of_reach(file):
                await self._discard(file)

        await in_batches(discard_if_unwanted, list(self._unvisited.pop(folder.target, {}).values()), 64)
        await super().finish_folder(folder, item)

    # Files

    async def send_file(self, item: Item) -> Arrival:
        file = self._unvisited.get(item.folder.target, {}).pop(item.name, None)
        if error := self._rules.failures.get(item.target):
            raise error.with_traceback(None)
        error = FileError(item.source, "It appeared after the transfer began.", _ADVICE)
        if file:
            try:
                return await self._finish(item, file)
            except _Incomplete as incomplete:
                error = incomplete.error
                if incomplete.lost is not None and self._rules.hash_at_center:
                    self._require_another_round(error)
                    self._log.plan_again(file, incomplete.lost)
                    done = total(part.segment for part in file.sent if part not in incomplete.lost)
                    self.tally.set_progress(item, done, item.entry.size)
                    raise Postponed from None
            await self._discard(file)
        # An empty file has no data for the center to move, and the center gives up a file that grows.
        if not (item.entry.size and self._rules.hash_at_center) or self.request.is_growing_log(item.entry):
            return await super().send_file(item)
        if not (self._pair.uploads or item.entry.version):
            reason = "The store reports no version for it, so a change during the transfer would not be noticed."
            raise FileError(item.source, reason, "Send it through this computer (in a script: --route stream).")
        self._require_another_round(error)
        draft = paths.join(item.folder.target, temporary_name(self.destination.tag, b"sent"))
        planned = PlannedFile(item.source, item.target, item.entry, _described(item.to_replace), draft)
        self._log.add(planned, self._pair.presigning.parts_of(item.entry.size))
        raise Postponed

    def _require_another_round(self, error: FileError) -> None:
        if not self._rules.may_plan:
            raise error
        self.has_planned = True

    async def _finish(self, item: Item, file: PlannedFile) -> Arrival:
        """Verifies a file that the center was to move, and gives it its name. Raises `_Incomplete`."""
        entry = item.entry
        has_stale_mode = bool(file.token) and len(file.parts) > 1 and entry.mode != file.entry.mode
        if item.source != file.source or not entry.unchanged_since(file.entry) or has_stale_mode:
            raise _Incomplete(SourceChanged(item.source), None)
        self._require_as_decided(item, file)
        if not file.is_complete:
            raise _Incomplete(await self._why_incomplete(item, file), await self._lost_parts(file))
        await self.destination.require_folder(item.folder)
        copy = await (self._finish_upload(item, file) if self._pair.uploads else self._finish_download(item, file))
        self._log.drop(file)
        self.destination.warn_of_lost_attributes(entry, copy)
        # A move hashes a source at the center once more. At the store, its version shows any change.
        checked, is_at_store = self.request.how_checked, not self._pair.uploads
        return Arrival(entry, item.target, copy.mtime, checked, file.digests, was_compared=is_at_store)

    def _require_as_decided(self, item: Item, file: PlannedFile) -> None:
        """Fails a file once if its name has got other content since it was planned, unless the user was asked again.

        The job's policy for conflicts was chosen for the files that were there at that time.
        """
        if item.to_replace and (now := _described(item.to_replace)) != file.old:
            error = ChangedMeanwhile(item.target) if file.old else NameTaken(item.target)
            file.old = now
            self._log.save_decisions(file)
            if self.request.on_conflict is not OnConflict.ASK:
                self._rules.failures[item.target] = FileError(
                    item.target, error.reason, "Retry to compare the files again."
                )
                raise self._rules.failures[item.target]

    async def _why_incomplete(self, item: Item, file: PlannedFile) -> FileError:
        """Returns why the center has not moved a file. Raises instead if another round cannot help."""
        if not (problem := next((part.problem for part in file.parts if part.problem), None)):
            return FileError(item.source, f"{self._pair.center.label} stopped before it sent this file.", _ADVICE)
        reader = await self.source.files.open_reader(item.source, 1, item.entry.version)
        try:
            await reader.read(0, 1)  # this finds the true reason if the file is private or archived
        finally:
            reader.release()
        error = self._pair.error_for(Problem.parse(problem), item.source)
        if isinstance(error, OutOfSpace):  # the end of the round has reported that, and the user has resumed the job
            return FileError(item.source, error.message, error.advice)
        if not self._pair.uploads:
            await self.destination.space.require_room(item.folder.target)
        return error

    async def _lost_parts(self, file: PlannedFile) -> list[Part] | None:
        if not (self._pair.uploads and file.token):
            return []
        held = await upload_of(self._pair, file, self.destination.tag).still_held(file.versions)
        return None if held is None else [part for part in file.sent if part.number not in held]

    async def _finish_upload(self, item: Item, file: PlannedFile) -> Entry:
        source, size, digests = self.source, item.entry.size, file.digests
        if self.request.checksums:
            now = await source.checksums.of_segments(item.source, list(digests), size, at_site=source.shell_proven)
            if now != digests:
                raise _Incomplete(SourceChanged(item.source), None)
        if not (await source.files.stat(item.source)).unchanged_since(item.entry):
            raise _Incomplete(SourceChanged(item.source), None)

        async def reads_back(path: bytes, entry: Entry) -> bool:
            if entry.kind is not Kind.FILE or entry.size != size:
                return False
            return not self.request.checksums or await self._digests_at_store(path, entry, digests) == digests

        upload = upload_of(self._pair, file, self.destination.tag)
        try:
            copy = await commit_presigned(upload, metadata_of(item.entry), file.versions, item, reads_back)
        except Mismatch as error:
            raise _Incomplete(error, None) from None
        if copy.size != size:
            raise Mismatch(item.target, "size")
        return copy

    async def _finish_download(self, item: Item, file: PlannedFile) -> Entry:
        destination, entry = self.destination, item.entry
        if other_version := [part for part in file.parts if part.version != entry.version]:
            raise _Incomplete(SourceChanged(item.source), other_version)  # not every store obeys If-Match
        draft = await destination.endpoint.find(file.draft)
        if not draft or draft.kind is not Kind.FILE or draft.size != entry.size:
            raise _Incomplete(Mismatch(item.target, "size"), None)
        if self.request.checksums or len(file.parts) > 1:  # the size alone does not show a missing part
            # The draft's name is random, so a shell that finds these bytes under it sees the right file.
            wrong = await destination.checksums.differing(file.draft, file.digests, entry.size, at_site=True)
            if wrong:
                lost = [part for part in file.parts if part.segment in wrong]
                raise _Incomplete(Mismatch(item.target, "checksum"), lost)
        await destination.set_attributes(file.draft, entry.mode & 0o777, entry.mtime)
        copy, _ = await both(destination.endpoint.stat(file.draft), destination.require_folder(item.folder))
        await rename_into_place(destination, file.draft, item.target, item.to_replace)
        return copy

    # Comparing a file with a copy that is there already

    async def _digests_at_store(self, path: bytes, entry: Entry, parts: Iterable[Segment]) -> Digests:
        if self._rules.hash_at_center and entry.version and entry.size:
            return await self._rules.hash_at_center(path, entry, parts)
        side = self.destination if self._pair.uploads else self.source
        return await side.checksums.of_segments(path, list(parts), entry.size, at_site=False)

    async def digests_if_equal(self, item: Item) -> Digests | None:
        assert item.existing
        size, uploads = item.entry.size, self._pair.uploads
        if item.existing.size != size:
            return None
        parts = self._pair.presigning.parts_of(size)
        center = self.source if uploads else self.destination
        center_path, store_path = (item.source, item.target) if uploads else (item.target, item.source)
        # The store comes first, because a move deletes the source without hashing it again.
        at_store = await self._digests_at_store(store_path, item.existing if uploads else item.entry, parts)
        at_center = await center.checksums.of_segments(center_path, parts, size, at_site=center.shell_proven)
        return at_center if at_center == at_store and len(at_center) == len(parts) else None

    # Files that have not got their names

    async def _discard(self, file: PlannedFile) -> None:
        await discard_file(self.destination.endpoint, self._log, file, self.destination.tag)

    async def _why_out_of_reach(self, file: PlannedFile) -> FileError | None:
        """Returns the error if the source of a file cannot be seen, although the file has not arrived."""
        try:
            await self.source.files.stat(file.source)
        except FileError as error:
            return None if await self.destination.log.outcomes.has_arrived(file.source) else error
        return None

    async def account_for_the_rest(self) -> None:
        """After the last pass, keeps only the data that a retry can use, and reports the sources that have gone.

        A whole copy is never removed while its source is missing, because no other copy may exist.
        """
        failed = {outcome.path for outcome in await self.destination.log.outcomes.listed(Outcome.FAILED)}

        async def settle(file: PlannedFile) -> None:
            error = await self._why_out_of_reach(file)
            if error and file.source not in failed:
                if file.is_complete:
                    reason = "The original is gone or cannot be reached, so its copy cannot be verified."
                    error = FileError(
                        file.source, reason, "The copy stays under a temporary name. Restore the original, and retry."
                    )
                self.tally.found_failed(file.source, error)
            is_useless = isinstance(error, NotFound) and not file.is_complete
            will_be_retried = bool(error) or not failed.isdisjoint(paths.lineage(file.source))
            if is_useless or not (will_be_retried and file.sent):
                await self._discard(file)

        await in_batches(settle, await self._log.files(), 64)


def _described(old: Entry | None) -> str:
    return f"{old.kind.value} {old.size} {old.mtime} {old.version.hex()}" if old else ""
