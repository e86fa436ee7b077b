"""Comparing the routes for a migration: what each would take, and which one to recommend."""

import collections
import datetime
import enum
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from hpcferry.model.jobs import hop
from hpcferry.model.jobs.faster_route import FILES_A_SECOND
from hpcferry.model.jobs.hop import HOME_LINE, Side
from hpcferry.model.jobs.request import Route
from hpcferry.model.migration.plan import MigrationPlan, login_site, to_move
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.model.migration.switching import switching_seconds, switching_text
from hpcferry.model.sites.s3 import S3Site
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import duration_text, time_text
from hpcferry.model.units.durations import DAY

_DIRECT_BETWEEN_CENTERS = (
    "The login itself is tested only when you start. "
    "The data does not pass through your computer, so you can turn it off while an area is being sent."
)
_DIRECT_WITH_STORE = (
    "The data is not sent through your computer. "
    "Keep this computer connected: it renews the center's temporary addresses, and checks each file."
)


class TrialResult(enum.Enum):
    WORKS = "works"
    FAILS = "fails"
    UNKNOWN = "unknown"  # the trial could not be made


@dataclass(frozen=True)
class DirectTrial:
    result: TrialResult
    finding: str
    when: float


@dataclass(frozen=True)
class Option:
    route: Route
    reason: str
    seconds: float | None  # includes `switch_seconds`
    switches: int = 0
    possible: bool = True
    switch_seconds: float = 0.0


@dataclass(frozen=True)
class Advice:
    options: tuple[Option, ...]  # the first is recommended
    measured: bool
    size: int
    files: int
    closes: datetime.date | None
    trial: DirectTrial | None = None
    awaits_trial: bool = False  # the settings allow the direct route, but it has not been tried


def deadline_text(option: Option, closes: datetime.date | None) -> tuple[str, bool]:
    """Returns a sentence about the deadline, and False if the deadline will be missed."""
    if not closes:
        return "You have given no day on which the old account closes.", True
    left = datetime.datetime.combine(closes, datetime.time.min).timestamp() - time.time()
    if left <= 0:
        return "The old account closes today, or has closed. Ask the center for more time.", False
    if option.seconds is None:
        return f"The old account closes in {duration_text(left)}.", True
    if option.seconds > left:
        return (
            f"That is too slow: the old account closes in {duration_text(left)}. Leave out more, or ask for more time.",
            False,
        )
    return f"That finishes {duration_text(left - option.seconds)} before the old account closes.", True


def advise(
    plan: MigrationPlan,
    progress: MigrationProgress,
    sites: tuple[Sequence[Site], Site],
    rates: Mapping[Side, float],
    *,
    cache: int,
    together: bool,
    reference: float | None,
    trial: DirectTrial | None = None,
    automatic_vpns: Collection[str] = (),
) -> Advice:
    """Compares the routes for a migration. The direct route is recommended only if `trial` shows that it works.

    `together` is True if all sites answer right now. `reference` is a known rate of direct transfers between the sites,
    in bytes per second. `automatic_vpns` names the VPNs that HPC Ferry switches by itself.
    """
    old, new = sites
    totals = [to_move(part, progress.surveys.get(part.name)) for part in plan.moving]
    size = sum(part_size for part_size, _ in totals)
    files = sum(part_files for _, part_files in totals)
    legs = [rates.get(side, HOME_LINE[side]) for side in Side]
    file_overhead = files / FILES_A_SECOND
    apart = not together and any(site.vpn.casefold() != new.vpn.casefold() for site in old)
    stream_seconds = size / min(legs) + file_overhead
    stream = Option(
        Route.STREAM,
        "Your computer cannot reach both sites at the same time."
        if apart
        else "Your computer reaches both sites at the same time. The data passes through it, and is not stored on it.",
        stream_seconds,
        possible=not apart,
    )
    automatic = {vpn.casefold() for vpn in automatic_vpns}
    hopping = _hop_option(
        sum(size / leg for leg in legs) + 2 * file_overhead,
        _switches(plan, progress, sites, cache) if apart else 0,
        automatic=all(site.vpn.casefold() in automatic for site in (*old, new) if site.vpn),
    )
    obstacle = next(filter(None, (_obstacle_to_direct(site, new, apart=apart) for site in old)), "")
    if obstacle:
        trial = None
        direct = Option(Route.DIRECT, obstacle, None, possible=False)
    else:
        direct = _direct_option((*old, new), trial, size / reference + file_overhead if reference else None)
    slow = stream_seconds > DAY or not deadline_text(stream, plan.closes)[1]
    may_be_faster = direct.seconds is None or direct.seconds < stream_seconds
    if apart:
        best = hopping
    elif trial and trial.result is TrialResult.WORKS and slow and may_be_faster:
        best = direct
    else:
        best = stream
    alternatives = [option for option in (stream, hopping, direct) if option is not best]
    return Advice(
        (best, *alternatives), len(rates) == 2, size, files, plan.closes, trial, awaits_trial=not (obstacle or trial)
    )


