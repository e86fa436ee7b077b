"""A comparison from start to end, and the sync that may follow. Each stage needs one side only."""

import contextlib
import dataclasses
import stat
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from hpcferry.copy.checksums import Checksums, shell_sees_home
from hpcferry.copy.destination.known_folder import DestinationFolder
from hpcferry.copy.destination.resolve import resolve_destination
from hpcferry.copy.gate.receipts import Moment
from hpcferry.copy.items import Declined, Services
from hpcferry.copy.one_pass import take_turn
from hpcferry.copy.scope import Differing, Scope
from hpcferry.copy.source.known_folders import SourceFolders, note_listing
from hpcferry.copy.source.named import has_own_name, resolve_sources
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.destination_times import DestinationTimes
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.model.errors import FileError, Refused
from hpcferry.model.events import Compared
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs import outcomes
from hpcferry.model.jobs.comparison import Change, ComparedEntry, Comparison, Difference
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.questions import ReviewComparison
from hpcferry.sync.compare import below, compare
from hpcferry.sync.deletion_limits import require_within_limits
from hpcferry.sync.extras import Extras
from hpcferry.sync.second_look import fail_copies_that_changed
from hpcferry.sync.survey import SyncRoots, hash_side, list_side
from hpcferry.sync.sync_log import SyncLog
from hpcferry.system.tasks import all_of, in_batches

# Waits for at least one of the sides, which are needed for the reason given, and holds those that answer.
Reach = Callable[[Sequence[Side], str], AbstractAsyncContextManager[dict[Side, Endpoint]]]

_LISTINGS_UNCHECKED = (
    "{site} has no shell, so its listings could not be checked. "
    "If part of its storage is down, the files on that part are not listed, and were not verified."
)


