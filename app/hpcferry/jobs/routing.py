"""Choosing the route of a job."""

from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.tally import Tally
from hpcferry.jobs.services import Services
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Route
from hpcferry.routes.base import BaseRoute
from hpcferry.routes.direct.route import DirectRoute
from hpcferry.routes.dry_run import DryRunRoute
from hpcferry.routes.hop.route import HopRoute
from hpcferry.routes.live_pass import LivePass
from hpcferry.routes.presigned.route import PresignedRoute
from hpcferry.routes.rounds.record import RoundLog
from hpcferry.routes.sides import Sides
from hpcferry.routes.space_warning import SpaceWarning
from hpcferry.routes.stream import StreamRoute
from hpcferry.routes.waiting import Waiting


async def route_for(
    job: StoredJob, sides: Sides, steps: PassSteps, tally: Tally, waiting: Waiting, services: Services
) -> BaseRoute:
    request = job.request
    live_pass = LivePass(job, steps, tally, waiting, SpaceWarning(sides, services.presets, tally))
    if request.dry_run:
        return DryRunRoute(sides, live_pass, waiting, job, steps, tally, services.emit)
    if request.route in (Route.AUTO, Route.HOP):
        vpns = {side: site.vpn if (site := await sides.site(side)) else "" for side in Side}
        if request.route is Route.HOP or _may_need_to_hop(sides, vpns) or await job.has_hopped():
            return HopRoute(
                job=job,
                sides=sides,
                vpns=vpns,
                steps=steps,
                live_pass=live_pass,
                hopping=services.hopping,
                tally=tally,
                waiting=waiting,
                asker=services.asker,
                emit=services.emit,
            )
    # A job that was switched from direct to stream must still verify what its last round has sent.
    if request.route is Route.DIRECT or await RoundLog(job.database, job.id).round():
        sites = [await sides.site(side) for side in Side]
        if any(site and site.presigns for site in sites) and not request.via:
            return PresignedRoute(job, sides, live_pass, tally, waiting, services.asker, services.emit)
        return DirectRoute(
            job=job,
            sides=sides,
            steps=steps,
            live_pass=live_pass,
            credentials=services.credentials,
            tally=tally,
            waiting=waiting,
            asker=services.asker,
            emit=services.emit,
        )
    return StreamRoute(sides, live_pass, waiting)


def _may_need_to_hop(sides: Sides, vpns: dict[Side, str]) -> bool:
    """Whether both sides are sites that name different VPNs, or only one of them names a VPN."""
    return all(map(sides.name, Side)) and len({vpn.casefold() for vpn in vpns.values()}) > 1
