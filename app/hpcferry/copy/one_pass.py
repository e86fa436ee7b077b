"""Putting the pieces of a pass together. A route calls these steps in order, and adds its own between them."""

import dataclasses
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from hpcferry.copy.budget import Budget
from hpcferry.copy.checksums import Checksums
from hpcferry.copy.conflicts import ConflictResolver
from hpcferry.copy.delivery import Delivery
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.destination.preparation import Preparation
from hpcferry.copy.destination.resolve import resolve_destination
from hpcferry.copy.destination_limits import DestinationLimits
from hpcferry.copy.intake import Intake
from hpcferry.copy.scope import Scope, SyncSelection
from hpcferry.copy.source.base import PassSource
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.source.named import resolve_sources
from hpcferry.copy.tally import Tally
from hpcferry.copy.walk import Walk
from hpcferry.endpoints.base import Endpoint, Readable
from hpcferry.journal.destination_times import DestinationTimes
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import MustPause
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.questions import Asker
from hpcferry.system.tasks import both


class PassSteps:
    def __init__(self, job: StoredJob, tally: Tally, asker: Asker, budget: Budget, times: DestinationTimes) -> None:
        self._job = job
        self._tally = tally
        self._asker = asker
        self._budget = budget
        self._times = times
        self._limits = DestinationLimits(job, asker, tally)

    @property
    def speed_limit(self) -> float:
        return self._budget.speed_limit

    async def resolve(self, source: Endpoint | None = None, destination: Endpoint | None = None) -> list[bytes]:
        """Step 1: makes the request's paths absolute, for each side whose endpoint is given.

        Returns the folders on the path to the destination that do not exist yet.
        """
        before = self._job.request

        async def at_destination() -> tuple[bytes, list[bytes]]:
            path = before.destination.path
            return await resolve_destination(destination, path) if destination else (path, [])

        if source:
            resolving = resolve_sources(source, before, self._asker, self._tally)
            (folder, missing), request = await both(at_destination(), resolving)
        else:
            (folder, missing), request = await at_destination(), before
        if self._job.has_begun and (request.sources, folder) != (before.sources, before.destination.path):
            raise MustPause(
                "A folder of this job has become a link to somewhere else.",
                "Put it back and resume, or cancel the job and start a new one.",
            )
        if destination and request.takes_destination_modes and request.folder_mode is None:
            nearest = paths.parent(missing[0]) if missing else folder
            request = dataclasses.replace(request, folder_mode=await self._mode_to_take(destination, nearest))
        self._job.store_resolved(request.with_destination(folder))
        return missing

    async def _mode_to_take(self, destination: Endpoint, folder: bytes) -> int | None:
        if destination.traits.has_permission_bits and not destination.traits.implies_folders:
            return (await destination.stat(folder)).mode
        self._tally.warn(f"Folders on {destination.label} have no permissions that the copies could take.")
        return None

    def source_at(self, endpoint: Endpoint) -> LiveSource:
        """Step 2: returns the source of the pass. The sources must be resolved first."""
        return LiveSource(endpoint, self._job, self._budget, self._tally)

    def destination_at(self, endpoint: Endpoint) -> Destination:
        """Step 2: returns the destination of the pass. The destination must be resolved first."""
        return Destination(endpoint, self._job, self._budget, self._times, self._tally)

    def checksums_at(self, files: Readable) -> Checksums:
        return Checksums(files, self._budget)

    def writing(
        self, source: PassSource, destination: Destination, named: Mapping[bytes, Entry], missing: list[bytes]
    ) -> AbstractAsyncContextManager[dict[bytes, Entry]]:
        """Step 3: prepares the destination, and yields its folder's listing. The walk runs inside this context."""
        return Preparation(self._job, source, destination, named, self._asker).writing(missing)

    async def walk(
        self,
        delivery: Delivery,
        named: Mapping[bytes, Entry],
        present: dict[bytes, Entry],
        selection: SyncSelection | None,
    ) -> None:
        """Step 4: deals with every entry in and below the `named` sources."""
        job, tally = self._job, self._tally
        scope = Scope.of(job, selection, delivery.source.without_match)
        intake = Intake(job.request, scope, delivery, job.log, tally)
        conflicts = ConflictResolver(job, selection, delivery.source, delivery.destination, self._asker, tally)
        await Walk(job.request, intake, conflicts, self._limits, delivery, tally).run(named, present)
