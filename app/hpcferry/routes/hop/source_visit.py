"""What a hop does at the source: survey it once, delete what a move has delivered, and fetch the next load."""

from hpcferry.copy.gate.delete_sources import restore_folder_modes
from hpcferry.copy.gate.receipts import CopyInspector
from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.scope import Scope, SyncSelection
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.jobs.hop import HopEvent
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.delete_sources import SourceDeletion
from hpcferry.routes.hop.fetch import Fetch
from hpcferry.routes.hop.hop_log import HopLog
from hpcferry.routes.hop.last_look import LastLook
from hpcferry.routes.hop.survey import SourceSurvey


class SourceVisit:
    def __init__(
        self, job: StoredJob, log: HopLog, steps: PassSteps, last_look: LastLook, cache: Cache, tally: Tally
    ) -> None:
        self._job = job
        self._log = log
        self._steps = steps
        self._last_look = last_look
        self._cache = cache
        self._tally = tally

    async def arrive(self, endpoint: Endpoint, selection: SyncSelection | None) -> None:
        """Surveys the source on the first visit. On later visits, checks that the source folders are still there."""
        await restore_folder_modes(endpoint, self._job.log)
        if self._log.record.scanned:
            await self._steps.source_at(endpoint).require_present()
        else:
            await self._survey(endpoint, selection)
            await restore_folder_modes(endpoint, self._job.log)

    async def _survey(self, endpoint: Endpoint, selection: SyncSelection | None) -> None:
        job, log = self._job, self._log
        await self._steps.resolve(source=endpoint)
        source = self._steps.source_at(endpoint)
        named = await source.find_named(selection)
        log.record.marked = job.request.is_move
        await log.save()
        self._tally.begin_pass(*await job.log.outcomes.moved_so_far())
        scope = Scope.of(job, selection, source.without_match)
        await SourceSurvey(source, job, log, scope, self._tally).run(named)
        self._tally.scanning = False
        log.record.scanned = True
        await log.save()

    async def delete_arrived(self, endpoint: Endpoint, destination: Endpoint | None) -> None:
        """Deletes the source files whose copies have arrived.

        `destination` is given if it is in reach too. Each copy is then checked once more.
        """
        copies = None
        if destination:
            copies = CopyInspector(self._steps.checksums_at(destination), destination, shell_proven=False)
        await self._deletion(endpoint).delete_files(self._last_look, copies)
        await restore_folder_modes(endpoint, self._job.log)

    async def try_to_finish_move(self, endpoint: Endpoint) -> bool:
        """Finishes a move by removing the emptied folders, unless source files are left.

        Returns False if some files must be fetched again. If files are only left to delete, the hop returns to the
        destination to check their copies, and the result is True.
        """
        log = self._log
        files_wanted, _ = await log.wanted_totals(self._job.request.on_conflict)
        if files_wanted:
            await log.note(HopEvent.MORE_WANTED)
            return False
        if await log.has_sources_to_delete():
            await log.note(HopEvent.LOOK_TOO_OLD)
        else:
            await self._deletion(endpoint).remove_folders()
            await restore_folder_modes(endpoint, self._job.log)
            await log.note(HopEvent.CLEARED)
        return True

    def _deletion(self, endpoint: Endpoint) -> SourceDeletion:
        return SourceDeletion(self._steps.source_at(endpoint), self._job, self._log, self._tally)

    async def fetch(self, endpoint: Endpoint, cache_limit: int, selection: SyncSelection | None) -> bool:
        """Fetches the next load. Returns whether all wanted files are now in the cache."""
        source = self._steps.source_at(endpoint)
        return await Fetch(source, self._job, self._log, self._cache, cache_limit, self._tally, selection).run()
