"""One file, through this computer's memory: from its source on the stream route, from the cache on the hop route."""

import asyncio

from hpcferry.copy.destination.attributes import stamp, warn_unkept
from hpcferry.copy.gate.in_place import InPlaceDraft
from hpcferry.copy.gate.removing import remove_to_replace
from hpcferry.copy.items import Item, Postponed, Run
from hpcferry.copy.pump import EndedEarly, pump
from hpcferry.copy.reuse import reuse_old
from hpcferry.copy.within import copy_within, shared_site
from hpcferry.endpoints.base import Writer
from hpcferry.endpoints.temporary import Draft
from hpcferry.journal.job_log import DraftRecord
from hpcferry.model.errors import FileError, Mismatch, NotFound, SourceChanged, WriteFailed
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK, Digests, Segment, segments_of, total, without
from hpcferry.system.tasks import SharedTask, all_to_their_end, both

TRIES = 3
_FRESH_SECONDS = 3
_ZEROS = bytes(BLOCK)
_MUST_FIT_ONE_LOAD = (
    "The destination takes a file only in one go, and this one did not fit into one load.",
    "Give the cache more room, or copy it while both sites answer.",
)


class FileCopy:
    def __init__(self, run: Run, item: Item) -> None:
        self._run, self._item = run, item
        self._source, self._target = item.source, item.target
        earlier, in_order = run.log.drafts.get(self._target), not run.manners.writes_anywhere
        if run.request.in_place:
            earlier = earlier if earlier and earlier.name == item.name else None
            self._draft: Draft = InPlaceDraft(run.destination, self._target, begun=bool(earlier), in_order=in_order)
        else:
            name = earlier.name if earlier else None
            self._draft = Draft(run.destination, self._target, run.tag, name, in_order=in_order)
        # The segments that the draft holds.
        self.digests: Digests = earlier.digests if earlier and item.entry.unchanged_since(earlier.source) else {}
        # A file of one block needs none, unless a load ends inside it or it is written under its final name.
        self._checkpoints = earlier is not None or run.request.in_place
        self._to_remove = item.existing if run.request.in_place and item.replace else None
        self._is_sent = False
        self._lost: FileError | None = None  # why parts that had arrived must come again
        self._reach = 0  # the end of what this try writes

    async def run(self) -> Entry:
        """Returns the copy as it now stands under its final name."""
        try:
            copy = await self._with_retries()
        except FileError as error:
            if isinstance(error, NotFound):
                await self._run.require_disks()
            if not self._is_worth_keeping(error):
                await self._draft.abort()
                self._run.log.clear_draft(self._target)
            elif draft := self._run.log.drafts.get(self._target):
                draft.digests = self.digests
            if error.path == self._draft.path:
                raise FileError(self._target, error.reason, error.advice) from error
            raise
        self._run.log.clear_draft(self._target)
        return copy

    def _is_worth_keeping(self, error: FileError) -> bool:
        """After a failed read, the part that has arrived is as good as before, and a retry goes on from it."""
        spoiled = isinstance(error, SourceChanged | Mismatch | WriteFailed | NotFound)
        return self._checkpoints and bool(self.digests) and not spoiled and not self._is_sent

    async def _with_retries(self) -> Entry:
        if self._item.entry.size > 16 * BLOCK and not self._run.relay and self._run.age > _FRESH_SECONDS:
            await self._look_again()  # the scan may be hours old
        if not self.digests:
            self.digests = await reuse_old(self._run, self._item, self._draft)
        for tried in range(1, TRIES + 1):
            try:
                return await self._copy(first_try=tried == 1)
            except Postponed:
                if self._lost and self._run.relay and not self._run.relay.set_back(self._item):
                    raise self._lost from None
                raise
            except (SourceChanged, Mismatch, WriteFailed) as error:
                if isinstance(error, Mismatch):
                    self._lost = error
                if isinstance(error, WriteFailed):
                    await self._run.space.after_failure(self._item.folder.target)
                if tried == TRIES:
                    raise
                if isinstance(error, SourceChanged):
                    self.digests = {}
                    await asyncio.sleep(tried - 1)
                    await self._look_again()
        raise AssertionError

    async def _copy(self, *, first_try: bool) -> Entry:
        run, entry = self._run, self._item.entry
        young = run.source_clock.is_recent(entry.mtime)
        held = await self._keep_what_is_held()
        kept = dict(self.digests)
        missing = without(segments_of(entry.size), kept)
        at_hand = await run.relay.at_hand(self._item, missing) if run.relay else missing
        if at_hand != missing and not run.manners.writes_anywhere:
            self._lost = FileError(self._source, *_MUST_FIT_ONE_LOAD)
            raise Postponed
        self._checkpoints |= entry.size > BLOCK or at_hand != missing
        if at_hand and self._to_remove:
            await self._make_room(self._to_remove, at_hand[0])
        if self._checkpoints and not self._to_remove:
            run.log.note_draft(self._target, DraftRecord(self._draft.name, entry, self._source, self.digests))
        if run.request.in_place:  # or after a crash, nothing would say that the file under this name is incomplete
            await run.log.flush()
        if at_hand and first_try and (site := await shared_site(run, self._item)):
            await (await self._draft.begin(0, resume=bool(kept))).close()
            await copy_within(run, site, self._item, self._draft, at_hand, self._copied_within)
        elif at_hand:
            await self._send(at_hand, held, resume=bool(kept))
        if at_hand != missing:
            raise Postponed

        checks = [] if run.relay else [self._check_source(kept, young)]  # a load was checked when it was fetched
        if run.request.checksums or kept:
            checks.append(self._check_contents())
        await all_to_their_end(checks)  # both sites hash at once, and a changed source counts first
        self._is_sent = True
        # After the close, since parallel file systems set the time again when they flush.
        await stamp(run, self._draft.path, entry.mode & 0o777, entry.mtime)
        copy, _ = await both(self._check_size(), run.require_folder(self._item.folder))
        if not run.request.in_place:
            await self._give_it_its_name(copy)
        return copy

    async def _make_room(self, old: Entry, first: Segment) -> None:
        """Writing in place deletes the old file first, but not before the new one has shown that it can be read."""
        reader = await self._run.source.open_reader(self._source, first.size)
        try:
            await reader.read(first.start, min(1, first.size))
        finally:
            reader.release()
        await remove_to_replace(self._run.destination, self._target, old)
        self._to_remove = None

    async def _give_it_its_name(self, copy: Entry) -> None:
        run, item = self._run, self._item
        if self._checkpoints:  # or after a crash, a large file would be read once more to learn whose copy it is
            run.log.outcomes.note_arrival(item.folder.source, item.entry, copy.mtime, run.how_checked, named=False)
            await run.log.flush()
        try:
            await run.replacer.put_in_place(self._draft.path, self._target, item.existing if item.replace else None)
        except FileError:
            run.log.outcomes.forget(self._source)
            raise

    async def _send(self, segments: list[Segment], held: int, *, resume: bool) -> None:
        run, size, self._reach = self._run, self._item.entry.size, segments[-1].end
        far = len(segments) > 1 and any([(await one.capacity()).is_far for one in (run.source, run.destination)])
        reader = await run.source.open_reader(self._source, size)
        opening = SharedTask(self._draft.begin(size, resume=resume))  # while the first blocks are read

        async def write(offset: int, data: bytes) -> None:
            await self._write(await opening.result(), offset, data, held)

        try:
            await pump(reader, segments, run.services.budget, write, self._checkpoint, far=far)
            await (await opening.result()).close()
        except (FileError, EndedEarly) as error:
            await asyncio.wait([opening.task])  # or the draft could come into being after its removal
            if isinstance(error, EndedEarly):
                raise SourceChanged(self._source) from None
            raise
        finally:
            reader.release()
            opening.abandon(lambda writer: writer.release())

    async def _keep_what_is_held(self) -> int:
        """Trust earlier segments only as far as the draft still reaches. Returns its size."""
        before, size = self.digests, self._item.entry.size
        if not self._run.manners.writes_anywhere:
            before = {}
        held = (await self._draft.held() or 0) if before else 0
        self.digests = {one: digest for one, digest in before.items() if one.end <= held <= size and one.size}
        if total(self.digests) < total(before):
            self._lost = self._lost or Mismatch(self._source, "size")
        self._credit(total(self.digests) - self._item.credited)
        return held if self.digests else 0

    async def _write(self, writer: Writer, offset: int, data: bytes, held: int) -> None:
        tally, size = self._run.tally, len(data)
        if offset >= held and size >= 4096 and _ZEROS.startswith(data) and self._run.manners.writes_anywhere:
            # Leave a hole. The very last byte is written, to give the file its length.
            offset, data = offset + size - 1, b"\0" if offset + size == self._reach else b""
        if data:
            await writer.write(offset, data)
        tally.bytes_sent += len(data)
        tally.bytes_carried += size
        self._credit(size)

    def _copied_within(self, segment: Segment, digest: bytes | None) -> None:
        self._run.tally.bytes_carried += segment.size
        self._credit(segment.size)
        if digest:
            self._checkpoint(segment, digest)

    def _credit(self, size: int) -> None:
        self._item.credited += size
        self._run.tally.counts.bytes_done += size

    def _checkpoint(self, segment: Segment, digest: bytes) -> None:
        self.digests[segment] = digest
        if self._checkpoints:
            self._run.log.note_segment(self._draft.name, segment, digest)

    async def _check_source(self, kept: Digests, young: bool) -> None:
        run, size = self._run, self._item.entry.size
        changed = not (await run.source.stat(self._source)).unchanged_since(self._item.entry)
        if not changed and young and run.request.checksums:
            # A copy, since the check of the contents runs beside this one and drops segments.
            changed = bool(await run.source_sums.differing(self._source, dict(self.digests), size, in_place=True))
        elif not changed and kept:
            # Only where it costs no traffic: reading the source again would undo the gain of resuming.
            now = await run.source_sums.in_place(self._source, list(kept), size)
            changed = now is not None and now != kept
        if changed:
            raise SourceChanged(self._source)

    async def _check_contents(self) -> None:
        run, size = self._run, self._item.entry.size
        # A draft's name is random, so a shell that finds these bytes under it sees the right file.
        trust_shell = not run.request.in_place or run.destination_shell_proven
        if wrong := await run.destination_sums.differing(self._draft.path, self.digests, size, in_place=trust_shell):
            for segment in wrong:
                del self.digests[segment]
            raise Mismatch(self._source, "checksum")

    async def _check_size(self) -> Entry:
        copy, entry = await self._run.destination.stat(self._draft.path), self._item.entry
        if copy.kind is not Kind.FILE or copy.size != entry.size:
            raise Mismatch(self._source, "size")
        if not self._run.manners.keeps_time(entry.mtime, copy.mtime):
            warn_unkept(self._run, "times")
        if copy.mode & 0o777 != entry.mode & 0o777 and self._run.destination.has_permission_bits:
            warn_unkept(self._run, "permissions")
        return copy

    async def _look_again(self) -> None:
        item, now = self._item, await self._run.source.stat(self._source)
        if now.kind is not Kind.FILE:
            raise FileError(self._source, "It is no longer a plain file.", "Retry to copy it as it is now.")
        if not now.unchanged_since(item.entry):
            self.digests = {}
        self._run.tally.counts.bytes_total += now.size - item.entry.size
        item.entry = now
