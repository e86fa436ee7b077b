"""Proving that everything arrived: checksums at both ends, a last look at the source, and what will not work there."""

import contextlib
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
from hpcferry.core.migration import Part, Verdict
from hpcferry.core.tasks import in_batches, in_thread
from hpcferry.core.text import shown
from hpcferry.endpoints.explore import excerpt
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.migration import report
from hpcferry.migration.desk import Desk
from hpcferry.migration.report import Findings, PartFindings
from hpcferry.migration.requests import archive_paths, tree_requests
from hpcferry.migration.running import alone, archive_key, hops, remove_packed, see_through, stamp_of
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


async def prove(desk: Desk, scheduler: Scheduler) -> Verdict:
    progress = desk.progress
    with alone(desk):
        await desk.reload()
        if progress.run_open or not progress.runs:
            raise Refused("The migration has not run to its end yet.", "Run it first.")
        parts = [part for part in desk.plan.moving if part.destination and part.name in progress.surveys]
        if not progress.checks:
            readable = [part for part in parts if not progress.surveys[part.name].problem]
            requests = [
                one
                for part in readable
                for one in tree_requests(progress, part, progress.surveys[part.name], Action.VERIFY, desk.plan.route)
            ]
            progress.checks = [await scheduler.add_paused(request) for request in requests]
            await desk.save()
        desk.say("Making checksums at both centers…")
        checks = await see_through(scheduler, progress.checks, together=await hops(desk))
        findings = Findings(desk.plan, time.time())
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
            assert one.part.destination
            await desk.at(one.part.destination.site or "", "Checking links", one.at_destination)
        findings.parts = [one.found for one in work]
        for part in desk.plan.parts:
            if part not in parts:
                why = "It is on tape, and was not read." if part.kind.value == "tape" else "You chose not to move it."
                (findings.skipped if part.skip else findings.uninspected).append(
                    (str(part.source), why if part.skip else "It has not been sent.")
                )
        manifest = report.manifest(findings)
        findings.manifest = await desk.at(
            desk.plan.new_site, "Saving the manifest", lambda there: _leave(desk, there, manifest)
        )
        progress.verdict, progress.checks = await in_thread(lambda: report.write(findings, manifest, desk.path)), []
        for check in checks:
            await SyncLog(desk.database, check.id).clear()
        await desk.save()
        return progress.verdict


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


class _PartProof:
    def __init__(self, desk: Desk, part: Part, checks: Sequence[JobStatus]) -> None:
        self._desk, self.part, self._checks = desk, part, checks
        self._survey = desk.progress.surveys[part.name]
        self._deliveries = Deliveries(desk.database, desk.progress.owner_of(part))
        self._links: list[tuple[bytes, bytes]] = []
        self._scripts: list[tuple[bytes, bytes]] = []  # at the source, and at the destination
        self.found = PartFindings(part)

    async def read_checks(self) -> None:
        found, survey = self.found, self._survey
        if survey.problem or len(self._checks) < 1 + survey.is_home:
            found.uninspected.append(
                (str(self.part.source), survey.problem or "Its check was removed from the list of jobs.")
            )
        for path in self.part.leave_out:
            node = survey.root.find(path)
            found.left_out.append(
                (
                    shown(path),
                    f"You left it out{f': {node.hint.value}' if node and node.hint else ''}.",
                    node.size if node else None,
                )
            )
        found.left_out += [
            (shown(path), why, None) for path, why in survey.never.items() if not self.part.is_left_out(path)
        ]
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
                        tops.path(Side.DESTINATION, relative),
                        source,
                        (other or {}).get(name),
                    )

    async def _judge(self, path: bytes, target: bytes, source: Seen, copy: Seen | None) -> None:
        found, change = self.found, change_between(source, copy)
        if change is Change.LEFT_OUT:
            known = path.removeprefix(self._survey.path).lstrip(b"/") in (*self._survey.never, *self.part.leave_out)
            if b"/.ssh/id_" in path and not known:
                found.left_out.append((shown(path), "It is named like a private key.", None))
        elif change in (Change.SAME, Change.ATTRIBUTES) and source.kind is Kind.LINK:
            found.links += 1
            self._links.append((target, source.content))
        elif change in (Change.SAME, Change.ATTRIBUTES) and copy and source.content and copy.content:
            found.verified.append((target, source.content))
            found.size += source.size
            if source.size <= _LARGEST_SCRIPT and _SCRIPT.fullmatch(source.name):
                self._scripts.append((path, target))
        elif change is Change.UNREADABLE:
            found.uninspected.append((shown(path), source.problem or (copy.problem if copy else "")))
        elif change:
            delivery = await self._deliveries.of(path)
            if delivery and copy and delivery.copy_is_edited(source, copy):
                found.edited.append(shown(target))
            elif delivery and copy and delivery.copy_seems_damaged(source, copy):
                found.missing.append((shown(path), " ".join(DAMAGED)))
            else:
                found.missing.append(
                    (shown(path), "It differs at the destination." if copy else "It is missing at the destination.")
                )

    async def at_source(self, endpoint: SftpEndpoint) -> None:
        found, progress = self.found, self._desk.progress
        found.changed, found.scripts = [], []
        for check in self._checks:
            found.changed += await self._changed_since(endpoint, check.id, check.request)
        now = progress.surveys[self.part.name]
        for folder in self.part.archives:
            if (archive := progress.archives.get(archive_key(self.part, folder))) and archive.stamp != stamp_of(
                now, folder
            ):
                found.changed.append(shown(paths.join(now.path, folder)))
        await remove_packed(endpoint, self._desk, now)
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
                    (number, shown(line.strip()[:200]))
                    for number, line in enumerate(lines, 1)
                    if names_old.search(line)
                ]
                found.scripts += [(shown(script[1]), *line) for line in naming[:5]]

        await in_batches(read, self._scripts if old else [], 16)
        found.scripts.sort()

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
                    if not (same or entry.filtered):
                        changed.append(shown(tops.path(Side.SOURCE, paths.join(folder, name))))
        finally:
            scratch.close()
        return changed

    async def at_destination(self, endpoint: SftpEndpoint) -> None:
        found, progress, dangling = self.found, self._desk.progress, []

        async def follow(link: tuple[bytes, bytes]) -> None:
            try:
                await endpoint.resolve(link[0])
            except FileError:
                dangling.append((shown(link[0]), shown(link[1])))

        await in_batches(follow, self._links)
        verified, missing = [], []
        for folder in self.part.archives:
            archive = progress.archives.get(archive_key(self.part, folder))
            target, digest = posixpath.normpath(archive_paths(progress, self.part, self._survey, folder)[1]), None
            with contextlib.suppress(FileError):
                target = await endpoint.resolve(target)
                size = (await endpoint.stat(target)).size
                digest = await Checksums(endpoint, self._desk.centers.services.budget).whole(
                    target, size, in_place=True
                )
            if archive and digest == archive.sha256:
                verified.append((target, archive.sha256, archive.stamp[0]))
            else:
                missing.append((shown(folder), "Its archive is missing at the destination, or differs."))
        found.dangling, found.archives, found.missing = sorted(dangling), verified, found.missing + missing
