"""Removing what a cancelled or refused job left at its sites, now or at the next visit."""

import contextlib

from hpcferry.core.errors import Unreachable
from hpcferry.state.hop_log import HopLog
from hpcferry.state.job_log import JobLog
from hpcferry.state.journal import JobRecord, Journal
from hpcferry.transfer.folders import clean_up
from hpcferry.transfer.hop import markers
from hpcferry.transfer.hop.finder import QUICK_SECONDS
from hpcferry.transfer.run import Services


async def tidy(services: Services, journal: Journal, record: JobRecord, *, log_in: bool) -> list[str]:
    """Returns the sites that still hold something. Without `log_in`, only those connected are visited."""
    log, hop, sites = JobLog(journal.database, record.id), HopLog(journal.database, record.id), services.sites
    source, destination, left = record.request.source_site, record.request.destination.site, []
    await hop.load()
    await log.load(new_pass=False)
    if await log.open_folders():
        left.append(destination)
        if log_in or sites.is_connected(destination):
            with contextlib.suppress(Unreachable):
                endpoint, _ = await sites.for_job(
                    destination, record.ssh_config, record.destination_address, patience=QUICK_SECONDS
                )
                await clean_up(endpoint, log, record.tag)
                left.pop()
    if hop.record.marked:
        left.append(source)
        if log_in or sites.is_connected(source):
            with contextlib.suppress(Unreachable):
                endpoint, _ = await sites.for_job(
                    source, record.ssh_config, record.source_address, patience=QUICK_SECONDS
                )
                await markers.remove_all(endpoint, record, hop)
                hop.record.marked = False
                left.pop()
    if not hop.record.marked:
        await hop.clear()
    return [site for site in left if site]
