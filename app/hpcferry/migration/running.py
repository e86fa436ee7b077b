"""Carrying a plan out as ordinary jobs. Every later run is a catch-up. Nothing of the user's is deleted."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence

import filelock

from hpcferry.core import paths
from hpcferry.core.conflicts import OnConflict
from hpcferry.core.errors import FerryError, MustPause, NoRoom, Refused
from hpcferry.core.jobs import Action, JobState, JobStatus, Request, Route
from hpcferry.core.locations import Location
from hpcferry.core.migration import Archive, Part, Plan, Progress, Survey, can_archive, to_move
from hpcferry.core.migration_advice import outside_data
from hpcferry.core.text import counted, shown
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.migration import markers
from hpcferry.migration.desk import Desk
from hpcferry.migration.requests import archive_paths, packing_folder, tree_requests
from hpcferry.ssh import storage
from hpcferry.state.sync_log import SyncLog
from hpcferry.transfer.gate.requested import remove_trees
from hpcferry.transfer.scheduler import Scheduler
from hpcferry.transfer.verify import Checksums

_LOOK_SECONDS = 0.2
_IS_IT_MOUNTED = "Check that its disk is mounted."
_OR_CONFIRM = "If it is, confirm that in the window, or with --confirm-deleted."
_Sending = tuple[Request, Archive | None]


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


async def give_up(desk: Desk, scheduler: Scheduler, jobs: Sequence[int]) -> None:
    """What has arrived stays."""
    for status in await scheduler.statuses():
        if status.id in jobs and status.state.unfinished:
            await scheduler.cancel(status.id)
        elif status.id in jobs and status.request.action is Action.VERIFY:
            await SyncLog(desk.database, status.id).clear()


def archive_key(part: Part, folder: bytes) -> str:
    return f"{part.name} {part.destination} {shown(folder)}"


async def hops(desk: Desk) -> bool:
    """Jobs that hop run together, to share their visits."""
    old, new = await desk.sites()
    apart = any(site.vpn.casefold() != new.vpn.casefold() for site in old)
    together = all(desk.centers.services.sites.is_connected(site.name) for site in (*old, new))
    return desk.plan.route is Route.HOP or (apart and not together)


async def run(desk: Desk, scheduler: Scheduler, *, regardless: bool) -> list[str]:
    """Returns the parts that were not sent in full. With `regardless`, it runs also if it does not seem to fit."""
    progress = desk.progress
    with alone(desk):
        await desk.reload()
        if not desk.plan.moving:
            raise Refused("The plan has nothing to move.", "Give it an area, like [areas.home] with a source.")
        if progress.run_open and progress.jobs_plan != desk.plan.fingerprint:
            desk.say("The plan has changed, so its jobs begin anew. What has arrived stays.")
            await give_up(desk, scheduler, progress.jobs)
            _close(progress, await scheduler.statuses())
            await desk.save()
        plan = desk.plan if progress.run_open else await _begin(desk, scheduler, regardless)
        desk.say("Sending…")
        owners = {one.id: one.request.migration for one in await scheduler.statuses() if one.id in progress.jobs}
        jobs = {part.name: [job for job in owners if owners[job] == progress.owner_of(part)] for part in plan.moving}
        statuses = await see_through(scheduler, [*itertools.chain(*jobs.values())], together=await hops(desk))
        done = _close(progress, statuses)
        progress.runs += 1
        for part in plan.moving:
            own = [status for status in statuses if status.id in jobs[part.name]]
            if own and done.issuperset(jobs[part.name]) and _found_too_little(part, progress.surveys[part.name], own):
                desk.say(f"Warning: {part.name} had far fewer files than its survey found. {_IS_IT_MOUNTED}")
                progress.unsent.append(part.name)
        if left := await remove_packed(desk):
            desk.say(left)
        await desk.save()
        lost = {name for name, _ in progress.losses(plan)}
        unsent = [name for name in jobs if name in progress.unsent or name in lost or not done.issuperset(jobs[name])]
        return unsent + ["a job that was removed from the list"] * (len(owners) < len(progress.jobs))


def _found_too_little(part: Part, survey: Survey, jobs: Sequence[JobStatus]) -> bool:
    """True if the jobs saw less than half of the surveyed files. A disk can go away between the survey and a job."""
    found = sum(job.progress.files_total for job in jobs if job.request.action is Action.SYNC)
    return 2 * found < to_move(part, survey)[1] - len(part.archives)


def _close(progress: Progress, statuses: Sequence[JobStatus]) -> set[int]:
    """Returns the jobs that are done."""
    done = {status.id for status in statuses if status.state is JobState.DONE}
    for archive in progress.archives.values():
        archive.delivered, archive.job = archive.delivered or archive.job in done, 0
    progress.run_open = False
    return done


async def _begin(desk: Desk, scheduler: Scheduler, regardless: bool) -> Plan:
    """Returns the plan that the jobs carry out. A run that does not begin leaves no archives behind unmentioned."""
    progress = desk.progress
    try:
        plan, sendings = await _prepare(desk, regardless)
        await give_up(desk, scheduler, progress.checks)
    except FerryError as error:
        left = await remove_packed(desk)
        await desk.save()
        if left and isinstance(error, Refused):
            raise type(error)(error.message, f"{error.advice} {left}".strip()) from error
        if left:
            desk.say(left)
        raise
    progress.jobs = []
    for request, archive in sendings:
        progress.jobs.append(await scheduler.add_paused(request))
        if archive:
            archive.job = progress.jobs[-1]
    progress.unsent = [part.name for part in plan.moving if progress.surveys[part.name].problem]
    progress.run_open, progress.jobs_plan, progress.verdict, progress.checks = True, plan.fingerprint, None, []
    await desk.save()
    await markers.remove_all(desk)
    return plan


async def _prepare(desk: Desk, regardless: bool) -> tuple[Plan, list[_Sending]]:
    progress, surveyed = desk.progress, desk.plan
    await desk.survey(again=True)
    for name, loss in progress.losses(desk.plan):
        desk.say(f"Warning: {progress.place_of(name, loss)}: {loss.text} {_IS_IT_MOUNTED} {_OR_CONFIRM}")
    if undecided := [one for one in outside_data(desk.plan, progress) if not one.is_dismissed]:
        places = counted(len(undecided), "place")
        desk.say(f"Warning: Links lead to {places} outside the areas that are moved, such as {undecided[0].place}.")
    await remove_packed(desk)
    early = surveyed.moving if await hops(desk) else []  # which saves two switches
    packed = {part.name: await _pack(desk, part) for part in early if part.destination}
    await _require_room(desk, regardless)
    plan = desk.plan  # it was read anew, and parts that had no place have got one
    if plan.fingerprint != surveyed.placed_like(plan).fingerprint:
        raise Refused("The plan was changed while the run was being prepared.", "Run it again.")
    sendings: list[_Sending] = []
    for part in plan.moving:
        if not (survey := progress.surveys[part.name]).problem:
            sendings += [(one, None) for one in tree_requests(progress, part, survey, Action.SYNC, plan.route)]
            sendings += packed[part.name] if part.name in packed else await _pack(desk, part)
        else:
            desk.say(f"Warning: {part.name} cannot be read. {survey.problem}")
    return plan, sendings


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


async def _pack(desk: Desk, part: Part) -> list[_Sending]:
    """Each folder that is to travel as an archive, unless it has arrived as it now is."""
    progress, survey = desk.progress, desk.progress.surveys[part.name]
    sendings: list[_Sending] = []
    assert part.destination

    async def pack(folder: bytes, archive: bytes, endpoint: SftpEndpoint) -> bytes:
        if (place := Location(part.source.site, packing_folder(progress, survey))) not in progress.packed:
            progress.packed.append(place)
            await desk.save()
        shell = await endpoint.session.shell()
        if problem := await storage.pack(shell, paths.join(survey.path, folder), archive) if shell else "No shell.":
            raise Refused(f"{shown(folder)} could not be packed. {problem}", "Make room there, or send it as it is.")
        sums = Checksums(endpoint, desk.centers.services.budget)
        return await sums.whole(archive, (await endpoint.stat(archive)).size, in_place=True)

    for folder in () if survey.problem else part.archives:
        earlier = progress.archives.get(archive_key(part, folder))
        if earlier and any(not loss.path or paths.overlap_test([loss.path])(folder) for loss in survey.losses):
            continue  # A new archive would replace the one that still holds the files that are gone.
        if not (stamp := survey.stamps.get(folder)) or not can_archive(part, survey, folder):
            raise Refused(
                f"{shown(folder)} of {part.name} cannot be packed.",
                "That takes a shell, and a folder with no .ssh in it, of which nothing is left out or unreadable.",
            )
        if not (earlier and earlier.delivered and earlier.stamp == stamp):
            path, target = archive_paths(progress, part, survey, folder)
            digest = await desk.at(
                part.source.site or "", f"Packing {shown(folder)}", functools.partial(pack, folder, path)
            )
            progress.archives[archive_key(part, folder)] = archive = Archive(stamp, digest)
            request = Request(
                Action.COPY,
                part.source.site,
                (path,),
                Location(part.destination.site, paths.parent(target)),
                on_conflict=OnConflict.OVERWRITE,
                route=desk.plan.route,
                migration=progress.owner_of(part),
            )
            sendings.append((request, archive))
    return sendings


async def remove_packed(desk: Desk) -> str:
    """Says which archives are out of reach, if any."""
    packed = desk.progress.packed
    for place in list(packed):
        if await desk.if_connected(place, functools.partial(remove_trees, targets=[place.path])):
            packed.remove(place)
    places = " and ".join(map(str, packed))
    return places and f"Packed archives stay in {places} until the next run or proof removes them, or you do."
