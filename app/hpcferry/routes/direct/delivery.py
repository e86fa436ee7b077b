"""The direct route's part in a pass: it verifies what a center has sent, and collects what is to be sent."""

import enum

from hpcferry.copy.checksums import shell_sees
from hpcferry.copy.destination.attributes import stamp
from hpcferry.copy.gate.removing import remove_as_seen
from hpcferry.copy.items import Folder, Item, Postponed, Run
from hpcferry.endpoints.temporary import discard
from hpcferry.journal.job_log import ConflictDecision
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests, total
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.direct import Tool
from hpcferry.model.jobs.outcomes import Outcome
from hpcferry.model.text import shown
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog, Round
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.direct.pair import work_folder_name
from hpcferry.ssh.direct import logs, scripts
from hpcferry.system.tasks import both

STRAGGLER_BYTES = 100_000_000  # less trouble through this computer than a second login
_LONGEST_NAME = 255
_NEW = "It appeared or changed after the transfer began."


class Rest(enum.Enum):
    """What becomes of files that have not arrived."""

    NEXT_ROUND = enum.auto()
    STRAGGLERS = enum.auto()  # a few go through this computer, and the others fail
    STREAM = enum.auto()


class DirectCarrier:
    def __init__(self, run: Run, log: DirectLog, last: Round | None, rest: Rest) -> None:
        self._run, self._log, self._last, self._rest = run, log, last, rest
        self._leftovers = Leftovers(run.destination, run.tag)
        self._handed: dict[bytes, DirectFile] = {}  # by source, until it is looked at
        self._lanes: dict[bytes, int] = {}
        self._reasons: dict[bytes, str] = {}
        self._streamed = 0
        log.begin_pass()

    async def prepare(self) -> None:
        run = self._run
        if self._last and run.request.checksums and not run.moving:  # a move has made its own proofs
            run.source_shell_proven, run.destination_shell_proven = await both(
                run.source_shell_is_sound(),
                shell_sees(run.destination, run.request.destination.path, run.tag),
            )

    async def enter(self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]) -> dict[bytes, bytes]:
        if not self._last:
            return {}
        files = {entry.name for entry in entries if entry.kind is Kind.FILE}
        cargo = [one for one in await self._log.earlier(folder.source) if one.entry.name in files]
        cargo = [one for one in cargo if paths.parent(one.target) == folder.target]
        await self._leftovers.remove_temporaries(self._last, cargo, present, files)
        if self._rest is Rest.NEXT_ROUND:
            await self._leftovers.unlock_partials(cargo, present)
        elif scripts.PARTIAL_FOLDER not in {entry.name for entry in entries}:
            await self._leftovers.remove_partials(cargo, present)
        if cargo:
            folder.present = present
        self._handed |= {one.source: one for one in cargo}
        return {one.entry.name: paths.basename(one.target) for one in cargo}

    async def adopt(self, item: Item) -> tuple[Digests, int] | None:
        cargo = self._handed.pop(item.source)
        assert self._last
        adopted = await (self._from_rsync if self._last.tool is Tool.RSYNC else self._from_sftp)(item, cargo)
        self._log.drop(item.source)
        if adopted is None:
            self._reasons.setdefault(item.source, self._complaint_about(item))
            if cargo.lane is not None:
                self._lanes[item.source] = cargo.lane
        return adopted

    def _is_copy_of(self, source: Entry, there: Entry) -> bool:
        """By size, and by time where the destination can set one."""
        manners = self._run.manners
        same_size = there.kind is Kind.FILE and there.size == source.size
        return manners.looks_alike(source, there) if manners.time_step else same_size

    def owns(self, name: bytes) -> bool:
        return name == work_folder_name(self._run.tag)

    def _complaint_about(self, item: Item) -> str:
        assert self._last
        lines = [line for line in self._last.errors.encode("latin-1").splitlines() if item.entry.name in line]
        return f"The center did not send it. {logs.last_words(lines[-1]) if lines else ''}".strip()

    async def _from_rsync(self, item: Item, cargo: DirectFile) -> tuple[Digests, int] | None:
        run, present = self._run, item.folder.present
        there, old = present.get(item.name), present.get(item.name + self._leftovers.old_suffix)
        still_the_old = cargo.old and there and not old and there.matches(cargo.old)  # the log runs ahead of the disk
        if not (there and cargo.sent and self._is_copy_of(cargo.sent, there)) or still_the_old:
            if not await self._leftovers.settle_old(cargo, there, old):
                self._warn_of_old(cargo)
        elif old and not (cargo.old and old.matches(cargo.old)):
            await self._leftovers.take_back(cargo, there, old)
            self._reasons[item.source] = "The file at the destination changed while its replacement was on the way."
        elif (digests := await self._verified(item, cargo.target, there)) is not None:
            if old:
                await remove_as_seen(run.destination, cargo.target + self._leftovers.old_suffix, old)
            return digests, there.mtime
        elif old or self._is_copy_of(item.entry, there):
            await self._leftovers.take_back(cargo, there, old)
        elif cargo.depth:  # it may be of use meanwhile, but it is ours to replace
            await run.log.note_decision(
                item.source, ConflictDecision(OnConflict.OVERWRITE, item.name, there.size, there.mtime)
            )
        if old or there:
            present.pop(item.name, None)
            if now := await run.destination.find(cargo.target):
                present[item.name] = now
        return None

    async def _from_sftp(self, item: Item, cargo: DirectFile) -> tuple[Digests, int] | None:
        run, path = self._run, self._leftovers.draft_of(cargo.target)
        if not (draft := item.folder.present.get(paths.basename(path))):
            return None
        unchanged = item.entry.matches(cargo.entry) and draft.kind is Kind.FILE
        if unchanged and draft.size < item.entry.size and self._rest is Rest.NEXT_ROUND:
            return None  # sftp goes on from there
        there = item.folder.present.get(item.name)
        if unchanged and (not there or (cargo.old and there.matches(cargo.old))):
            await stamp(run, path, item.entry.mode & 0o777, item.entry.mtime)
            copy = Entry(draft.name, Kind.FILE, draft.size, item.entry.mtime, 0)
            if (digests := await self._verified(item, path, copy)) is not None:
                copy, _ = await both(run.destination.stat(path), run.require_folder(item.folder))
                await run.replacer.put_in_place(path, cargo.target, there)
                return digests, copy.mtime
        await discard(run.destination, path)
        return None

    async def _verified(self, item: Item, path: bytes, copy: Entry) -> Digests | None:
        run, size, digests = self._run, item.entry.size, Digests()
        if not self._is_copy_of(item.entry, copy):
            self._reasons[item.source] = _NEW
            return None
        if run.request.checksums:
            digests, held = await both(
                run.source_sums.of(item.source, size, in_place=run.source_shell_proven),
                run.destination_sums.of(path, size, in_place=run.destination_shell_proven),
            )
            unchanged = (await run.source.stat(item.source)).unchanged_since(item.entry)
            if digests != held or total(digests) != size or not unchanged:
                self._reasons[item.source] = "The copy's checksum differs from the source's." if unchanged else _NEW
                return None
        return digests

    def _warn_of_old(self, cargo: DirectFile) -> None:
        kept = shown(cargo.target + self._leftovers.old_suffix)
        self._run.tally.warn(f"The file that {shown(cargo.target)} replaced is kept as {kept}.")

    async def send(self, item: Item) -> None:
        run, reason, lane = self._run, self._reasons.pop(item.source, _NEW), self._lanes.pop(item.source, None)
        if self._rest is Rest.STREAM:
            return
        if not self._can_name(item):
            run.tally.warn("Files with names that rsync or sftp cannot be given go through this computer.")
        elif self._rest is Rest.NEXT_ROUND:
            old = item.existing if item.replace else None
            self._log.plan(DirectFile(item.source, item.target, _depth(item), item.entry, lane, old, None))
            raise Postponed
        elif self._streamed + item.entry.size <= STRAGGLER_BYTES:
            self._streamed += item.entry.size
            run.tally.warn("Some files did not arrive directly, and are tried through this computer.")
        else:
            await run.space.after_failure(item.folder.target)
            raise FileError(item.source, reason, "Retry to send it, with one more login.")

    def _can_name(self, item: Item) -> bool:
        if item.replace and len(item.name + self._leftovers.old_suffix) > _LONGEST_NAME:
            return False
        return logs.can_tell(item.source) and logs.can_tell(item.target)

    async def finish(self) -> bool:
        """For files that were handed over and not verified. Returns whether any has to be looked at again."""
        run, unchecked = self._run, False
        failed = {one.path for one in await run.log.outcomes.listed(Outcome.FAILED)}
        for cargo in await self._log.earlier() if self._last else ():
            copy = await self._copy_of(cargo)
            if copy and cargo.old:
                self._warn_of_old(cargo)
            if not copy:
                self._log.drop(cargo.source)
                await discard(run.destination, self._leftovers.draft_of(cargo.target))
            unchecked |= bool(copy)
            if cargo.source not in failed and (error := await self._what_became_of(cargo, copy)):
                run.tally.found(0)
                run.tally.failed(cargo.source, 0, error)
        return unchecked

    async def _copy_of(self, cargo: DirectFile) -> bytes | None:
        """It may be the only one."""
        if not cargo.sent or await self._run.log.outcomes.has_arrived(cargo.source):
            return None
        for path in (self._leftovers.draft_of(cargo.target), cargo.target):
            try:
                if await self._run.destination.find(path):
                    return path
            except FileError:
                return path
        return None

    async def _what_became_of(self, cargo: DirectFile, copy: bytes | None) -> FileError | None:
        try:
            await self._run.source.stat(cargo.source)
        except NotFound as error:
            if not copy:
                return None if await self._run.log.outcomes.has_arrived(cargo.source) else error
        except FileError:
            pass
        if not copy:
            return None
        return FileError(
            cargo.source, "It is gone or out of reach, so its copy cannot be verified.", f"That is {shown(copy)}."
        )


def _depth(item: Item) -> int:
    """A batch begins at a folder that was named, or that has another name at the destination."""
    if item.name != item.entry.name:
        return 0
    depth, above = 1, item.folder.item
    while above and above.folder.item and above.name == above.entry.name:
        depth, above = depth + 1, above.folder.item
    return depth


def top_of(path: bytes, depth: int) -> bytes:
    return path.rsplit(b"/", depth)[0] or b"/"
