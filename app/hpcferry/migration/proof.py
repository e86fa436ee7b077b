"""Proving that everything arrived: checksums at both ends, a last look at the source, and what will not work there."""

import contextlib
import dataclasses
import functools
import io
import posixpath
import re
import time
from collections.abc import Sequence

from hpcferry.core import paths
from hpcferry.core.comparison import Change, Seen, change_between
from hpcferry.core.entries import Kind
from hpcferry.core.errors import FileError, Refused
from hpcferry.core.hop import Side
from hpcferry.core.jobs import Action, JobState, JobStatus, Progress, Request
from hpcferry.core.locations import Location
from hpcferry.core.migration import ChangedCopy, Part, Plan, Survey, Verdict
from hpcferry.core.tasks import in_batches, in_thread
from hpcferry.core.text import shown
from hpcferry.endpoints.explore import excerpt
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.migration import markers, report
from hpcferry.migration.desk import Desk
from hpcferry.migration.findings import Findings, LeftOut, PartFindings, VerifiedArchive
from hpcferry.migration.requests import archive_paths, held_back, tree_requests
from hpcferry.migration.running import alone, archive_key, give_up, hops, remove_packed, see_through
from hpcferry.state.database import Database
from hpcferry.state.deliveries import DAMAGED, Deliveries
from hpcferry.state.job_log import JobLog
from hpcferry.state.sync_log import SyncLog
from hpcferry.transfer import pipes
from hpcferry.transfer.scheduler import Scheduler
from hpcferry.transfer.sync.survey import Tops, list_side
from hpcferry.transfer.tally import Tally
from hpcferry.transfer.verify import Checksums

MANIFEST = b"hpcferry-manifest.sha256"
_SCRIPT = re.compile(
    rb".*\.(sh|bash|csh|slurm|sbatch|job|pbs|sub|sl|batch)|\.(bash|zsh|csh|tcsh)rc|\.(bash_)?profile", re.DOTALL
)
_LARGEST_SCRIPT = 256 << 10
_NOT_PROVEN_APART = "It could not be shown to be another folder than the source."


async def prove(desk: Desk, scheduler: Scheduler) -> Verdict:
    progress = desk.progress
    with alone(desk):
        await desk.reload()
        if progress.run_open or not progress.runs:
            raise Refused("The migration has not run to its end yet.", "Run it first.")
        plan = desk.plan
        if progress.checks and progress.checks_plan != plan.fingerprint:
            desk.say("The plan has changed, so the check begins anew.")
            await give_up(desk, scheduler, progress.checks)
            progress.checks = []
        await desk.survey(again=False)
        parts = [part for part in plan.moving if part.destination and progress.is_surveyed(part)]
        if not progress.checks:
            await _begin(desk, scheduler, plan, [part for part in parts if not progress.surveys[part.name].problem])
        desk.say("Making checksums at both centers…")
        checks = await see_through(scheduler, progress.checks, together=await hops(desk))
        findings = Findings(time.time())
        work = [
            _PartProof(desk, part, [one for one in checks if one.request.migration == progress.owner_of(part)])
            for part in parts
        ]
        for one in work:
            await one.read_checks()
        await desk.survey(again=True)
        for one in work:
            await desk.at(one.part.source.site or "", "The last look", one.at_source)
        for one in work:
            for place in one.places:
                await desk.at(place.site or "", "Checking the copy", functools.partial(one.find_marker, place))
            assert one.part.destination
            await desk.at(one.part.destination.site or "", "Checking links", one.at_destination)
        findings.parts = [one.found for one in work]
        for part in plan.parts:
            if part not in parts:
                why = "It is on tape, and was not read." if part.kind.value == "tape" else "You chose not to move it."
                (findings.skipped if part.skip else findings.uninspected).append(
                    (str(part.source), why if part.skip else "It has not been sent.")
                )
        await desk.reload()
        if desk.plan.fingerprint != plan.fingerprint:
            raise Refused("The plan was changed while it was being checked.", "Catch up, and check again.")
        manifest = report.manifest(checksum for one in work for checksum in one.checksums)
        findings.manifest = await desk.at(
            plan.new_site, "Saving the manifest", lambda there: _leave(desk, there, manifest)
        )
        await in_thread(lambda: report.write_manifest(manifest, desk.path))
        _keep_confirmations(findings, await desk.load_findings())
        await desk.save_findings(findings)
        verdict = await desk.decide(findings)
        progress.checks = []
        for check in checks:
            await SyncLog(desk.database, check.id).clear()
        await markers.remove_all(desk)
        await desk.save()
        return verdict


async def _begin(desk: Desk, scheduler: Scheduler, plan: Plan, parts: Sequence[Part]) -> None:
    progress, requests = desk.progress, []
    progress.verdict = None
    for part in parts:
        survey = progress.surveys[part.name]
        requests += tree_requests(progress, part, survey, Action.VERIFY, plan.route)
        for place in part.places(is_home=survey.is_home):  # first, since a run ends there, which saves two switches
            await desk.at(place.site or "", "Preparing the check", functools.partial(markers.put, desk, place))
    progress.checks = [await scheduler.add_paused(request) for request in requests]
    progress.checks_plan = plan.fingerprint
    await desk.save()


