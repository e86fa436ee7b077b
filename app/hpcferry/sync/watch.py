"""Keeps a copy up to date: it looks at the source again and again, and syncs what has changed there."""

import time
from collections.abc import Awaitable, Callable

from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.scope import Scope
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import Refused
from hpcferry.model.events import ChangesSent, Emit
from hpcferry.model.files import paths
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.outcomes import Outcome, Outcomes
from hpcferry.model.text import counted, time_text
from hpcferry.routes.base import BaseRoute
from hpcferry.routes.sides import Sides
from hpcferry.routes.waiting import Waiting
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.selection import paths_compared
from hpcferry.sync.source_changes import Changes, SourceChanges, with_folders_above
from hpcferry.sync.sync import Sync
from hpcferry.sync.sync_log import SyncLog

FULL_LOOK_SECONDS = 15 * 60  # at most this often, all folders are listed and failed files are tried again
_LONGEST_USUAL_REST = 60
_REST_FOR_EACH_SECOND_OF_LOOKING = 10
_LONGEST_REST_AFTER_SENDING = 300


class Watch:
    """`new_route` and `new_sync` make what each sync needs, because neither can be used for a second sync."""

    def __init__(
        self,
        *,
        job: StoredJob,
        sides: Sides,
        steps: PassSteps,
        tally: Tally,
        waiting: Waiting,
        emit: Emit,
        new_route: Callable[[], Awaitable[BaseRoute]],
        new_sync: Callable[[BaseRoute, frozenset[bytes] | None], Sync],
    ) -> None:
        self._job = job
        self._sides = sides
        self._steps = steps
        self._tally = tally
        self._waiting = waiting
        self._emit = emit
        self._new_route = new_route
        self._new_sync = new_sync
        self._log = SyncLog(job.database, job.id)
        self._source_changes: SourceChanges | None = None
        self._unfinished: Sync | None = None
        self._failed: set[bytes] = set()
        self._to_retry: set[bytes] = set()  # the failed entries, and what was to be sent inside failed folders
        self._outcomes: Outcomes | None = None  # None until this run has synced once
        self._next_full_look = 0.0
        self.is_resting = False

    async def run(self) -> None:
        """Never returns. May be called again after any interruption."""
        try:
            await self._look_and_sync()
        finally:
            self.is_resting = False

    async def _look_and_sync(self) -> None:
        await self._finish_interrupted_sync()
        while True:
            began = time.monotonic()
            is_full = began >= self._next_full_look
            source_changes, changes = await self._look(everywhere=is_full)
            looked = time.monotonic()
            is_retry_due = is_full and bool(self._failed)
            if changes.wanted or is_retry_due or changes.unreadable - self._failed or not self._outcomes:
                source_changes.note_synced(changes, await self._sync(changes))
            if is_full:
                self._next_full_look = looked + max(FULL_LOOK_SECONDS, 100 * (looked - began))
            await self._rest(changes, looked - began, time.monotonic() - looked)

    async def _finish_interrupted_sync(self) -> None:
        """A load may be in the cache, or a round may run at a center. So a sync that was approved goes on."""
        await self._log.load()
        if self._log.record.approved:
            only = await paths_compared(self._log, SyncRoots(self._job.request))
            await (self._unfinished or self._new_sync(await self._new_route(), only)).run()
            self._job.log.known.forget_sources()
        else:
            await self._log.forget_comparison()
        self._unfinished = None

    async def _look(self, *, everywhere: bool) -> tuple[SourceChanges, Changes]:
        if self._source_changes:
            # This does not ask for a VPN switch. Otherwise a hop would switch back and forth for as long as it watches.
            source = await self._sides.connect(Side.SOURCE, unattended=True)
            return self._source_changes, await self._source_changes.look(source, everywhere=everywhere)
        self._tally.stage = "Looking at the source"
        async with (await self._new_route()).reach(
            [Side.SOURCE], "Watching for changes needs a connection to {site}."
        ) as found:
            source_changes = await self._begin(found[Side.SOURCE])
            changes = await source_changes.look(found[Side.SOURCE], everywhere=True)
        if changes.missing and not self._job.has_begun:
            raise changes.missing
        self._source_changes = source_changes
        return source_changes, changes

    async def _begin(self, source: Endpoint) -> SourceChanges:
        request = self._job.request
        if any(rules.newer_than for rules in (request.rules, *request.set_rules)):
            raise Refused(
                "The filter leaves out new files, so a job that watches would never send one.",
                "Remove that rule. The job already waits until a file has stopped changing.",
            )
        await self._steps.resolve(source=source)
        return SourceChanges(self._job.request, Scope.of(self._job), (await source.clock()).ahead_of_ours)

    async def _sync(self, changes: Changes) -> frozenset[bytes]:
        """Syncs what is ready, and returns the paths that the sync has found at the source.

        Each sync clears the failures, so it must also try the failed entries again.
        """
        tally, log = self._tally, self._job.log
        copied_before, sent_before = tally.files_copied, tally.bytes_sent
        self.is_resting = False
        self._waiting.end()
        chosen = with_folders_above({*changes.ready, *changes.unreadable, *(self._to_retry - changes.not_quiet)})
        self._unfinished = sync = self._new_sync(await self._new_route(), chosen)
        await sync.run()
        self._unfinished = None
        log.known.forget_sources()  # a simulation may remove its folders, which must not pause the job
        self._job.release_paths()
        self._job.store_answer(unattended=True)  # all later syncs begin by themselves
        self._failed = {outcome.path for outcome in await log.outcomes.listed(Outcome.FAILED)}
        self._to_retry = self._failed | {path for path in chosen if not self._failed.isdisjoint(paths.lineage(path))}
        self._outcomes = await log.outcomes.count()
        tally.counts.files_failed = len(self._failed)
        copied, sent = tally.files_copied - copied_before, tally.bytes_sent - sent_before
        self._emit(ChangesSent(self._job.id, copied, len(self._failed), sent, len(changes.not_quiet)))
        return sync.compared

    async def _rest(self, changes: Changes, looking_seconds: float, sending_seconds: float) -> None:
        self._tally.stage = ""
        self._tally.scanning = False
        self._waiting.tell(self._summary(changes))
        self.is_resting = True
        usual = min(self._job.request.quiet_seconds / 2, _LONGEST_USUAL_REST)
        after_looking = _REST_FOR_EACH_SECOND_OF_LOOKING * looking_seconds
        await self._waiting.rest(max(usual, after_looking, min(sending_seconds, _LONGEST_REST_AFTER_SENDING)))

    def _summary(self, changes: Changes) -> str:
        if changes.missing:
            return f"Watching, but the source cannot be found. {changes.missing.message}"
        outcomes = self._outcomes or Outcomes()
        parts = [f"Watching, last look at {time_text(time.time())[-5:]}", f"{counted(outcomes.copied, 'file')} copied"]
        if changes.not_quiet:
            parts.append(f"{len(changes.not_quiet):,} still being written")
        parts += outcomes.left_out_texts
        if self._failed:
            parts.append(f"{len(self._failed):,} failed")
        return " · ".join(parts)
