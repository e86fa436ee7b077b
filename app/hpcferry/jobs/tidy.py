"""Removing what a cancelled or refused job left at its sites, now or at the next visit."""

from collections.abc import Awaitable, Callable

from hpcferry.copy.checksums import Checksums
from hpcferry.copy.destination.folders import clean_up
from hpcferry.copy.gate.sources import SourceGate, lock_again
from hpcferry.copy.items import Services
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.model.errors import Unreachable
from hpcferry.model.jobs.hop import Side
from hpcferry.routes.direct.direct_log import DirectLog
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.direct.watch import halt
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.hop_log import HopLog
from hpcferry.routes.hop.side_finder import QUICK_PROBE_SECONDS
from hpcferry.sync.sync_log import SyncLog


async def _visit(
    services: Services, record: JobRecord, side: Side, work: Callable[[Endpoint], Awaitable[None]], log_in: bool
) -> list[str]:
    """Returns the site if it was not reached."""
    site, address = (
        (record.request.source_site, record.source_address)
        if side is Side.SOURCE
        else (record.request.destination.site, record.destination_address)
    )
    if not (log_in or services.sites.is_connected(site)):
        return [site or ""]
    try:
        await work(
            (await services.sites.for_job(site, record.ssh_config, address, probe_timeout=QUICK_PROBE_SECONDS))[0]
        )
    except Unreachable:
        return [site or ""]
    return []


async def halt_round(services: Services, journal: Journal, record: JobRecord, *, log_in: bool) -> list[str]:
    """Stops what runs at a center. Returns that site if it was not reached."""
    log = DirectLog(journal.database, record.id)
    if not ((last := await log.round()) and last.folder):
        return []
    side = Side.SOURCE if last.pushes else Side.DESTINATION
    return await _visit(services, record, side, lambda starter: halt(starter, log, last), log_in)


async def tidy(services: Services, journal: Journal, record: JobRecord, *, log_in: bool) -> list[str]:
    """Returns the sites that still hold something. Without `log_in`, only those connected are visited."""
    log, hop = JobLog(journal.database, record.id), HopLog(journal.database, record.id)
    direct = DirectLog(journal.database, record.id)
    await hop.load()
    await log.load(new_pass=False)
    if left := await halt_round(services, journal, record, log_in=log_in):
        return left
    last = await direct.round()

    async def at_destination(endpoint: Endpoint) -> None:
        if last:
            await Leftovers(endpoint, record.tag).clear(last, await direct.earlier())
            await direct.clear()
        await clean_up(endpoint, log, record.tag)

    async def at_source(endpoint: Endpoint) -> None:
        gate = SourceGate(endpoint, Checksums(endpoint, services.budget), log, record.request.sources)
        await markers.remove_all(endpoint, gate, record, hop)
        await lock_again(endpoint, log)
        hop.record.marked = False

    if last or await log.open_folders():
        left += await _visit(services, record, Side.DESTINATION, at_destination, log_in)
    if hop.record.marked or await log.unlocked():
        left += await _visit(services, record, Side.SOURCE, at_source, log_in)
    if not hop.record.marked:
        await hop.clear()
    await SyncLog(journal.database, record.id).clear()
    return left
