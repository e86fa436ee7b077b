"""What the steps of one hop share."""

from collections.abc import Callable
from dataclasses import dataclass

from hpcferry.copy.checksums import Checksums
from hpcferry.copy.gate.receipts import Moment
from hpcferry.copy.gate.sources import SourceGate
from hpcferry.copy.items import Relay, Run, Services
from hpcferry.copy.scope import Scope
from hpcferry.copy.source.known_folders import SourceFolders
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint, Source
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.model.files.segments import total
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Action, Request
from hpcferry.routes.hop.cache.loads import Cache
from hpcferry.routes.hop.hop_log import HopLog


@dataclass
class Trip:
    services: Services
    journal: Journal
    record: JobRecord
    log: JobLog
    tally: Tally
    scope: Scope
    cache: Cache
    waiting: Callable[[str | None], None]  # is told why the job stands still, and None when it moves again

    def __post_init__(self) -> None:
        self.hop = HopLog(self.journal.database, self.record.id)
        self.moving = self.request.action is Action.MOVE
        self.limit = 0  # of the cache, as of this visit
        self.bytes_wanted = 0  # that have yet to reach the destination
        self.last_look: Moment | None = None  # at all the copies whose sources are yet to be deleted

    @property
    def has_current_look(self) -> bool:
        return self.last_look is not None and self.last_look.is_current

    def gate_at(self, source: Endpoint) -> SourceGate:
        return SourceGate(source, Checksums(source, self.services.budget), self.log, self.request.sources)

    def folders_at(self, source: Endpoint) -> SourceFolders:
        return SourceFolders(source, self.log, self.tally, self.request.sources)

    @property
    def request(self) -> Request:
        return self.record.request

    def site(self, side: Side) -> str | None:
        return self.request.source_site if side is Side.SOURCE else self.request.destination.site

    def run(self, source: Source, destination: Endpoint, relay: Relay | None = None) -> Run:
        return Run(
            self.services, self.journal, self.record, self.log, self.tally, self.scope, source, destination, relay
        )

    async def count_wanted(self) -> int:
        """Returns how many files."""
        await self.log.load(new_pass=False)
        files, size = await self.hop.wanted_totals(self.request.on_conflict)
        begun = sum(total(draft.digests) for draft in self.log.drafts.values())
        self.bytes_wanted = max(0, size - begun)
        return files
