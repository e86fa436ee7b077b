"""A comparison from start to end, and the sync that may follow it."""

from collections.abc import Mapping

from hpcferry.copy.destination.known_folder import DestinationFolder
from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.tally import Tally
from hpcferry.journal.destination_times import DestinationTimes
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import Declined, Refused
from hpcferry.model.events import Compared, Emit
from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs.comparison import Change, Comparison
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Action
from hpcferry.model.questions import Asker, ReviewComparison
from hpcferry.routes.base import BaseRoute
from hpcferry.routes.waiting import Waiting
from hpcferry.sync.attributes import align, folder_needs_aligning
from hpcferry.sync.compare import compare
from hpcferry.sync.deletion_limits import require_within_limits
from hpcferry.sync.extras import Extras
from hpcferry.sync.outcomes import ALIKE, ComparisonOutcomes
from hpcferry.sync.recheck_copies import fail_copies_that_changed
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.selection import note_selection, paths_compared, select
from hpcferry.sync.survey import BothSidesSurvey
from hpcferry.sync.sync_log import SyncLog


class Sync:
    """With `only`, it compares just these paths of the source, and keeps the outcomes of all others."""

    def __init__(
        self,
        *,
        job: StoredJob,
        route: BaseRoute,
        steps: PassSteps,
        times: DestinationTimes,
        tally: Tally,
        waiting: Waiting,
        asker: Asker,
        emit: Emit,
        only: frozenset[bytes] | None = None,
    ) -> None:
        self._only = only
        self._job = job
        self._route = route
        self._times = times
        self._tally = tally
        self._waiting = waiting
        self._asker = asker
        self._emit = emit
        self._log = SyncLog(job.database, job.id)
        self._survey = BothSidesSurvey(job, self._log, route, steps, tally, waiting, only)
        self._is_first_call = True
        self.compared: frozenset[bytes] = frozenset()  # with `only`, the paths that the source has shown

    async def run(self) -> None:
        """Compares the two sides, and then syncs them if the job asks for that.

        May be called again after any interruption, and then skips the stages that the journal records as done.
        """
        job, log = self._job, self._log
        await log.load()
        self._warn_of_old_comparison()
        await self._survey.complete()
        if self._only is not None:
            self.compared = await paths_compared(log, SyncRoots(job.request))

        if not log.record.approved:
            await job.log.load()
            if self._only is None:
                job.log.outcomes.clear_comparison()
        outcomes = ComparisonOutcomes(job, log, self._tally)
        comparison, shared_folders = await compare(log, self._times, job.request, outcomes.note_if_settled)
        self._tally.scanning = False
        if not (log.record.approved or await self._approve(comparison)):
            await outcomes.report_without_sending(comparison)
            await log.clear(keep_trees=bool(job.request.migration))  # a migration's proof reads the trees
            return

        extras = Extras(job, log, self._tally)
        if job.request.delete_extras and comparison.to_delete and not log.record.asked_source:
            await self._prepare_deleting(extras, comparison)
        if not log.record.sent:
            await self._send(extras, comparison)
        await self._finish_at_destination(extras, comparison, shared_folders)
        outcomes.count_alike(comparison)
        await log.clear()

    def _warn_of_old_comparison(self) -> None:
        request = self._job.request
        if self._is_first_call and self._log.record.approved and not (request.migration or request.watch):
            self._tally.warn(
                "This sync continues with its earlier comparison. Sync once more afterwards to send what has changed."
            )
        self._is_first_call = False

    async def _approve(self, comparison: Comparison) -> bool:
        """Shows the comparison, and returns whether a sync is to follow."""
        job, log = self._job, self._log
        self._tally.begin_pass()
        self._tally.stage = "Compared"
        self._tally.scanning = False
        self._emit(Compared(job.id, job.request, comparison))
        try:
            self._require_a_match(comparison)
            require_within_limits(job.request, comparison)
            if job.request.dry_run or job.request.action is Action.VERIFY:
                return False
            await self._offer_review(comparison)
        except (Refused, Declined):
            await log.clear()
            raise
        log.record.approved = job.request.action is Action.SYNC
        if log.record.approved:
            roots = SyncRoots(job.request)
            await note_selection(select(comparison, roots, self._only), roots, log, job.log)
        await log.save()
        return log.record.approved

    def _require_a_match(self, comparison: Comparison) -> None:
        """Refuses a job that takes only some files and finds none. A mere comparison only gets a warning."""
        request = self._job.request
        has_match = any(comparison.files[change] for change in set(Change) - {Change.EXTRA, Change.LEFT_OUT})
        if has_match or not request.takes_only_some or request.allow_empty_source or request.watch:
            return
        if not request.only_shows:
            raise request.nothing_matches()
        self._tally.warn(str(request.nothing_matches()))

    async def _offer_review(self, comparison: Comparison) -> None:
        """Lets the user review the comparison, if a preview is wanted. The answer can turn a comparison into a sync."""
        request = self._job.request
        only_compares = request.action is Action.COMPARE
        if request.watch:
            await self._review_start_of_watch(comparison)
            return
        if not (request.preview and (only_compares or comparison.needs_sync(deleting=request.delete_extras))):
            return
        if choice := await self._asker.ask(ReviewComparison(self._job.id, request, comparison)):
            self._job.store_answer(action=Action.SYNC, delete_extras=choice.delete_extras)
            await self._waiting.take_turn(self._job)
        elif not only_compares:
            raise Declined

    async def _review_start_of_watch(self, comparison: Comparison) -> None:
        """A watch asks at most once: at its start, if it would replace files that the destination has already."""
        request = self._job.request
        must_ask = request.preview and comparison.files[Change.CHANGED]
        if must_ask and not await self._asker.ask(ReviewComparison(self._job.id, request, comparison)):
            raise Declined
        self._job.store_answer(preview=False)

    async def _prepare_deleting(self, extras: Extras, comparison: Comparison) -> None:
        self._tally.stage = "Checking what is to be deleted"
        if not self._log.record.marker:
            async with self._route.reach(
                [Side.DESTINATION], "Before anything is deleted, a test file must be written at {site}."
            ) as found:
                await extras.mark(found[Side.DESTINATION])
        async with self._route.reach(
            [Side.SOURCE], "Before anything is deleted, {site} must confirm which files it no longer has."
        ) as found:
            try:
                await extras.prove_apart(found[Side.SOURCE])
            except Refused:
                await self._log.clear()
                raise
            await extras.confirm_with_source(found[Side.SOURCE], comparison)

    async def _send(self, extras: Extras, comparison: Comparison) -> None:
        selection = select(comparison, SyncRoots(self._job.request), self._only)
        if self._job.request.delete_extras:
            selection.in_the_way.update(await extras.in_the_way(comparison))
        if selection.to_send:
            self._tally.stage = ""
            await self._route.send(selection)
        self._log.record.sent = True
        self._job.store_progress(self._tally.progress)
        await self._log.save()

    async def _finish_at_destination(
        self, extras: Extras, comparison: Comparison, shared_folders: Mapping[bytes, tuple[Entry, Entry]]
    ) -> None:
        """Checks the unchanged copies again if needed, deletes the extras, and sets times and permissions."""
        request, record, roots = self._job.request, self._log.record, SyncRoots(self._job.request)
        deleting = request.delete_extras and record.asked_source
        may_open = bool(request.chmod)
        to_align = {
            path: pair for path, pair in shared_folders.items() if folder_needs_aligning(*pair, may_open=may_open)
        }
        if not request.migration:  # after a migration, the user may have changed the files' times or permissions
            for file in comparison.of(Change.ATTRIBUTES):
                if file.source and file.copy:
                    to_align[file.path] = file.source, file.copy
        is_fresh = self._survey.destination_is_fresh
        must_look_again = not is_fresh and any(comparison.files[change] for change in ALIKE)
        if not (deleting or to_align or record.marker or must_look_again):
            return
        self._tally.stage = "Deleting extras" if deleting else "Setting times and permissions"
        async with self._route.reach([Side.DESTINATION], "The last step of the sync is at {site}.") as found:
            destination = found[Side.DESTINATION]
            await self._waiting.take_turn(self._job)
            if not is_fresh:
                await DestinationFolder(destination, self._job.log).recognize(request, [])
            if must_look_again:
                edits_count = not request.migration  # the user may work at the new center already
                await fail_copies_that_changed(
                    destination, self._log, roots, comparison, self._tally, edits_count=edits_count
                )
            await extras.unmark(destination)
            if deleting:
                if Side.SOURCE in found:  # the source's first answer may be hours old
                    await extras.confirm_with_source(found[Side.SOURCE], comparison)
                await extras.delete(destination, comparison)
            to_align |= {path: shared_folders[path] for path in extras.touched_folders & shared_folders.keys()}
            await align(
                destination, roots, to_align, self._tally, with_modes=not record.ignores_modes, may_open=may_open
            )