def _keep_confirmations(findings: Findings, earlier: Findings | None) -> None:
    """A changed copy stays confirmed for as long as it is as the user confirmed it."""
    confirmed = {copy.place: copy for copy in earlier.changed_copies if copy.confirmed} if earlier else {}
    for part in findings.parts:
        part.changed_copies = [
            confirmed[copy.place] if copy.place in confirmed and copy.is_same_as(confirmed[copy.place]) else copy
            for copy in part.changed_copies
        ]


async def _leave(desk: Desk, endpoint: SftpEndpoint, manifest: bytes) -> Location | None:
    async def connect(_: bool) -> SftpEndpoint:
        return endpoint

    name = MANIFEST.replace(b".", b"-%s." % desk.progress.id[:6].encode())
    with contextlib.suppress(FileError, Refused):  # the one on this computer will do
        path, side = (
            paths.join(await endpoint.resolve(b"~"), name),
            pipes.Reconnecting(connect, desk.centers.services.budget),
        )
        await pipes.put(side, path, io.BytesIO(manifest).read, overwrite=True)
        return Location(endpoint.label, path)
    return None


def _left_out(part: Part, survey: Survey) -> list[LeftOut]:
    rows = []
    for path in part.leave_out:
        node = survey.root.find(path)
        why = f"You left it out{f': {node.hint.value}' if node and node.hint else ''}."
        rows.append(LeftOut(shown(path), why, node.size if node else None))
    return rows + [
        LeftOut(shown(path), why) for path, why in sorted(survey.never.items()) if not part.is_left_out(path)
    ]


