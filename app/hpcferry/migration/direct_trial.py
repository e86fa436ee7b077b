"""Trying whether the direct route works for a plan. No center logs in at another, and nothing stays at a center."""

import dataclasses
import time
from collections.abc import Sequence

from hpcferry.copy.destination.resolve import resolve_destination
from hpcferry.endpoints.base import Endpoint
from hpcferry.migration.centers import Centers
from hpcferry.migration.requests import tree_requests
from hpcferry.model.errors import FerryError
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.model.migration.routes import DirectTrial, TrialResult
from hpcferry.model.sites.site import Site
from hpcferry.routes.direct.pair import Center, Pair
from hpcferry.routes.direct.prospect import try_pair
from hpcferry.routes.presigned.pair import CenterAndStore
from hpcferry.routes.presigned.prospect import path_to_store
from hpcferry.routes.rounds.starter import Unsuitable
from hpcferry.ssh.direct.starter import ShellGone


async def try_direct(centers: Centers, plan: MigrationPlan, progress: MigrationProgress) -> DirectTrial:
    """Tries each pair of sites once, because a center's firewall may take many connections for an attack."""
    found = []
    try:
        by_sites: dict[tuple[str, str], list[Request]] = {}
        for part in plan.moving:
            if not (part.destination and progress.is_surveyed(part)) or progress.surveys[part.name].problem:
                return _untried(f"{part.name} has no destination yet, or could not be surveyed.")
            for request in tree_requests(progress, part, progress.surveys[part.name], Action.SYNC, Route.DIRECT):
                by_sites.setdefault((request.source_site or "", request.destination.site or ""), []).append(request)
        for names, requests in by_sites.items():
            found.append(await _try_sites(centers, names, requests, progress.id))
    except Unsuitable as error:
        return DirectTrial(TrialResult.FAILS, error.reason, time.time())
    except FerryError as error:
        return _untried(error.message)
    except ShellGone:
        return _untried("The connection was lost.")
    if not found:
        return _untried("The plan copies no area.")
    return DirectTrial(TrialResult.WORKS, " ".join(found), time.time())


def _untried(reason: str) -> DirectTrial:
    return DirectTrial(TrialResult.UNKNOWN, reason, time.time())


async def _try_sites(centers: Centers, names: tuple[str, str], requests: Sequence[Request], tag: str) -> str:
    """Returns a sentence on what works between two sites. Raises `Unsuitable` if nothing does."""
    if names[0] == names[1]:
        raise Unsuitable(f"An area is copied within {names[0]}, but the direct route needs two different sites.")
    sites = [await centers.sites.named(name) for name in names]
    ends = [await centers.connect(name) for name in names]
    resolved = [await _resolved(request, ends[1]) for request in requests]
    if store := next((site for site in sites if site.presigns), None):
        return await _try_store(CenterAndStore.of(*ends), store, resolved[0])
    source, destination = map(Center.of, sites, ends)
    obstacles = []
    for pair in (Pair(source, destination, pushes=True), Pair(source, destination, pushes=False)):
        try:
            path = await try_pair(pair, resolved, tag, asked_for_codes=set(filter(centers.sites.asked_for_code, names)))
        except Unsuitable as error:
            obstacles.append(error.reason)
        else:
            return f"{path.starter} reaches {path.other}, and {path.other} allows logins with a key."
    raise Unsuitable(" ".join(dict.fromkeys(obstacles)))


async def _try_store(pair: CenterAndStore, store: Site, request: Request) -> str:
    if obstacle := pair.obstacle_in(store):
        raise Unsuitable(obstacle)
    if not await path_to_store(pair, store, request):
        raise Unsuitable(f"{pair.center.label} cannot reach {store.name}, or has no shell with curl and awk.")
    return f"{pair.center.label} reaches {store.name}."


async def _resolved(request: Request, destination: Endpoint) -> Request:
    folder, _ = await resolve_destination(destination, request.destination.path)
    return dataclasses.replace(request, destination=Location(request.destination.site, folder))
