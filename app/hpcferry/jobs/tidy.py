"""Removing what a cancelled or refused job has left at its sites, now or at the next visit."""

from hpcferry.copy.budget import Budget
from hpcferry.copy.checksums import Checksums
from hpcferry.copy.destination.leftovers import clean_up
from hpcferry.copy.gate.delete_sources import SourceGate, restore_folder_modes
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.jobs.direct import Tool
from hpcferry.model.jobs.hop import Side
from hpcferry.routes.direct.direct_log import DirectLog
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.direct.mover_round import remove_side_folders
from hpcferry.routes.direct.watch import halt
from hpcferry.routes.hop import markers
from hpcferry.routes.hop.hop_log import HopLog
from hpcferry.routes.presigned import leftovers as presigned
from hpcferry.routes.presigned.parts_log import PartsLog
from hpcferry.routes.sides import Sides
from hpcferry.sync.sync_log import SyncLog


async def tidy(job: StoredJob, sides: Sides, *, log_in: bool) -> list[str]:
    """Removes the job's temporary files from its sites. Returns the sites that need this but were not reached.

    Without `log_in`, only the sites that are already connected are visited.
    """
    hop, direct = HopLog(job.database, job.id), DirectLog(job.database, job.id)
    await hop.load()
    await job.log.load(new_pass=False)
    parts, last_round = PartsLog(job.database, job.id), await direct.round()
    is_with_store = last_round is not None and last_round.tool is Tool.CURL
    halting = presigned.halt(sides, parts, log_in=log_in) if is_with_store else halt(sides, direct, log_in=log_in)
    if not_reached := await halting:
        return not_reached
    last_round = await direct.round()
    if not_reached := await remove_side_folders(sides, direct, last_round, log_in=log_in):
        return not_reached

    async def at_destination(endpoint: Endpoint) -> None:
        if is_with_store:
            await presigned.discard_all(endpoint, parts, job.tag)
        elif last_round:
            await Leftovers(endpoint, job.tag).clear(last_round, await direct.earlier())
            await direct.clear()
        await clean_up(endpoint, job.log, job.tag)

    async def at_source(endpoint: Endpoint) -> None:
        gate = SourceGate(endpoint, Checksums(endpoint, Budget()), job.log, job.request.sources)
        await markers.remove_all(endpoint, gate, job, hop)
        await restore_folder_modes(endpoint, job.log)
        hop.record.marked = False

    if last_round or await job.log.open_folders():
        not_reached += await sides.if_in_reach(Side.DESTINATION, at_destination, log_in=log_in)
    if hop.record.marked or await job.log.unlocked():
        not_reached += await sides.if_in_reach(Side.SOURCE, at_source, log_in=log_in)
    if not hop.record.marked:
        await hop.clear()
    await SyncLog(job.database, job.id).clear()
    return not_reached
