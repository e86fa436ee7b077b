"""The direct route's part in a pass: it verifies what a center has sent, and plans what a center is to send."""

import contextlib
import dataclasses
import enum
from collections.abc import Mapping

from hpcferry.copy.delivery import Result
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.gate.replacing import rename_to_free_name
from hpcferry.copy.items import Arrival, Folder, Item, LinkGroup, Postponed
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.temporary import discard, is_temporary_of_job
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.direct import Tool
from hpcferry.model.jobs.outcomes import Outcome
from hpcferry.model.jobs.request import Request
from hpcferry.model.text import shown
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.direct.verify import IS_NEW, NotArrived, SentFileCheck
from hpcferry.routes.live_pass import LiveDelivery
from hpcferry.routes.rounds.record import Ending, Round
from hpcferry.routes.rounds.starter import work_folder_name
from hpcferry.ssh.direct import logs, scripts
from hpcferry.system.tasks import both

STRAGGLER_BYTES = 100_000_000  # up to this total, streaming missing files is easier than a second login
_LONGEST_NAME = 255


class MissingFiles(enum.Enum):
    """What a pass does with the files that have not arrived."""

    PLAN_FOR_NEXT_ROUND = enum.auto()
    STREAM_A_FEW = enum.auto()  # stream up to STRAGGLER_BYTES in total, and fail the other files
    STREAM_ALL = enum.auto()


