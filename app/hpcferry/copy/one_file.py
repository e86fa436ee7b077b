"""The copy of one file through this computer's memory. Begin reading at `FileCopy._try_once`."""

import asyncio

from hpcferry.copy.checkpoints import Checkpoints
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.draft_check import WORTH_CHECKING_EARLY, DraftCheck
from hpcferry.copy.gate.replacing import give_final_name, make_room_in_place
from hpcferry.copy.items import Arrival, Item, Postponed, TooLittleAtHand
from hpcferry.copy.pump import EndedEarly, pump
from hpcferry.copy.reuse_and_server_copy import reuse_old_file, server_copier
from hpcferry.copy.source.base import PassSource, require_both_sides
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.upload import Metadata, PartPlan
from hpcferry.model.errors import FileError, Mismatch, NotFound, SourceChanged, WriteFailed
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK, Digests, Segment, total
from hpcferry.model.jobs.job_files import Step
from hpcferry.model.jobs.request import Request, how_checked
from hpcferry.system.tasks import all_settled, both, each_of, for_each

TRIES = 3
_WORTH_A_NEW_LOOK = 16 * BLOCK
_HUGE_PARTS_AT_ONCE = 4


class FileCopy:
    def __init__(
        self, item: Item, source: PassSource, destination: Destination, tally: Tally, request: Request
    ) -> None:
        self._item = item
        self._entry = item.entry  # the source as it was last seen
        self._source = source
        self._destination = destination
        self._tally = tally
        self._request = request
        self._checksums = request.checksums
        self._checkpoints = Checkpoints(item, destination.log)
        self._upload = destination.endpoint.begin(item.target, destination.rules, self._checkpoints.upload_token)
        self._is_in_place = self._upload.readable_at == item.target
        # A move checks the whole copy just before its source is deleted, and not hours earlier.
        self._may_check_early = self._upload.shows_parts_at_once and not (self._is_in_place or request.is_move)
        self._in_the_way = item.to_replace if self._is_in_place else None
        self._is_verified = False
        self.setback: FileError | None = None  # the error that forces data to be sent again

    async def _try_once(self, *, is_first_try: bool) -> Entry:
        """Sends what is missing, verifies the whole file, and gives it its final name. Returns the copy."""
        item, entry = self._item, self._entry
        was_recent = self._source.is_recent(entry)

        plan = await self._resume_upload()
        resumed_parts = {part: digest for part, digest in self._checkpoints.digests.items() if digest}
        must_check = self._checksums or bool(plan.held)
        check = DraftCheck(item.source, entry.size, self._source, self._destination.checksums, self._checkpoints)
        parts = await self._parts_to_send(plan)
        is_complete = parts == plan.missing

        await self._begin_checkpoints(parts, is_complete=is_complete)
        if parts and not (is_first_try and await self._copy_at_the_server(parts)):
            sending = self._send(parts, plan, is_first_try=is_first_try, must_hash=was_recent and self._checksums)
            draft = self._upload.readable_at
            is_early = must_check and is_complete and self._may_check_early and entry.size > WORTH_CHECKING_EARLY
            await (check.run_beside(sending, draft) if draft and is_early else sending)
        if not is_complete:
            raise Postponed  # the source has only some of the data now, and a later pass sends the rest

        self._set_step(Step.FINISHING)
        await self._upload.complete()

        # Both sites hash at the same time. If both checks fail, the error about the changed source is raised.
        sent_parts = dict(self._checkpoints.digests) if was_recent and self._checksums else {}
        checks = [self._source.require_unchanged(item.source, entry, resumed_parts, sent_parts)]
        if must_check:
            self._set_step(Step.VERIFYING)
            checks.append(self._require_equal_checksums(check))
        await all_settled(checks)
        self._is_verified = True

        self._set_step(Step.FINISHING)
        sealed, _ = await both(self._upload.seal(), self._destination.require_folder(item.folder))
        if sealed:
            self._require_right_size(sealed)
            await self._note_arrival_ahead(sealed)
        copy = await give_final_name(self._upload, item, sealed, self._destination.log)
        self._require_right_size(copy)
        return copy

    def _set_step(self, step: Step) -> None:
        self._tally.activity.set_step(self._item, step)

    # Trying again

    async def run(self) -> Arrival:
        try:
            copy = await self._try_repeatedly()
        except FileError as error:
            if isinstance(error, NotFound):
                await require_both_sides(self._source, self._destination)
            if not self._is_worth_keeping_after(error):
                await self.abort()
            if error.path == self._upload.readable_at:  # the name of a temporary file means nothing to the user
                raise FileError(self._item.target, error.reason, error.advice) from error
            raise
        self._checkpoints.remove()
        self._destination.warn_of_lost_attributes(self._entry, copy)
        checked = how_checked(checksums=self._checksums)
        return Arrival(self._entry, self._item.target, copy.mtime, checked, self._checkpoints.digests)

    async def abort(self) -> None:
        await self._upload.abort()
        self._checkpoints.remove()

    def _is_worth_keeping_after(self, error: FileError) -> bool:
        """Returns whether to keep the unfinished upload after an error, so that a retry can resume it.

        After a failed read, for example, the parts that have arrived are still correct.
        """
        spoils_the_parts = isinstance(error, SourceChanged | Mismatch | WriteFailed | NotFound)
        has_parts = self._checkpoints.are_stored and bool(self._checkpoints.digests)
        return has_parts and not spoils_the_parts and not self._is_verified

    async def _try_repeatedly(self) -> Entry:
        if self._entry.size > _WORTH_A_NEW_LOOK:
            await self._look_at_source_again()  # the listing may be hours old
        if not self._checkpoints.digests:
            if self._item.to_replace:
                self._set_step(Step.COMPARING)
            is_log = self._request.is_growing_log(self._entry)
            same = await reuse_old_file(
                self._item, self._entry, self._source, self._destination, self._upload, is_log=is_log
            )
            for part, digest in same.items():
                self._checkpoints.remember(part, digest, b"")
        for number in range(1, TRIES):
            try:
                return await self._try_once(is_first_try=number == 1)
            except Mismatch as error:
                self.setback = error
            except WriteFailed:
                await self._destination.space.require_room(self._item.folder.target)
            except SourceChanged:
                self._checkpoints.forget_all()
                await asyncio.sleep(number - 1)
                await self._look_at_source_again()
        try:
            return await self._try_once(is_first_try=False)
        except WriteFailed:
            await self._destination.space.require_room(self._item.folder.target)
            raise

    async def _look_at_source_again(self) -> None:
        now = await self._source.files.stat(self._item.source)
        if now.kind is not Kind.FILE:
            raise FileError(self._item.source, "It is no longer a regular file.", "Retry to copy it as it is now.")
        if not now.unchanged_since(self._entry):
            self._checkpoints.forget_all()
        self._tally.resize(self._item, now.size - self._entry.size)
        self._entry = self._request.with_mode_of_copy(now)

    # The steps of one try

    async def _resume_upload(self) -> PartPlan:
        """Starts or resumes the upload. Parts sent earlier are used only if the destination still has them."""
        self._set_step(Step.PREPARING)
        entry, checkpoints = self._entry, self._checkpoints
        metadata = Metadata(entry.size, entry.mode & 0o777, entry.mtime)
        plan = await self._upload.start(metadata, checkpoints.part_tokens)
        if total(plan.held) < total(checkpoints.digests) and not plan.in_one_go:
            self.setback = self.setback or Mismatch(self._item.source, "size")
        checkpoints.keep_only(plan.held)
        self._tally.set_progress(self._item, total(plan.held), entry.size)
        return plan

    async def _parts_to_send(self, plan: PartPlan) -> list[Segment]:
        at_hand = await self._source.at_hand(self._item.source, self._entry, plan.missing)
        parts = plan.sendable(at_hand)
        if not parts and (plan.in_one_go or at_hand):
            self.setback = TooLittleAtHand(self._item.source)
        return parts

    async def _begin_checkpoints(self, parts: list[Segment], *, is_complete: bool) -> None:
        if parts and self._in_the_way:
            await make_room_in_place(self._item, self._in_the_way, self._source.files, parts[0], self._destination)
            self._in_the_way = None
        # Checkpoints are stored except for a small file that is sent in one step, which is cheap to send again.
        is_needed = self._checkpoints.are_stored or self._entry.size > BLOCK or not is_complete or self._is_in_place
        if is_needed and not self._in_the_way:
            self._checkpoints.store(self._upload.token, self._entry)
        # An upload without a temporary file can be found after a crash only by its record, so write the record now.
        if self._is_in_place or (self._checkpoints.are_stored and not self._upload.readable_at):
            await self._destination.log.flush()

    async def _copy_at_the_server(self, parts: list[Segment]) -> bool:
        """Asks the site to copy the parts by itself. Returns False if the data must pass through this computer."""
        copier = await server_copier(self._entry, self._source, self._destination, checksums=self._checksums)
        if copier:
            self._set_step(Step.COPYING_AT_SITE)
            async for part, digest, token in copier.copy(self._item.source, self._entry.size, parts, self._upload):
                self._tally.advance(self._item, part.size, bytes_sent=0)
                if digest:
                    self._checkpoints.add(part, digest, token)
        return copier is not None

    def _must_hash_while_sending(self) -> bool:
        """Whether this computer must hash the next part. If not, `DraftCheck` has the source hash it when needed."""
        if not self._may_check_early:
            return True
        if not self._checksums:  # only resuming needs the digests
            return self._checkpoints.are_stored and not self._source.can_hash_later
        # This computer must hash a download's copy anyway. So the source's site hashes the original.
        is_download = self._destination.checksums.are_computed_here and not self._source.checksums.are_computed_here
        return not (is_download and self._source.can_hash_later and self._entry.size > WORTH_CHECKING_EARLY)

    async def _send(self, parts: list[Segment], plan: PartPlan, *, is_first_try: bool, must_hash: bool) -> None:
        files, endpoint = self._source.files, self._destination.endpoint
        is_far = len(parts) > 1 and ((await files.capacity()).is_far or (await endpoint.capacity()).is_far)
        tokens: dict[Segment, bytes] = {}
        known_digests: Digests = {}

        async def write(part: Segment, offset: int, data: bytes, digest: bytes) -> None:
            token, bytes_sent = await put(offset, data, known_digests.get(part, digest))
            if token:
                tokens[part] = token
            self._tally.advance(self._item, len(data), bytes_sent=bytes_sent)

        def part_is_sent(part: Segment, digest: bytes) -> None:
            self._checkpoints.add(part, known_digests.get(part, digest), tokens.pop(part, b""))

        def needs_digest() -> bool:
            return not plan.digest_first and (must_hash or not is_first_try or self._must_hash_while_sending())

        async def carry(some: list[Segment]) -> None:
            await pump(
                reader,
                some,
                self._destination.budget,
                write,
                part_is_sent,
                block_size=plan.block_size(some),
                far=is_far,
                needs_digest=needs_digest,
                activity=self._tally.activity,
            )

        async def hash_and_carry(part: Segment) -> None:
            # The destination refuses data that does not fit this digest, so a wrong digest cannot pass as right.
            known_digests.update(
                await self._source.checksums.of_segments(
                    self._item.source, [part], self._entry.size, at_site=is_first_try
                )
            )
            if part not in known_digests:
                raise EndedEarly
            await carry([part])

        reader = await self._source.open_reader(self._item.source, self._entry, self._entry.size)
        try:
            async with self._upload.sending(parts) as put:
                self._set_step(Step.SENDING)
                if plan.digest_first:
                    await for_each(each_of(parts), hash_and_carry, _HUGE_PARTS_AT_ONCE)
                else:
                    await carry(parts)
                self._set_step(Step.FINISHING)
        except EndedEarly:
            raise SourceChanged(self._item.source) from None
        finally:
            reader.release()

    async def _require_equal_checksums(self, check: DraftCheck) -> None:
        if not (path := self._upload.readable_at):
            return  # an upload that cannot be read back checks its parts by itself
        if await self._upload.is_confirmed():
            return
        # A temporary name is random, so a shell that finds these bytes under it sees the right file.
        await check.finish(path, trust_shell=not self._is_in_place or self._destination.shell_proven)

    def _require_right_size(self, copy: Entry) -> None:
        if copy.kind is not Kind.FILE or copy.size != self._entry.size:
            raise Mismatch(self._item.source, "size")

    async def _note_arrival_ahead(self, copy: Entry) -> None:
        """Records the arrival before the rename.

        After a crash, the job can then recognize its own copy without reading it.
        """
        if self._checkpoints.are_stored and not self._is_in_place:
            log, checked = self._destination.log, how_checked(checksums=self._checksums)
            log.outcomes.note_arrival(self._item.folder.source, self._entry, copy.mtime, checked, named=False)
            await log.flush()
