"""Proving that everything arrived: the steps of a proof, from its verify jobs to its verdict."""

import contextlib
import functools
import io
import time
from collections.abc import Sequence

from hpcferry.browse import pipes
from hpcferry.endpoints.base import Endpoint
from hpcferry.jobs.scheduler import Scheduler
from hpcferry.migration import markers, package_lists, report
from hpcferry.migration.findings import Findings
from hpcferry.migration.part_proof import PartProof
from hpcferry.migration.requests import tree_requests
from hpcferry.migration.running import give_up, migration_lock, run_to_end, uses_hop_route
from hpcferry.migration.session import MigrationSession
from hpcferry.model.errors import FileError, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action
from hpcferry.model.migration.plan import MigrationPlan, Part
from hpcferry.model.migration.progress import Verdict
from hpcferry.sync.sync_log import SyncLog
from hpcferry.system.tasks import in_thread

MANIFEST = b"hpcferry-manifest.sha256"


async def prove(session: MigrationSession, scheduler: Scheduler) -> Verdict:
    progress = session.progress
    with migration_lock(session):
        await session.reload()
        if progress.run_open or not progress.runs:
            raise Refused("The migration has not finished copying yet.", "Let it finish, and then start the proof.")
        plan = session.plan
        if progress.checks and progress.checks_plan != plan.fingerprint:
            session.say("The plan has changed, so the check starts again.")
            await give_up(session, scheduler, progress.checks)
            progress.checks = []
        await session.survey(again=False)
        parts = [part for part in plan.moving if part.destination and progress.is_surveyed(part)]
        if not progress.checks:
            await _begin(session, scheduler, plan, [part for part in parts if not progress.surveys[part.name].problem])
        session.say("Computing checksums at both centers…")
        checks = await run_to_end(scheduler, progress.checks, together=await uses_hop_route(session))
        findings = Findings(time.time())
        part_proofs = [
            PartProof(session, part, [check for check in checks if check.request.migration == progress.owner_of(part)])
            for part in parts
        ]
        for part_proof in part_proofs:
            await part_proof.read_checks()
        await session.survey(again=True)
        for part_proof in part_proofs:
            await session.at(
                part_proof.part.source.site or "", "Checking the originals once more", part_proof.at_source
            )
        await package_lists.save_all(session)
        for part_proof in part_proofs:
            for place in part_proof.places:
                await session.at(
                    place.site or "", "Checking the copy", functools.partial(part_proof.find_marker, place)
                )
            assert part_proof.part.destination
            await session.at(part_proof.part.destination.site or "", "Checking links", part_proof.at_destination)
        findings.parts = [part_proof.found for part_proof in part_proofs]
        for part in plan.parts:
            if part not in parts:
                if not part.skip:
                    findings.uninspected.append((str(part.source), "It has not been sent."))
                elif part.kind.value == "tape":
                    findings.skipped.append((str(part.source), "It is on tape, and was not read."))
                else:
                    findings.skipped.append((str(part.source), "You chose not to copy it."))
        await session.reload()
        if session.plan.fingerprint != plan.fingerprint:
            raise Refused("The plan was changed while it was being checked.", "Copy the changes, and check again.")
        manifest = report.manifest(checksum for part_proof in part_proofs for checksum in part_proof.checksums)
        findings.manifest = await session.at(
            plan.new_site, "Saving the manifest", lambda there: _upload_manifest(session, there, manifest)
        )
        if progress.package_lists:
            upload = functools.partial(package_lists.upload_all, session)
            await session.at(plan.new_site, "Saving the package lists", upload)
        await in_thread(lambda: report.write_manifest(manifest, session.path))
        _keep_confirmations(findings, await session.load_findings())
        await session.save_findings(findings)
        verdict = await session.decide(findings)
        progress.checks = []
        for check in checks:
            await SyncLog(session.database, check.id).clear()
        await markers.remove_all(session)
        await session.save()
        return verdict


async def _begin(session: MigrationSession, scheduler: Scheduler, plan: MigrationPlan, parts: Sequence[Part]) -> None:
    async def prepare(place: Location, endpoint: Endpoint) -> None:
        await session.expand(place, endpoint)
        await markers.put(session, place, endpoint)

    progress = session.progress
    requests = []
    progress.verdict = None
    for part in parts:
        survey = progress.surveys[part.name]
        # The destination is visited first, because a run ends there. That saves two VPN switches.
        for place in part.places(is_home=survey.is_home):
            await session.at(place.site or "", "Preparing the check", functools.partial(prepare, place))
        requests += tree_requests(progress, part, survey, Action.VERIFY, plan.route)
    progress.checks = [await scheduler.add_paused(request) for request in requests]
    progress.checks_plan = plan.fingerprint
    await session.save()


def _keep_confirmations(findings: Findings, earlier: Findings | None) -> None:
    """Carries the user's confirmations over to new findings, for each copy that has not changed again since."""
    confirmed = {copy.place: copy for copy in earlier.changed_copies if copy.confirmed} if earlier else {}
    for part in findings.parts:
        part.changed_copies = [
            confirmed[copy.place] if copy.place in confirmed and copy.is_same_as(confirmed[copy.place]) else copy
            for copy in part.changed_copies
        ]


async def _upload_manifest(session: MigrationSession, endpoint: Endpoint, manifest: bytes) -> Location | None:
    async def connect(_: bool) -> Endpoint:
        return endpoint

    name = MANIFEST.replace(b".", b"-%s." % session.progress.id[:6].encode())
    with contextlib.suppress(FileError, Refused):  # the manifest on this computer is enough
        folder = await endpoint.resolve(b"~")
        if folder == b"/" and endpoint.traits.has_buckets:
            places = [part.destination for part in session.plan.moving if part.destination]
            folder = paths.parent(await endpoint.resolve(places[0].path)) if places else folder
        path = paths.join(folder, name)
        side = pipes.ReconnectingEndpoint(connect, session.centers.budget)
        await pipes.put(side, path, io.BytesIO(manifest).read, overwrite=True)
        return Location(endpoint.label, path)
    return None
