"""What a hop does at the destination: an ordinary pass, with the load as its source."""

import contextlib
from collections.abc import Mapping

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.destination.known_folder import DestinationFolder
from hpcferry.copy.destination.leftovers import clean_up
from hpcferry.copy.destination.resolve import resolve_destination
from hpcferry.copy.one_file import TRIES
from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.scope import SyncSelection
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import Denied, FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs.hop import HopEvent
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.cached_source import CachedFiles, Load, is_still_to_deliver
from hpcferry.routes.hop.changed_parts import ChangedParts
from hpcferry.routes.hop.delivery import KEEPS_CHANGING, RETRY_WHEN_QUIET, HopDelivery
from hpcferry.routes.hop.hop_log import HopLog, MoveState, SurveyedEntry
from hpcferry.routes.hop.last_look import LastLook
from hpcferry.routes.hop.short_pass import ShortPass
from hpcferry.routes.hop.survey import survey_copies
from hpcferry.system.tasks import all_of, both


class DestinationVisit:
    def __init__(
        self, job: StoredJob, log: HopLog, steps: PassSteps, last_look: LastLook, cache: Cache, tally: Tally
    ) -> None:
        self._job = job
        self._log = log
        self._steps = steps
        self._last_look = last_look
        self._cache = cache
        self._tally = tally
        self._changed_parts = ChangedParts(job)
        self._may_make_short_pass = False  # the last pass has run to its end, and nothing has interrupted the job since
        self.is_last_load = True

    def require_whole_pass(self) -> None:
        self._may_make_short_pass = False

    async def survey(self, endpoint: Endpoint, selection: SyncSelection | None) -> None:
        """Records the free space and the existing files at the destination, for a hop that begins there.

        Files that are there already then need not be fetched.
        """
        request = self._job.request
        top, missing = await resolve_destination(endpoint, request.destination.path)
        known_folder = DestinationFolder(endpoint, self._job.log)
        await known_folder.recognize(request.with_destination(top), missing)
        nearest = paths.parent(missing[0]) if missing else top
        self._log.record.free_space, _ = await both(endpoint.free_space(nearest), known_folder.remember())
        names = filter(paths.is_plain_name, map(request.name_of, request.sources))
        await survey_copies(endpoint, top, names, self._log)
        if selection:
            await self._changed_parts.hash_old_files(selection, top, self._steps.checksums_at(endpoint))
        await self._log.note(HopEvent.SURVEYED)

    async def deliver(self, endpoint: Endpoint, source: Endpoint | None, selection: SyncSelection | None) -> None:
        """Delivers the load in one pass, and removes it from the cache. `source` is given if it is in reach too."""
        job, log = self._job, self._log
        await log.note(HopEvent.DELIVERING)
        may_be_short, self._may_make_short_pass = self._may_make_short_pass and not self.is_last_load, False
        wants_more = may_be_short and await self._try_short_pass(endpoint, selection)
        if not wants_more:
            wants_more = await self._make_whole_pass(endpoint, source, selection)
        self._may_make_short_pass = True

        if log.record.has_load:
            log.record.loads += 1
        log.record.has_load, log.record.load_size = False, 0
        if wants_more:
            log.record.free_space = await endpoint.free_space(job.request.destination.path)
            await log.note(HopEvent.MORE_WANTED)
        else:
            await clean_up(endpoint, job.log, job.tag, keep=job.log.kept_drafts)
            await log.note(HopEvent.SOURCES_LEFT if job.request.is_move else HopEvent.ALL_ARRIVED)
        await self._cache.drop(job.id)

    async def _try_short_pass(self, endpoint: Endpoint, selection: SyncSelection | None) -> bool:
        """Delivers only the files of the load. Returns False if a whole pass is needed after all."""
        job, log = self._job, self._log
        last = await self._cache.last_path(job.id)
        if not last or (not self._last_look.is_current and await log.has_sources_to_delete()):
            return False
        missing = await self._steps.resolve(destination=endpoint)
        self._last_look.forget()
        await job.log.load(new_pass=False)
        self._tally.continue_pass()
        delivery = await self._run_pass(endpoint, missing, None, selection, await ShortPass.up_to(last, log))
        log.note_short_pass(last)
        return not delivery.has_failed_folder and await log.wants_anything(job.request.on_conflict)

    async def _make_whole_pass(
        self, endpoint: Endpoint, source: Endpoint | None, selection: SyncSelection | None
    ) -> bool:
        """Looks at all files of the job, and delivers the load. Returns whether another load is needed."""
        missing = await self._steps.resolve(destination=endpoint)
        if not self._last_look.is_current:
            await self._log.require_new_checks()
        self._last_look.forget()
        await self._job.log.load()
        files_moved, bytes_moved = await self._job.log.outcomes.moved_so_far()
        files_to_delete, bytes_to_delete = await self._log.to_delete_totals()
        self._tally.begin_pass(files_moved + files_to_delete, bytes_moved + bytes_to_delete)
        delivery = await self._run_pass(endpoint, missing, source, selection, None)
        await self._changed_parts.note_abilities(endpoint)
        self._log.record.passes += 1
        return delivery.has_postponed

    async def _run_pass(
        self,
        endpoint: Endpoint,
        missing: list[bytes],
        source: Endpoint | None,
        selection: SyncSelection | None,
        short_pass: ShortPass | None,
    ) -> HopDelivery:
        job, moving = self._job, self._job.request.is_move
        destination = self._steps.destination_at(endpoint)
        files = CachedFiles(job, self._log, self._cache, self._tally)
        load = Load(files, self._steps.checksums_at(files), job, self._changed_parts, short_pass)
        found = [entry for entry in await all_of(map(self._log.find, job.request.sources)) if entry]
        to_deliver = {
            entry.path: entry
            for entry in found
            if is_still_to_deliver(entry) and (not short_pass or short_pass.includes(entry))
        }
        usable = {entry.path: entry for entry in found if not entry.error}
        if moving:
            await markers.require_unseen(destination.endpoint, job)
        async with self._steps.writing(load, destination, usable, missing) as present:
            if moving:
                await destination.prove_shell()
            proven_apart = bool(source and usable and await _prove_apart(source, destination, to_deliver))
            delivery = HopDelivery(job, self._log, load, destination, self._tally, proven_apart=proven_apart)
            await both(self._steps.walk(delivery, to_deliver, present, selection), destination.known_folder.remember())
            changed = await self._last_look.changed_copies(destination.endpoint, shell_proven=destination.shell_proven)
        carried_again = [file for file in changed if self._carry_again(file)]
        delivery.has_postponed |= bool(carried_again)
        self._last_look.renew()
        return delivery

    def _carry_again(self, file: SurveyedEntry) -> bool:
        """Adds a file whose copy has changed to the next load.

        If the copy has changed too often, this fails the file instead, and returns False.
        """
        self._job.log.outcomes.forget(file.path)
        if file.setbacks + 1 < TRIES:
            self._tally.counts.files_done -= 1
            self._log.update(file.path, fate=MoveState.OPEN, setbacks=file.setbacks + 1)
            self._log.want_again(file.path)
            return True
        error = FileError(file.path, KEEPS_CHANGING, RETRY_WHEN_QUIET)
        self._log.update(file.path, fate=MoveState.OPEN, error=error.reason_and_advice)
        self._tally.failed_after_all(file.path, error, file)
        return False


async def _prove_apart(source: Endpoint, destination: Destination, named: Mapping[bytes, Entry]) -> bool:
    """Proves with a marker that the two sides are different folders.

    Returns False if no marker can be made. Raises `Refused` if the sides overlap.
    """
    with contextlib.suppress(Denied):
        await discard(destination.endpoint, await destination.overlap_proof(source).for_destination_folder(named))
        return True
    return False
