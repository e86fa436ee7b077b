"""The message that asks the user to switch to another network, and says why."""

import dataclasses

from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import TurnedAway, Unreachable, WrongNetwork
from hpcferry.model.events import NeedNetwork
from hpcferry.model.files.locations import site_label
from hpcferry.model.jobs.hop import HopStatus, Phase, Side
from hpcferry.routes.hop.hop_log import HopRecord


def switch_request(
    job: StoredJob,
    record: HopRecord,
    status: HopStatus,
    side: Side,
    vpns: dict[Side, str],
    error: Unreachable | None,
    why: str,
) -> NeedNetwork:
    """Builds the request to switch to the network of `side`.

    `error` is why the side has not answered. If `why` is not empty, it replaces the hop's usual reason. If the site
    has answered with a refusal, the result tells that, and asks for no switch.
    """
    request, vpn = job.request, vpns[side]
    site = site_label(request.site_of(side))
    if isinstance(error, TurnedAway):
        return NeedNetwork(job.id, site, f"{error.message} Trying again automatically.", refusal=error.message)
    if isinstance(error, WrongNetwork):
        reason = error.message
    elif why:
        reason = why.format(site=site)
    elif record.phase is Phase.NEW:
        reason = error.message if error and not vpn else f"{site} does not answer."
    else:
        reason = _what_is_next(record, site, status.load_text, moving=request.is_move)
    stops = (site_label(request.source_site), site_label(request.destination.site))
    message = f"{reason} {_what_to_do(site, vpn, vpns)}"
    return NeedNetwork(job.id, site, message, vpn, dataclasses.replace(status, cached=0), stops)


def _what_is_next(record: HopRecord, site: str, load: str, *, moving: bool) -> str:
    if record.phase is Phase.FETCH:
        return f"{load.capitalize() if record.scanned else 'The first load'} is next, from {site}."
    if record.phase is Phase.PART:
        return f"{site} stopped answering during {load}."
    if record.phase is not Phase.DELIVER:
        return f"Everything has arrived. The originals on {site} can now be deleted."
    if moving and record.passes and not record.has_load:
        return f"The copies on {site} must be checked before any original is deleted."
    return f"{load.capitalize()} is on this computer, for {site}."


def _what_to_do(site: str, vpn: str, vpns: dict[Side, str]) -> str:
    if vpn:
        return f"Switch to the {vpn} VPN."
    other_vpn = next(filter(None, vpns.values()), "")
    return f"Leave the {other_vpn} VPN." if other_vpn else f"Switch to a network that reaches {site}."
