"""Carrying out a plan as ordinary jobs. Every later run is a catch-up. None of the user's files are deleted."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence

import filelock

from hpcferry.copy.checksums import Checksums
from hpcferry.copy.gate.delete_named import remove_trees
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.storage import shell_of
from hpcferry.jobs.scheduler import Scheduler
from hpcferry.migration import markers, package_lists
from hpcferry.migration.requests import archive_paths, packing_folder, tree_requests
from hpcferry.migration.session import MigrationSession
from hpcferry.model.errors import FerryError, MustPause, NoRoom, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.migration.advice import outside_data
from hpcferry.model.migration.plan import MigrationPlan, Part, can_archive, to_move
from hpcferry.model.migration.progress import Archive, MigrationProgress
from hpcferry.model.migration.survey import Survey
from hpcferry.model.text import counted, shown
from hpcferry.ssh import storage
from hpcferry.sync.sync_log import SyncLog

_LOOK_SECONDS = 0.2
_IS_IT_MOUNTED = "Check that its disk is mounted."
_OR_CONFIRM = "If the disk is fine, confirm in the window or with --confirm-deleted that no files are missing."
_Sending = tuple[Request, Archive | None]


@contextlib.contextmanager
def migration_lock(session: MigrationSession) -> Iterator[None]:
    try:
        held = filelock.FileLock(session.lock_path, thread_local=False).acquire(timeout=0)
    except filelock.Timeout:
        raise Refused("This migration is running already, here or in another window or command.") from None
    with held:
        yield


async def run_to_end(scheduler: Scheduler, jobs: Sequence[int], *, together: bool) -> list[JobStatus]:
    """Resumes the stopped jobs in order, and waits until all have ended. Raises `MustPause` if a job is paused."""

    async def statuses(wanted: Sequence[int]) -> list[JobStatus]:
        return [status for status in await scheduler.statuses() if status.id in wanted]

    async def any_active(group: Sequence[int]) -> bool:
        return any(scheduler.runs(job) for job in group) or any(status.state.active for status in await statuses(group))

    groups = [jobs] if together else [[job] for job in jobs]
    for group in groups:
        for status in await statuses(group):
            if status.state.stopped_midway:
                with contextlib.suppress(Refused):  # another program was faster
                    await scheduler.resume(status.id)
        while await any_active(group):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)
        if paused := [status for status in await statuses(group) if status.state.stopped_midway]:
            raise MustPause(
                f"Job {paused[0].id} of the migration is paused. {paused[0].message}".strip(),
                "Run the migration again to continue.",
            )
    return await statuses(jobs)


async def give_up(session: MigrationSession, scheduler: Scheduler, jobs: Sequence[int]) -> None:
    """Cancels the unfinished jobs, and clears the listings of ended verify jobs. Files that have arrived stay."""
    for status in await scheduler.statuses():
        if status.id in jobs and status.state.unfinished:
            await scheduler.cancel(status.id)
        elif status.id in jobs and status.request.action is Action.VERIFY:
            await SyncLog(session.database, status.id).clear()


def archive_key(part: Part, folder: bytes) -> str:
    return f"{part.name} {part.destination} {shown(folder)}"


async def uses_hop_route(session: MigrationSession) -> bool:
    """Whether the migration uses the hop route. Its jobs then run together, to share their visits to each site."""
    old, new = await session.sites()
    apart = any(site.vpn.casefold() != new.vpn.casefold() for site in old)
    together = all(session.centers.sites.is_connected(site.name) for site in (*old, new))
    return session.plan.route is Route.HOP or (apart and not together)


async def run(session: MigrationSession, scheduler: Scheduler, *, regardless: bool) -> list[str]:
    """Runs the migration, and returns the parts that were not sent completely.

    With `regardless`, the migration runs even if the data does not seem to fit.
    """
    progress = session.progress
    with migration_lock(session):
        await session.reload()
        _require_areas(session.plan)
        if progress.run_open and progress.jobs_plan != session.plan.fingerprint:
            session.say("The plan has changed, so its jobs start again. What has arrived stays.")
            await give_up(session, scheduler, progress.jobs)
            _close_run(progress, await scheduler.statuses())
            await session.save()
        plan = session.plan if progress.run_open else await _begin(session, scheduler, regardless)
        session.say("Copying…")
        owners = {job.id: job.request.migration for job in await scheduler.statuses() if job.id in progress.jobs}
        jobs = {part.name: [job for job in owners if owners[job] == progress.owner_of(part)] for part in plan.moving}
        statuses = await run_to_end(
            scheduler, [*itertools.chain(*jobs.values())], together=await uses_hop_route(session)
        )
        done = _close_run(progress, statuses)
        progress.runs += 1
        for part in plan.moving:
            own = [status for status in statuses if status.id in jobs[part.name]]
            if own and done.issuperset(jobs[part.name]) and _found_too_little(part, progress.surveys[part.name], own):
                session.say(f"Warning: {part.name} had far fewer files than its survey found. {_IS_IT_MOUNTED}")
                progress.unsent.append(part.name)
        if left := await remove_packed(session):
            session.say(left)
        await session.save()
        lost = {name for name, _ in progress.losses(plan)}
        unsent = [name for name in jobs if name in progress.unsent or name in lost or not done.issuperset(jobs[name])]
        if len(owners) < len(progress.jobs):
            unsent.append("a job that was removed from the list")
        return unsent


async def look_ahead(session: MigrationSession) -> None:
    """Surveys the areas and checks the room, as a run would, and warns of what would go wrong. Nothing is copied."""
    with migration_lock(session):
        _require_areas(session.plan)
        await session.survey(again=True)
        for part in session.plan.moving:
            if problem := session.progress.surveys[part.name].problem:
                session.say(f"Warning: {part.name} cannot be read, so it is not counted. {problem}")
        await session.look_at_destination()
        for name, fit in (await session.fits()).items():
            for warning in (*fit.problems, *fit.warnings):
                session.say(f"Warning: {name}: {warning}")


def _require_areas(plan: MigrationPlan) -> None:
    if not plan.moving:
        raise Refused("The plan has nothing to copy.", "Add an area to the plan, such as [areas.home] with a source.")


def _found_too_little(part: Part, survey: Survey, jobs: Sequence[JobStatus]) -> bool:
    """True if the jobs saw less than half of the surveyed files. A disk can go away between the survey and a job."""
    found = sum(job.progress.files_total for job in jobs if job.request.action is Action.SYNC)
    return 2 * found < to_move(part, survey)[1] - len(part.archives)


def _close_run(progress: MigrationProgress, statuses: Sequence[JobStatus]) -> set[int]:
    """Marks the run as closed, records which archives were delivered, and returns the jobs that are done."""
    done = {status.id for status in statuses if status.state is JobState.DONE}
    for archive in progress.archives.values():
        archive.delivered = archive.delivered or archive.job in done
        archive.job = 0
    progress.run_open = False
    return done


async def _begin(session: MigrationSession, scheduler: Scheduler, regardless: bool) -> MigrationPlan:
    """Creates the jobs of a new run, and returns the plan that they carry out.

    If the run cannot begin, its packed archives are removed. The user is told about any that cannot be removed.
    """
    progress = session.progress
    try:
        plan, sendings = await _prepare(session, regardless)
        await give_up(session, scheduler, progress.checks)
    except FerryError as error:
        left = await remove_packed(session)
        await session.save()
        if left and isinstance(error, Refused):
            raise type(error)(error.message, f"{error.advice} {left}".strip()) from error
        if left:
            session.say(left)
        raise
    progress.jobs = []
    for request, archive in sendings:
        progress.jobs.append(await scheduler.add_paused(request))
        if archive:
            archive.job = progress.jobs[-1]
    progress.unsent = [part.name for part in plan.moving if progress.surveys[part.name].problem]
    progress.run_open = True
    progress.jobs_plan = plan.fingerprint
    progress.verdict = None
    progress.checks = []
    await session.save()
    await markers.remove_all(session)
    return plan


async def _prepare(session: MigrationSession, regardless: bool) -> tuple[MigrationPlan, list[_Sending]]:
    progress = session.progress
    surveyed = session.plan
    await session.survey(again=True)
    for name, loss in progress.losses(session.plan):
        session.say(f"Warning: {progress.place_of(name, loss)}: {loss.text} {_IS_IT_MOUNTED} {_OR_CONFIRM}")
    if undecided := [data for data in outside_data(session.plan, progress) if not data.is_dismissed]:
        places = counted(len(undecided), "location")
        session.say(f"Warning: Links lead to {places} outside the areas that are copied, such as {undecided[0].place}.")
    await package_lists.save_all(session)
    await remove_packed(session)
    early = surveyed.moving if await uses_hop_route(session) else []  # packing now saves a hop two VPN switches
    packed = {part.name: await _pack(session, part) for part in early if part.destination}
    await _require_room(session, regardless)
    plan = session.plan  # the plan was read again, and parts without a destination were given one
    if plan.fingerprint != surveyed.placed_like(plan).fingerprint:
        raise Refused("The plan was changed while the run was being prepared.", "Run it again.")
    sendings: list[_Sending] = []
    for part in plan.moving:
        if not (survey := progress.surveys[part.name]).problem:
            sendings += [(request, None) for request in tree_requests(progress, part, survey, Action.SYNC, plan.route)]
            sendings += packed[part.name] if part.name in packed else await _pack(session, part)
        else:
            session.say(f"Warning: {part.name} cannot be read. {survey.problem}")
    return plan, sendings


async def _require_room(session: MigrationSession, regardless: bool) -> None:
    await session.look_at_destination()
    for name, fit in (await session.fits()).items():
        message = f"Nothing was copied. {name}: {' '.join(fit.problems)}"
        if fit.problems and not fit.note:
            raise Refused(message, "Change the plan.")
        if fit.problems and not regardless:
            raise NoRoom(
                message,
                "Choose another destination, or leave out more. "
                "If you know that the data fits, copy it anyway (in a script: --regardless).",
            )
        for warning in fit.warnings:
            session.say(f"Warning: {name}: {warning}")


async def _pack(session: MigrationSession, part: Part) -> list[_Sending]:
    """Packs the folders that travel as archives, and returns the requests that send them.

    A folder is skipped if its archive has arrived and the folder has not changed since.
    """
    progress = session.progress
    survey = session.progress.surveys[part.name]
    sendings: list[_Sending] = []
    assert part.destination

    async def pack(folder: bytes, archive: bytes, endpoint: Endpoint) -> bytes:
        if (place := Location(part.source.site, packing_folder(progress, survey))) not in progress.packed:
            progress.packed.append(place)
            await session.save()
        shell = await shell_of(endpoint)
        problem = await storage.pack(shell, paths.join(survey.path, folder), archive) if shell else "No shell."
        if problem:
            raise Refused(
                f"{shown(folder)} could not be packed. {problem}",
                "Free some space at the old center, or copy the folder without packing it.",
            )
        sums = Checksums(endpoint, session.centers.budget)
        return await sums.whole(archive, (await endpoint.stat(archive)).size, at_site=True)

    for folder in () if survey.problem else part.archives:
        earlier = progress.archives.get(archive_key(part, folder))
        if earlier and any(not loss.path or paths.overlap_test([loss.path])(folder) for loss in survey.losses):
            continue  # A new archive would replace the one that still holds the files that are gone.
        if not (stamp := survey.stamps.get(folder)) or not can_archive(part, survey, folder):
            raise Refused(
                f"{shown(folder)} of {part.name} cannot be packed.",
                "Packing needs a shell at the site. "
                "The folder must not contain .ssh, or anything that is left out or unreadable.",
            )
        if not (earlier and earlier.delivered and earlier.stamp == stamp):
            path, target = archive_paths(progress, part, survey, folder)
            digest = await session.at(
                part.source.site or "", f"Packing {shown(folder)}", functools.partial(pack, folder, path)
            )
            progress.archives[archive_key(part, folder)] = archive = Archive(stamp, digest)
            request = Request(
                Action.COPY,
                part.source.site,
                (path,),
                Location(part.destination.site, paths.parent(target)),
                on_conflict=OnConflict.OVERWRITE,
                route=session.plan.route,
                migration=progress.owner_of(part),
            )
            sendings.append((request, archive))
    return sendings


async def remove_packed(session: MigrationSession) -> str:
    """Removes the packed archives at connected sites. Returns a sentence about any that remain, or an empty string."""
    packed = session.progress.packed
    for place in list(packed):
        if await session.if_connected(place, functools.partial(remove_trees, targets=[place.path])):
            packed.remove(place)
    places = " and ".join(map(str, packed))
    return (
        places and f"Packed archives stay in {places} until the next run or proof. You can also delete them yourself."
    )