class DirectDelivery(LiveDelivery):
    """The delivery of the direct route. `last` is the round that has run before this pass, if any."""

    keeps_hard_links = True

    def __init__(
        self,
        request: Request,
        source: LiveSource,
        destination: Destination,
        tally: Tally,
        log: DirectLog,
        last: Round | None,
        missing_files: MissingFiles,
    ) -> None:
        super().__init__(request, source, destination, tally)
        self._log = log
        self._last = last
        self._missing_files = missing_files
        self._leftovers = Leftovers(destination.endpoint, destination.tag)
        # A round may have broken off because a node crashed, and lost data that the mover had read back from its cache.
        has_mover_finished = last is not None and last.tool is Tool.MOVER and last.ending is Ending.WHOLE
        self._is_checked_already = has_mover_finished and not request.is_move
        self._check = SentFileCheck(request, source, destination, self._leftovers)
        # The keys of these three dicts are source paths.
        self._unchecked: dict[bytes, DirectFile] = {}
        self._lanes: dict[bytes, int] = {}  # the last round's lane of each file that has not arrived
        self._reasons: dict[bytes, str] = {}  # why a file has not arrived
        self._drafts: dict[bytes, set[bytes]] = {}  # by destination folder, the targets that the mover has begun
        self._first_names: dict[LinkGroup, bytes] = {}
        self._bytes_streamed = 0
        self.planned: list[DirectFile] = []

    async def prepare(self) -> None:
        await super().prepare()
        is_hashing_needed = self._last and self.request.checksums and not self._is_checked_already
        if is_hashing_needed and not self.request.is_move:  # a move has proven both shells above
            self.source.shell_proven, _ = await both(self.source.shell_sees_home(), self.destination.prove_shell())

    async def enter_folder(self, item: Item) -> tuple[Folder, list[Entry], dict[bytes, Entry]]:
        """Enters a folder as usual, but leaves out the job's own work folder, which may be inside the source."""
        folder, entries, present = await super().enter_folder(item)
        own_name = work_folder_name(self.destination.tag)
        return folder, [entry for entry in entries if not entry.name.startswith(own_name)], present

    async def finish_folder(self, folder: Folder, item: Item) -> None:
        await self._discard_drafts_in(folder.target)  # this changes the folder's time, so it comes first
        await super().finish_folder(folder, item)

    async def _discard_drafts_in(self, folder: bytes) -> None:
        """Removes the mover's drafts that no new round will continue."""
        for target in self._drafts.pop(folder, ()):
            await discard(self.destination.endpoint, self._leftovers.ranges_draft_of(target))

    # What the last round has sent

    async def sent_outside_the_pass(
        self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]
    ) -> Mapping[bytes, bytes]:
        if not self._last:
            return {}
        file_names = {entry.name for entry in entries if entry.kind is Kind.FILE}
        files = [
            file
            for file in await self._log.earlier(folder.source)
            if file.entry.name in file_names and paths.parent(file.target) == folder.target
        ]
        await self._leftovers.remove_temporaries(self._last, files, present, file_names)
        if self._missing_files is MissingFiles.PLAN_FOR_NEXT_ROUND:
            await self._leftovers.unlock_partials(files, present)
        elif all(entry.name != scripts.PARTIAL_FOLDER for entry in entries):
            await self._leftovers.remove_partials(files, present)
        if begun := self._leftovers.with_ranges_drafts(files, present):
            self._drafts.setdefault(folder.target, set()).update(file.target for file in begun)
        if self._last.tool is not Tool.SFTP:
            await self._leftovers.remove_sftp_drafts(files, present)
        if files:
            folder.present = present
        self._unchecked |= {file.source: file for file in files}
        return {file.entry.name: paths.basename(file.target) for file in files}

    async def check_sent(self, item: Item) -> Result:
        assert self._last
        file = self._unchecked.pop(item.source)
        if self._last.tool is not Tool.SFTP:
            result = await self._check.after_naming(item, file, is_checked=self._is_checked_already)
        else:
            keep_partial = self._missing_files is MissingFiles.PLAN_FOR_NEXT_ROUND
            result = await self._check.after_sftp(item, file, keep_partial=keep_partial)
        self._log.drop(item.source)
        if not isinstance(result, NotArrived):
            return result
        self._reasons[item.source] = result.reason or _complaint_about(item, self._last)
        if file.lane is not None:
            self._lanes[item.source] = file.lane
        return dataclasses.replace(item, sent_as=b"", existing=item.folder.present.get(item.name))

    # What has not arrived

    async def send_file(self, item: Item) -> Arrival:
        reason, lane = self._reasons.pop(item.source, IS_NEW), self._lanes.pop(item.source, None)
        if self._missing_files is MissingFiles.STREAM_ALL or self.request.is_growing_log(item.entry):
            pass
        elif not self._can_be_named(item):
            self.tally.warn("Files whose names rsync or sftp cannot handle are sent through this computer.")
        elif self._missing_files is MissingFiles.PLAN_FOR_NEXT_ROUND:
            await self._plan(item, lane)
            raise Postponed
        elif self._bytes_streamed + item.entry.size <= STRAGGLER_BYTES:
            self._bytes_streamed += item.entry.size
            self.tally.warn("Some files did not arrive directly, so they are now sent through this computer.")
        else:
            await self.destination.space.require_room(item.folder.target)
            raise FileError(item.source, reason, "Retry to send it. This needs one more login.")
        return await super().send_file(item)

    async def _plan(self, item: Item, lane: int | None) -> None:
        source = item.source
        first_name = self._first_names.setdefault(item.link_group, source) if item.link_group else b""
        begun = self._drafts.get(item.folder.target, set())
        streamed = self.destination.log.drafts.get(item.target)
        has_draft = item.target in begun or streamed is not None
        begun.discard(item.target)
        file = DirectFile(
            source, item.target, _depth(item), item.entry, lane, item.to_replace, None, first_name, has_draft
        )
        self._log.plan(file)
        self.planned.append(file)
        if streamed:
            await self._hand_draft_to_mover(item.target, streamed.token)

    async def _hand_draft_to_mover(self, target: bytes, token: bytes) -> None:
        """Lets the mover continue a file that was partly streamed. It compares the draft's data before it uses any."""
        endpoint, log = self.destination.endpoint, self.destination.log
        draft = paths.join(paths.parent(target), endpoint.temporary_name_in(token))
        if not is_temporary_of_job(paths.basename(draft), self.destination.tag):
            return
        # Under its new name, the draft is found only through the file's record. And no late write may reach it.
        await both(log.flush(), endpoint.settle())
        with contextlib.suppress(FileError):  # the end of the pass then removes the draft, and the file starts again
            await set_attributes(endpoint, draft, mode=0o600)
            await rename_to_free_name(endpoint, draft, self._leftovers.ranges_draft_of(target))
            log.clear_draft(target)

    def _can_be_named(self, item: Item) -> bool:
        if item.replace and len(item.name + self._leftovers.old_suffix) > _LONGEST_NAME:
            return False
        return logs.can_recognize_in_log(item.source) and logs.can_recognize_in_log(item.target)

    # Files that the pass has not come across

    async def account_for_the_rest(self) -> bool:
        """Records a failure for the files that were handed to a center, but that the pass could not verify.

        Returns whether any of these files has an unverified copy at the destination.
        """
        if not self._last:
            return False
        for folder in list(self._drafts):
            await self._discard_drafts_in(folder)
        has_unchecked_copies = False
        failed = {outcome.path for outcome in await self.destination.log.outcomes.listed(Outcome.FAILED)}
        for file in await self._log.earlier():
            copy = await self._unchecked_copy_of(file)
            if not copy:
                self._log.drop(file.source)
                await discard(self.destination.endpoint, self._leftovers.draft_of(file.target))
                await discard(self.destination.endpoint, self._leftovers.ranges_draft_of(file.target))
            elif file.old:
                self._check.warn_of_old_file(file)
            has_unchecked_copies |= bool(copy)
            if file.source not in failed and (error := await self._failure_of(file, copy)):
                self.tally.found_failed(file.source, error)
        return has_unchecked_copies

    async def _unchecked_copy_of(self, file: DirectFile) -> bytes | None:
        """Returns the path of the file's unverified copy, or None if there is none.

        An unverified copy is never removed, because the source may no longer exist.
        """
        if not file.sent or await self.destination.log.outcomes.has_arrived(file.source):
            return None
        for path in (self._leftovers.draft_of(file.target), file.target):
            try:
                if await self.destination.endpoint.find(path):
                    return path
            except FileError:
                return path
        return None

    async def _failure_of(self, file: DirectFile, copy: bytes | None) -> FileError | None:
        if copy:
            reason = "The original is gone or cannot be reached, so its copy cannot be verified."
            return FileError(file.source, reason, f"That is {shown(copy)}.")
        try:
            await self.source.files.stat(file.source)
        except FileError as error:
            if isinstance(error, NotFound) and not await self.destination.log.outcomes.has_arrived(file.source):
                return error
        return None


def _complaint_about(item: Item, last: Round) -> str:
    lines = [line for line in last.errors.encode("latin-1").splitlines() if item.entry.name in line]
    return f"The center did not send it. {logs.error_summary(lines[-1]) if lines else ''}".strip()


def _depth(item: Item) -> int:
    """Returns how many names at the end of the source's path are the same in the target's path.

    One rsync command can send all files that share the folders above those names.
    """
    if item.name != item.entry.name:
        return 0
    depth, above = 1, item.folder.item
    while above and above.folder.item and above.name == above.entry.name:
        depth, above = depth + 1, above.folder.item
    return depth