class _PartProof:
    def __init__(self, desk: Desk, part: Part, checks: Sequence[JobStatus]) -> None:
        self._desk, self.part, self._checks = desk, part, checks
        self._survey = desk.progress.surveys[part.name]
        self._deliveries = Deliveries(desk.database, desk.progress.owner_of(part))
        self._links: list[tuple[bytes, bytes]] = []
        self._scripts: list[tuple[bytes, bytes]] = []  # at the source, and at the destination
        self.places = part.places(is_home=self._survey.is_home) if checks else []
        self.found = PartFindings(part)
        self.checksums: list[tuple[bytes, bytes]] = []  # each verified path at the destination, with its SHA-256

    async def read_checks(self) -> None:
        found, survey = self.found, self._survey
        if survey.problem or len(self._checks) < 1 + survey.is_home:
            found.uninspected.append(
                (str(self.part.source), survey.problem or "Its check was removed from the list of jobs.")
            )
        for check in self._checks:
            if check.state not in (JobState.DONE, JobState.INCOMPLETE):
                found.uninspected.append((str(self.part.source), check.message or "Its check was cancelled."))
                continue
            log, tops = SyncLog(self._desk.database, check.id), Tops(check.request)
            for folder, problem in (unread := await log.problems(Side.SOURCE)).items():
                found.uninspected.append((shown(tops.path(Side.SOURCE, folder)), problem))
            async for folder, own, other in log.folders(Side.SOURCE):
                for name, source in own.items():
                    if (relative := paths.join(folder, name)) in unread:
                        continue
                    await self._judge(
                        tops.path(Side.SOURCE, relative),
                        Location(check.request.destination.site, tops.path(Side.DESTINATION, relative)),
                        source,
                        (other or {}).get(name),
                    )

    async def _judge(self, path: bytes, target_place: Location, source: Seen, copy: Seen | None) -> None:
        found, change, target = self.found, change_between(source, copy), target_place.path
        if change is Change.LEFT_OUT:
            return  # the last look lists those
        if change in (Change.SAME, Change.ATTRIBUTES) and source.kind is Kind.LINK:
            found.links += 1
            self._links.append((target, source.content))
        elif change in (Change.SAME, Change.ATTRIBUTES) and copy and source.content and copy.content:
            self.checksums.append((target, source.content))
            found.verified += 1
            found.size += source.size
            if source.size <= _LARGEST_SCRIPT and _SCRIPT.fullmatch(source.name):
                self._scripts.append((path, target))
        elif change is Change.UNREADABLE:
            found.uninspected.append((shown(path), source.problem or (copy.problem if copy else "")))
        elif change:
            delivery = await self._deliveries.of(path)
            if delivery and copy and delivery.only_copy_was_written(source, copy):
                found.changed_copies.append(
                    ChangedCopy(target_place, copy.size, copy.mtime, copy.content, source.size, source.mtime)
                )
            elif delivery and copy and delivery.copy_seems_damaged(source, copy):
                found.missing.append((shown(path), " ".join(DAMAGED)))
            else:
                found.missing.append(
                    (shown(path), "It differs at the destination." if copy else "It is missing at the destination.")
                )

    async def at_source(self, endpoint: SftpEndpoint) -> None:
        found, progress = self.found, self._desk.progress
        now = progress.surveys[self.part.name]
        found.changed, found.scripts, found.left_out = [], [], _left_out(self.part, now)
        for check in self._checks:
            if not now.problem and check.request.sources != (now.path,):  # a link on the way leads elsewhere by now
                found.changed.append(str(self.part.source))
            request = dataclasses.replace(check.request, leave_out=held_back(self.part, now))
            found.changed += await self._changed_since(endpoint, check.id, request)
        for folder in self.part.archives:
            archive = progress.archives.get(archive_key(self.part, folder))
            if archive and archive.stamp != now.stamps.get(folder):
                found.changed.append(shown(paths.join(now.path, folder)))
        unread = [
            (shown(paths.join(now.path, path)), "It cannot be read, so it was not compared with its archive.")
            for path in now.unreadable
            if not set(self.part.archives).isdisjoint(paths.lineage(path))
        ]
        unread += [(str(self.part.source), now.problem)] * bool(now.problem)
        found.overlaps = []
        for place in () if now.problem else self.places:
            try:
                if overlap := await markers.overlap(self._desk, place, now.path, endpoint):
                    found.overlaps.append((str(place), overlap))
            except FileError as error:
                unread.append((str(place), f"{_NOT_PROVEN_APART} {error.reason}"))
        found.uninspected += [one for one in unread if one not in found.uninspected]
        await remove_packed(self._desk)
        old = {
            path
            for one in self._desk.plan.parts
            for path in (one.source.path, getattr(progress.surveys.get(one.name), "path", b""))
            if len(path) > 1 and path.startswith(b"/")
        }
        names_old = re.compile(rb"(?<![\w/.-])(%s)(?![\w.-])" % b"|".join(map(re.escape, old)))

        async def read(script: tuple[bytes, bytes]) -> None:
            with contextlib.suppress(FileError):
                lines = (await excerpt(endpoint, script[0], 0, _LARGEST_SCRIPT)).data.splitlines()
                naming = [
                    (str(number), shown(line.strip()[:200]))
                    for number, line in enumerate(lines, 1)
                    if names_old.search(line)
                ]
                found.scripts += [(shown(script[1]), *line) for line in naming[:5]]

        await in_batches(read, self._scripts if old else [], 16)
        found.scripts.sort(key=lambda script: script[0])

    async def _changed_since(self, endpoint: SftpEndpoint, job: int, request: Request) -> list[str]:
        """Making checksums can take days, so the source is listed once more."""
        scratch, tops, changed = Database(None), Tops(request), []
        try:
            scratch.later("INSERT INTO jobs (id, tag, created, asked, request, state) VALUES (1, '', 0, '', '', '')")
            now, unheard = SyncLog(scratch, 1), Tally(1, JobLog(scratch, 1), lambda _: None, Progress())
            await list_side(endpoint, Side.SOURCE, tops, request.filter(time.time()), now, unheard)
            async for folder, own, _ in SyncLog(self._desk.database, job).folders(Side.SOURCE):
                now.put(Side.DESTINATION, folder, own.values())
            changed += [
                shown(tops.path(Side.SOURCE, folder))
                for folder in (await now.problems(Side.SOURCE)).keys()
                - (await SyncLog(self._desk.database, job).problems(Side.SOURCE)).keys()
            ]
            async for folder, own, before in now.folders(Side.SOURCE):
                for name, entry in own.items():
                    earlier = (before or {}).get(name)
                    same = earlier and (entry.kind is earlier.kind is Kind.FOLDER or entry.matches(earlier))
                    if not (entry.filtered or (same and earlier and not earlier.filtered)):
                        changed.append(shown(tops.path(Side.SOURCE, paths.join(folder, name))))
        finally:
            scratch.close()
        return changed

    async def find_marker(self, place: Location, endpoint: SftpEndpoint) -> None:
        if not await markers.has_stayed(self._desk, place, endpoint):
            why = f"{_NOT_PROVEN_APART} That takes an empty file in it, which could not be written, or was removed."
            self.found.uninspected.append((str(place), why))

    async def at_destination(self, endpoint: SftpEndpoint) -> None:
        found, progress, dangling = self.found, self._desk.progress, []

        async def follow(link: tuple[bytes, bytes]) -> None:
            try:
                await endpoint.resolve(link[0])
            except FileError:
                dangling.append((shown(link[0]), shown(link[1])))

        await in_batches(follow, self._links)
        verified, checksums, missing = [], [], []
        for folder in self.part.archives:
            archive = progress.archives.get(archive_key(self.part, folder))
            target, digest = posixpath.normpath(archive_paths(progress, self.part, self._survey, folder)[1]), None
            with contextlib.suppress(FileError):
                target = await endpoint.resolve(target)
                size = (await endpoint.stat(target)).size
                digest = await Checksums(endpoint, self._desk.centers.services.budget).whole(
                    target, size, in_place=True
                )
            if archive:
                archive.delivered = digest == archive.sha256  # else the next catch-up sends it again
            if archive and archive.delivered:
                verified.append(VerifiedArchive(target, archive.stamp.files))
                checksums.append((target, archive.sha256))
            else:
                missing.append((shown(folder), "Its archive is missing at the destination, or differs."))
        found.dangling, found.archives, found.missing = sorted(dangling), verified, found.missing + missing
        self.checksums += checksums