def _switches(plan: MigrationPlan, progress: MigrationProgress, sites: tuple[Sequence[Site], Site], cache: int) -> int:
    """Counts two switches for each load, and one for the survey in each old network."""
    old, new = sites
    networks = {name: site.vpn.casefold() for site in old for name in (site.name, login_site(site.name))}
    sizes: collections.Counter[str | None] = collections.Counter()
    for part in plan.moving:
        sizes[networks.get(part.source.site or "")] += to_move(part, progress.surveys.get(part.name))[0]
    return sum(2 * hop.loads_for(size, cache) + 1 for network, size in sizes.items() if network != new.vpn.casefold())


def _hop_option(work_seconds: float, switches: int, *, automatic: bool) -> Option:
    if not switches:
        return Option(
            Route.HOP,
            "Your computer fetches a part of the data (a load), stores it, and then delivers it. "
            "This takes longer, but works even if you can reach only one site at a time.",
            work_seconds,
        )
    waiting = switching_seconds(switches, work_seconds, automatic=automatic)
    reason = (
        "Each site needs its own network. So your computer fetches a part of the data (a load), "
        f"and delivers it after a VPN switch. {switching_text(automatic=automatic)}"
    )
    return Option(Route.HOP, reason, work_seconds + waiting, switches, switch_seconds=waiting)


def _direct_option(sites: Sequence[Site], trial: DirectTrial | None, seconds: float | None) -> Option:
    if not trial:
        return Option(Route.DIRECT, "One center sends straight to the other. This has not been tried yet.", seconds)
    if trial.result is TrialResult.UNKNOWN:
        return Option(Route.DIRECT, f"The direct route could not be tried. {trial.finding}", seconds)
    tried = f"Tried at {time_text(trial.when)[11:]}"
    if trial.result is TrialResult.WORKS:
        benefit = _DIRECT_WITH_STORE if any(site.presigns for site in sites) else _DIRECT_BETWEEN_CENTERS
        return Option(Route.DIRECT, f"{tried}: {trial.finding} {benefit}", seconds)
    failure = f"{tried}, and it does not work: {trial.finding}"
    if any(isinstance(site, SshSite) and site.slurm_partition for site in sites):
        return Option(Route.DIRECT, f"{failure} It may still work as a Slurm job, which was not tried.", seconds)
    return Option(Route.DIRECT, failure, None, possible=False)


def _obstacle_to_direct(old: Site, new: Site, *, apart: bool) -> str:
    """Returns why the settings of two sites rule the direct route out, or empty text if they do not."""
    if isinstance(old, SshSite) and isinstance(new, SshSite):
        can_start = not apart and (_can_start(old, new) or _can_start(new, old))
        return (
            ""
            if can_start
            else "Neither center can connect to the other, because of their VPNs or the settings of their sites."
        )
    center, store = (old, new) if isinstance(old, SshSite) else (new, old)
    if not (isinstance(center, SshSite) and isinstance(store, S3Site)):
        return "This works only between two centers, or between a center and an S3 store."
    if apart or not _shares_network(center, store):
        return f"{center.name} and {store.name} need different networks."
    if store is new and not store.direct_uploads:
        return (
            f"Direct uploads to {store.name} are not allowed yet. "
            "Read the warning in its settings, on the Advanced page, and allow them there."
        )
    return ""


def _can_start(site: SshSite, other: SshSite) -> bool:
    return site.outgoing_ssh and site.agent_forwarding and _shares_network(site, other)


def _shares_network(site: Site, other: Site) -> bool:
    return other.vpn.casefold() in ("", site.vpn.casefold())
