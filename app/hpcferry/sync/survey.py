"""The first stage of a comparison: connecting to each side, and recording its entries in the journal."""

from hpcferry.copy.checksums import shell_sees_home
from hpcferry.copy.destination.known_folder import DestinationFolder
from hpcferry.copy.gate.receipts import Moment
from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.scope import Scope
from hpcferry.copy.source.named import has_own_name
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Action
from hpcferry.routes.base import BaseRoute
from hpcferry.routes.waiting import Waiting
from hpcferry.sync.extras import Extras
from hpcferry.sync.list_and_hash import hash_side, list_side
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import SyncLog
from hpcferry.sync.without_match import filter_folders_without_match
from hpcferry.system.tasks import all_of

_LISTINGS_UNCHECKED = (
    "{site} has no shell, so its listings could not be checked. "
    "If part of its storage is not working, the files on that part are not listed, and were not verified."
)


class BothSidesSurvey:
    def __init__(
        self,
        job: StoredJob,
        log: SyncLog,
        route: BaseRoute,
        steps: PassSteps,
        tally: Tally,
        waiting: Waiting,
        only: frozenset[bytes] | None,
    ) -> None:
        self._only = only
        self._job = job
        self._log = log
        self._route = route
        self._steps = steps
        self._tally = tally
        self._waiting = waiting
        self._destination_listed: Moment | None = None

    @property
    def destination_is_fresh(self) -> bool:
        """False if the destination was listed before an interruption, or long ago."""
        return self._destination_listed is not None and self._destination_listed.is_current

    async def complete(self) -> None:
        """Surveys the sides that are not in the journal yet."""
        record = self._log.record
        done = record.hashed if self._job.request.by_checksum else record.listed
        while sides := [side for side in Side if side.value not in done]:
            # Only the source knows the real name of a path such as ".", and the time on its own clock.
            request = self._job.request
            knows_names = not request.has_wildcards and all(map(has_own_name, request.sources))
            needs_source_first = request.goes_by_age or not knows_names
            if needs_source_first and Side.SOURCE.value not in record.listed:
                sides = [Side.SOURCE]
            self._tally.stage = "Comparing"
            async with self._route.reach(sides, "The comparison needs {site}.") as in_reach:
                found = {side: in_reach[side] for side in sides if side in in_reach}
                await self._list(found)
                if request.by_checksum:
                    await self._hash(found)

    async def _list(self, found: dict[Side, Endpoint]) -> None:
        job, log, tally = self._job, self._log, self._tally
        unlisted = {side: endpoint for side, endpoint in found.items() if side.value not in log.record.listed}
        source, destination = unlisted.get(Side.SOURCE), unlisted.get(Side.DESTINATION)
        missing = await self._steps.resolve(source, destination)
        request = job.request
        if source and request.action is Action.VERIFY and not await source.can_check_listings():
            tally.warn(_LISTINGS_UNCHECKED.format(site=source.label))
        if known_folder := destination and DestinationFolder(destination, job.log):
            await known_folder.recognize(request, missing)
        await self._waiting.take_turn(job)
        tally.begin_pass()
        roots, rules = SyncRoots(request), Scope.of(job).filter
        source_folders = self._steps.source_at(source).folders if source else None
        work = [
            list_side(files, side, roots, rules, log, tally, source_folders, self._only)
            for side, files in unlisted.items()
        ]
        await all_of([*work, known_folder.remember()] if known_folder else work)
        if destination:
            self._destination_listed = Moment.now()
            if len(found) < len(Side) and request.delete_extras and not request.dry_run:
                await Extras(job, log, tally).mark(destination)  # marking now saves two VPN switches later
        if request.takes_only_some and len(log.record.listed) + len(unlisted) == len(Side):
            for side in Side:
                await filter_folders_without_match(log, side, rules.wanted)
        log.record.ignores_modes |= not all(endpoint.traits.has_permission_bits for endpoint in unlisted.values())
        log.record.listed += [side.value for side in unlisted]
        await log.save()

    async def _hash(self, found: dict[Side, Endpoint]) -> None:
        roots = SyncRoots(self._job.request)

        async def hash_one(side: Side, endpoint: Endpoint) -> None:
            checksums, at_site = self._steps.checksums_at(endpoint), await shell_sees_home(endpoint)
            await hash_side(checksums, side, roots, self._log, self._tally, at_site=at_site)

        self._tally.stage = "Making checksums"
        self._tally.scanning = False
        await all_of(hash_one(side, endpoint) for side, endpoint in found.items())
        self._log.record.hashed += [side.value for side in found]
        await self._log.save()
