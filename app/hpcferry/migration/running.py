"""Carrying a plan out as ordinary jobs. Every later run is a catch-up. Nothing of the user's is deleted."""

import asyncio
import contextlib
import functools
from collections.abc import Iterator, Sequence

import filelock

from hpcferry.core import paths
from hpcferry.core.conflicts import OnConflict
from hpcferry.core.errors import FileError, MustPause, NoRoom, Refused
from hpcferry.core.jobs import Action, JobState, JobStatus, Request, Route
from hpcferry.core.locations import Location
from hpcferry.core.migration import Archive, Part, Survey, can_archive
from hpcferry.core.text import shown
from hpcferry.endpoints.removal import remove_trees
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.migration.desk import Desk
from hpcferry.migration.requests import archive_paths, packing_folder, tree_requests
from hpcferry.ssh import storage
from hpcferry.transfer.scheduler import Scheduler
from hpcferry.transfer.verify import Checksums

_LOOK_SECONDS = 0.2


@contextlib.contextmanager
def alone(desk: Desk) -> Iterator[None]:
    try:
        held = filelock.FileLock(desk.lock_path, thread_local=False).acquire(timeout=0)
    except filelock.Timeout:
        raise Refused("This migration is running already, here or in another window or command.") from None
    with held:
        yield


async def see_through(scheduler: Scheduler, jobs: Sequence[int], *, together: bool) -> list[JobStatus]:
    """Starts those that stand still, in order, and waits for all. Raises `MustPause` if one is paused."""

    async def statuses(wanted: Sequence[int]) -> list[JobStatus]:
        return [status for status in await scheduler.statuses() if status.id in wanted]

    for group in [jobs] if together else [[job] for job in jobs]:
        for status in await statuses(group):
            if status.state.stopped_midway:
                with contextlib.suppress(Refused):  # another program was faster
                    await scheduler.resume(status.id)
        while any(scheduler.runs(job) for job in group) or any(one.state.active for one in await statuses(group)):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)
        if paused := [status for status in await statuses(group) if status.state.stopped_midway]:
            raise MustPause(
                f"Job {paused[0].id} of the migration is paused. {paused[0].message}".strip(), "Run it again to go on."
            )
    return await statuses(jobs)


def stamp_of(survey: Survey, folder: bytes) -> tuple[int, int, int] | None:
    return (node.files, node.size, node.newest) if (node := survey.root.find(folder)) and node.is_folder else None


def archive_key(part: Part, folder: bytes) -> str:
    return f"{part.name} {part.destination} {shown(folder)}"


async def hops(desk: Desk) -> bool:
    """Jobs that hop run together, to share their visits."""
    old, new = await desk.sites()
    apart = any(site.vpn.casefold() != new.vpn.casefold() for site in old)
    together = all(desk.centers.services.sites.is_connected(site.name) for site in (*old, new))
    return desk.plan.route is Route.HOP or (apart and not together)


async def run(desk: Desk, scheduler: Scheduler, *, regardless: bool) -> list[JobStatus]:
    """With `regardless`, also if it does not seem to fit."""
    progress = desk.progress
    with alone(desk):
        await desk.reload()
        if not desk.plan.moving:
            raise Refused("The plan has nothing to move.", "Give it an area, like [areas.home] with a source.")
        if not progress.run_open:
            await _begin(desk, scheduler, regardless)
        desk.say("Sending…")
        statuses = await see_through(scheduler, progress.jobs, together=await hops(desk))
        done = {status.request.sources[0] for status in statuses if status.state is JobState.DONE}
        for part in desk.plan.moving:
            await _after_archives(desk, part, done)
        progress.run_open, progress.runs = False, progress.runs + 1
        await desk.save()
        return statuses


async def _begin(desk: Desk, scheduler: Scheduler, regardless: bool) -> None:
    progress = desk.progress
    await desk.survey(again=True)
    early = desk.plan.moving if await hops(desk) else []  # which saves two switches
    packed = {part.name: await _pack(desk, part) for part in early if part.destination}
    await _require_room(desk, regardless)
    requests: list[Request] = []
    for part in desk.plan.moving:
        if not (survey := progress.surveys[part.name]).problem:
            requests += tree_requests(progress, part, survey, Action.SYNC, desk.plan.route)
            requests += packed[part.name] if part.name in packed else await _pack(desk, part)
        else:
            desk.say(f"Warning: {part.name} cannot be read. {survey.problem}")
    progress.jobs = [await scheduler.add_paused(request) for request in requests]
    progress.run_open, progress.verdict, progress.checks = True, None, []
    await desk.save()


async def _require_room(desk: Desk, regardless: bool) -> None:
    await desk.look_at_destination()
    for name, fit in (await desk.fits()).items():
        message = f"Nothing was copied. {name}: {' '.join(fit.problems)}"
        if fit.problems and not fit.note:
            raise Refused(message, "Change the plan.")
        if fit.problems and not regardless:
            raise NoRoom(message, "Choose another place, or leave more out. If you know better, run it regardless.")
        for warning in fit.warnings:
            desk.say(f"Warning: {name}: {warning}")


async def _pack(desk: Desk, part: Part) -> list[Request]:
    """Each folder that is to travel as an archive, unless it has arrived as it now is."""
    progress, requests, survey = desk.progress, [], desk.progress.surveys[part.name]
    assert part.destination

    async def pack(folder: bytes, archive: bytes, endpoint: SftpEndpoint) -> bytes:
        shell = await endpoint.session.shell()
        if problem := await storage.pack(shell, paths.join(survey.path, folder), archive) if shell else "No shell.":
            await remove_trees(endpoint, [packing_folder(progress, survey)])
            raise Refused(f"{shown(folder)} could not be packed. {problem}", "Make room there, or send it as it is.")
        sums = Checksums(endpoint, desk.centers.services.budget)
        return await sums.whole(archive, (await endpoint.stat(archive)).size, in_place=True)

    for folder in () if survey.problem else part.archives:
        if not (stamp := stamp_of(survey, folder)) or not can_archive(part, survey, folder):
            raise Refused(
                f"{shown(folder)} of {part.name} cannot be packed.",
                "That takes a shell, and a folder of which nothing is left out.",
            )
        earlier = progress.archives.get(archive_key(part, folder))
        if not (earlier and earlier.delivered and earlier.stamp == stamp):
            archive, target = archive_paths(progress, part, survey, folder)
            digest = await desk.at(
                part.source.site or "", f"Packing {shown(folder)}", functools.partial(pack, folder, archive)
            )
            progress.archives[archive_key(part, folder)] = Archive(stamp, digest)
            place = Location(part.destination.site, paths.parent(target))
            requests.append(
                Request(
                    Action.COPY,
                    part.source.site,
                    (archive,),
                    place,
                    on_conflict=OnConflict.OVERWRITE,
                    route=desk.plan.route,
                    migration=progress.owner_of(part),
                )
            )
    return requests


async def _after_archives(desk: Desk, part: Part, done: set[bytes]) -> None:
    progress, site = desk.progress, part.source.site or ""
    if not (part.archives and part.destination and (survey := progress.surveys.get(part.name))):
        return
    for folder in part.archives:
        if archive_paths(progress, part, survey, folder)[0] in done:
            progress.archives[archive_key(part, folder)].delivered = True
    if desk.centers.services.sites.is_connected(site):  # else the proof does it
        await remove_packed(await desk.centers.connect(site), desk, survey)


async def remove_packed(endpoint: SftpEndpoint, desk: Desk, survey: Survey) -> None:
    with contextlib.suppress(FileError):
        await remove_trees(endpoint, [packing_folder(desk.progress, survey)])