@dataclass
class Sync:
    """`run` may be called again after any interruption."""

    services: Services
    journal: Journal
    record: JobRecord
    job_log: JobLog
    tally: Tally
    scope: Scope
    waiting: Callable[[str | None], None]
    reach: Reach
    send: Callable[[], Awaitable[None]]  # by the job's route

    def __post_init__(self) -> None:
        self._log = SyncLog(self.journal.database, self.record.id)
        self.stage = ""  # in words, while it is not sending
        self._destination_seen: Moment | None = None
        self._has_compared = False  # in this run of the job

    @property
    def _request(self) -> Request:
        return self.record.request

    def _change_request(self, request: Request) -> None:
        self.record.request = request
        self.journal.save_request(self.record)

    def _extras(self) -> Extras:
        return Extras(self._log, self.job_log, SyncRoots(self._request), self.tally, self.record.tag)

    async def run(self) -> None:
        log = self._log
        await log.load()
        if log.record.approved and not (self._has_compared or self._request.migration):
            self.tally.warn(
                "This sync goes on with its earlier comparison. Sync once more afterwards to send what has changed."
            )
        self._has_compared = True
        await self._survey()
        if not log.record.approved:
            await self.job_log.load()
            self.job_log.outcomes.clear_comparison()
        roots, destination = SyncRoots(self._request), self._request.destination
        times = DestinationTimes(self.services.lasting_database, destination.site)
        comparison, shared = await compare(log, times, destination.path, lambda one: self._note_outcome(roots, one))
        self.tally.scanning = False
        if not log.record.approved:
            self.stage = "Compared"
            self.tally.begin_pass(0, 0)
            self.tally.scanning = False
            self.services.emit(Compared(self.record.id, self._request, comparison))
            if not await self._approve(comparison):
                await self._report(comparison)
                return await log.clear(keep_trees=bool(self._request.migration))  # its proof reads them
        extras = self._extras()
        if self._request.delete_extras and comparison.to_delete and not log.record.asked_source:
            await self._prepare_deleting(extras, comparison)
        if not log.record.sent:
            await self._send(extras, comparison)
        await self._finish(extras, comparison, shared)
        alike = (Change.SAME, Change.ATTRIBUTES)
        self.tally.were_there(sum(comparison.files[one] for one in alike), sum(comparison.sizes[one] for one in alike))
        return await log.clear()

    def _note_outcome(self, roots: SyncRoots, one: Difference) -> None:
        """For what needs no sending. The pass gives all else its outcome."""
        if not one.source or one.change not in (Change.SAME, Change.ATTRIBUTES, Change.LEFT_OUT):
            return
        path = roots.path(Side.SOURCE, one.path)
        if one.change is Change.LEFT_OUT:
            rule = self.scope.rule_against(one.path.partition(b"/")[2] or one.path, one.source)
            self.tally.left_out(path, one.source, rule or outcomes.TEMPORARY)
            return
        folder, name = paths.split(path)
        source = one.source if name == one.source.name else dataclasses.replace(one.source, name=name)
        self.job_log.outcomes.note_already_there(folder, source)

    async def _survey(self) -> None:
        record, wanted = (
            self._log.record,
            self._log.record.hashed if self._request.by_checksum else self._log.record.listed,
        )
        while sides := [side for side in Side if side.value not in wanted]:
            needs_source_first = self._request.goes_by_age or not all(map(has_own_name, self._request.sources))
            if needs_source_first and Side.SOURCE.value not in record.listed:
                sides = [Side.SOURCE]  # only it can tell what “.” is called, and what time it is there
            self.stage = "Comparing"
            async with self.reach(sides, "The comparison needs {site}.") as found:
                await self._survey_at({side: found[side] for side in sides if side in found})

    async def _survey_at(self, found: dict[Side, Endpoint]) -> None:
        log, tally = self._log, self.tally
        unlisted = {side: endpoint for side, endpoint in found.items() if side.value not in log.record.listed}
        known = None
        if source := unlisted.get(Side.SOURCE):
            self._change_request(await resolve_sources(source, self._request, self.services.asker, tally))
            self.scope.filter = self._request.filter(self.record.created)
            known = SourceFolders(source, self.job_log, tally, self._request.sources)
            if self._request.action is Action.VERIFY and not await source.can_check_listings():
                tally.warn(_LISTINGS_UNCHECKED.format(site=source.label))
        if destination := unlisted.get(Side.DESTINATION):
            folder, missing = await resolve_destination(destination, self._request.destination.path)
            self._change_request(
                dataclasses.replace(self._request, destination=Location(self._request.destination.site, folder))
            )
            await (destination_folder := DestinationFolder(destination, self.job_log)).recognize(self._request, missing)
        await take_turn(self.journal, self.record, self.waiting)
        tally.begin_pass(0, 0)
        roots = SyncRoots(self._request)
        besides = [destination_folder.remember()] if destination else []
        listings = [list_side(one, side, roots, self.scope.filter, log, tally, known) for side, one in unlisted.items()]
        await all_of([*listings, *besides])
        if destination:
            self._destination_seen = Moment.now()
        if destination and len(found) < len(Side) and self._request.delete_extras and not self._request.dry_run:
            await self._extras().mark(destination)  # now, or it would cost two more switches
        log.record.listed += [side.value for side in unlisted]
        await log.save()
        if self._request.by_checksum:
            self.stage, tally.scanning = "Making checksums", False
            await all_of(self._hash(side, endpoint, roots) for side, endpoint in found.items())
            log.record.hashed += [side.value for side in found]
            await log.save()

    async def _hash(self, side: Side, endpoint: Endpoint, roots: SyncRoots) -> None:
        sums, proven = Checksums(endpoint, self.services.budget), await shell_sees_home(endpoint)
        await hash_side(sums, side, roots, self._log, self.tally, in_place=proven)

    async def _approve(self, comparison: Comparison) -> bool:
        request = self._request
        try:
            require_within_limits(request, comparison)
        except Refused:
            await self._log.clear()
            raise
        if request.dry_run or request.action is Action.VERIFY:
            return False
        comparing = request.action is Action.COMPARE
        if request.preview and (comparing or comparison.needs_sync(deleting=request.delete_extras)):
            if choice := await self.services.asker.ask(ReviewComparison(self.record.id, request, comparison)):
                self._change_request(
                    dataclasses.replace(request, action=Action.SYNC, delete_extras=choice.delete_extras)
                )
                await take_turn(self.journal, self.record, self.waiting)
            elif not comparing:
                await self._log.clear()
                raise Declined
        self._log.record.approved = self._request.action is Action.SYNC
        if self._log.record.approved:
            await self._note_what_is_to_be_sent(comparison)
        await self._log.save()
        return self._log.record.approved

    async def _note_what_is_to_be_sent(self, comparison: Comparison) -> None:
        """The pass may come much later. It then misses what has vanished, and notices a disk that has gone."""
        roots, differing = SyncRoots(self._request), self._differing(comparison)
        if not differing.whole:
            return
        for path in differing.look_alikes:  # size and time would let an earlier copy of this job's pass for good
            self.job_log.outcomes.forget(path)
        async for relative, own, _ in self._log.folders(Side.SOURCE):
            if relative and differing.holds(folder := roots.path(Side.SOURCE, relative)):
                wanted = [one for one in own.values() if differing.holds(paths.join(folder, one.name))]
                note_listing(self.job_log.known, folder, [*own.values()], [one for one in wanted if not one.filtered])

    async def _report(self, comparison: Comparison) -> None:
        """To `verify`, all that is not as at the source has failed."""
        roots, tally = SyncRoots(self._request), self.tally
        tally.result = comparison.summary
        failing = [Change.UNREADABLE, *[Change.NEW, Change.CHANGED] * (self._request.action is Action.VERIFY)]
        for one in comparison.of(*failing):
            assert one.source
            inside = [(one.path, one.source)]
            if one.change is Change.NEW and one.files:
                inside = [pair async for pair in below(self._log, Side.SOURCE, one.path, one.source)]
                inside = [(path, entry) for path, entry in inside if entry.kind is not Kind.FOLDER]
            for relative, entry in inside:
                tally.found(entry.data_size)
                path = roots.path(Side.SOURCE, relative)
                tally.failed(path, entry.data_size, FileError(path, _reason(one)), entry)
        alike = (Change.SAME, Change.ATTRIBUTES)
        tally.were_there(sum(comparison.files[one] for one in alike), sum(comparison.sizes[one] for one in alike))

    async def _prepare_deleting(self, extras: Extras, comparison: Comparison) -> None:
        self.stage = "Checking what is to be deleted"
        if not self._log.record.marker:
            async with self.reach([Side.DESTINATION], "Deleting needs a marker at {site} first.") as found:
                await extras.mark(found[Side.DESTINATION])
        async with self.reach([Side.SOURCE], "{site} is to confirm what it no longer has.") as found:
            try:
                await extras.prove_apart(found[Side.SOURCE])
            except Refused:
                await self._log.clear()
                raise
            await extras.ask_source(found[Side.SOURCE], comparison)

    def _differing(self, comparison: Comparison) -> Differing:
        roots, differing = SyncRoots(self._request), Differing()
        for one in comparison.of(Change.NEW, Change.CHANGED, Change.UNREADABLE):
            path = roots.path(Side.SOURCE, one.path)
            if not differing.lies_in_whole(path):
                differing.add(path)
            if one.copy:
                differing.copies[path] = one.copy
            if one.source and one.copy and (one.source.matches(one.copy) or (one.source.content and one.copy.content)):
                differing.look_alikes.add(path)
        return differing

    async def _send(self, extras: Extras, comparison: Comparison) -> None:
        roots, differing = SyncRoots(self._request), self._differing(comparison)
        agreed = extras.agreed(comparison) if self._request.delete_extras else []
        in_the_way = {roots.path(Side.SOURCE, one.path): one for one in agreed if one.is_in_the_way}

        async def make_room(destination: Endpoint, source: bytes) -> bool:
            if source not in in_the_way:
                return False
            await extras.delete(destination, [in_the_way[source]])
            return not await destination.find(roots.path(Side.DESTINATION, in_the_way[source].path))

        if differing.whole:
            self.stage, self.scope.differing, self.scope.make_room = "", differing, make_room
            self.scope.may_delete = frozenset(in_the_way)
            await self.send()
        self._log.record.sent = True
        self.record.progress = self.tally.progress
        self.journal.save_state(self.record)
        await self._log.save()

    async def _finish(
        self, extras: Extras, comparison: Comparison, shared: dict[bytes, tuple[ComparedEntry, ComparedEntry]]
    ) -> None:
        record, roots = self._log.record, SyncRoots(self._request)
        deleting = self._request.delete_extras and record.asked_source
        stale = {
            path
            for path, (source, copy) in shared.items()
            if source.mtime != copy.mtime or _folder_mode(source, copy.mode) != copy.mode
        }
        files = [] if self._request.migration else comparison.of(Change.ATTRIBUTES)  # the user may have set those
        seen_lately = self._destination_seen is not None and self._destination_seen.is_current
        must_look_again = not seen_lately and any(comparison.files[one] for one in (Change.SAME, Change.ATTRIBUTES))
        if not (deleting or stale or files or record.marker or must_look_again):
            return
        self.stage = "Deleting extras" if deleting else "Setting times and permissions"
        async with self.reach([Side.DESTINATION], "The last step of the sync is at {site}.") as found:
            destination = found[Side.DESTINATION]
            await take_turn(self.journal, self.record, self.waiting)
            if not seen_lately:
                await DestinationFolder(destination, self.job_log).recognize(self._request, [])
            if must_look_again:
                edits_count = not self._request.migration  # the user may work at the new center already
                await fail_copies_that_changed(
                    destination, self._log, roots, comparison, self.tally, edits_count=edits_count
                )
            await extras.unmark(destination)
            if deleting:
                if Side.SOURCE in found:  # the first answer may be hours old
                    await extras.ask_source(found[Side.SOURCE], comparison)
                await extras.delete_all(destination, comparison)
            pairs = {one.path: (one.source, one.copy) for one in files if one.source and one.copy}
            pairs |= {path: shared[path] for path in (stale | extras.emptied) & shared.keys()}
            real = LinkCheck(destination)

            async def align(relative: bytes) -> None:
                (source, copy), path = pairs[relative], roots.path(Side.DESTINATION, relative)
                with contextlib.suppress(FileError):
                    await real.require(paths.parent(path))
                    now = await destination.stat(path)
                    if now.kind is copy.kind is Kind.FOLDER or now.matches(copy):
                        mode = _folder_mode(source, now.mode) if now.kind is Kind.FOLDER else source.mode & 0o777
                        await destination.set_attributes(path, None if mode == now.mode else mode, source.mtime)
                    return
                self.tally.warn(f"Some times or permissions could not be kept on {destination.label}.")

            await in_batches(align, list(pairs))


def _folder_mode(source: ComparedEntry, there: int) -> int:
    """It never becomes more open, and its setgid bit is the destination's business."""
    return source.mode & 0o1777 & (there | ~0o077) | there & stat.S_ISGID


def _reason(one: Difference) -> str:
    if one.change is Change.UNREADABLE:
        return one.remark
    if one.change is Change.NEW:
        return "It is missing at the destination."
    return "The destination holds something else" + (f" ({one.remark})." if one.remark else ".")
