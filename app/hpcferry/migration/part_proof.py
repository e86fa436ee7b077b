"""The proof of one area: its checksums, a last look at its source, and what will not work at the new center."""

import contextlib
import dataclasses
import posixpath
import re
import time
from collections.abc import Sequence

from hpcferry.browse.explore import excerpt
from hpcferry.copy.checksums import Checksums
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.database import Database
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.migrated_files import DAMAGED, Deliveries
from hpcferry.migration import markers
from hpcferry.migration.findings import LeftOutPath, PartFindings, VerifiedArchive
from hpcferry.migration.requests import archive_paths, held_back
from hpcferry.migration.running import archive_key, remove_packed
from hpcferry.migration.session import MigrationSession
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.comparison import Change, ComparedEntry, change_between
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.status import JobState, JobStatus, Progress
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.progress import ChangedCopy
from hpcferry.model.migration.survey import Survey
from hpcferry.model.text import shown
from hpcferry.sync.list_and_hash import list_side
from hpcferry.sync.roots import SyncRoots
from hpcferry.sync.sync_log import SyncLog
from hpcferry.system.tasks import in_batches

_SCRIPT = re.compile(
    rb".*\.(sh|bash|csh|slurm|sbatch|job|pbs|sub|sl|batch)|\.(bash|zsh|csh|tcsh)rc|\.(bash_)?profile", re.DOTALL
)
_LARGEST_SCRIPT = 256 << 10
_NOT_PROVEN_APART = "HPC Ferry could not prove that this folder is different from the source folder."


def _left_out(part: Part, survey: Survey) -> list[LeftOutPath]:
    rows = []
    for path in part.leave_out:
        node = survey.root.find(path)
        why = f"You left it out{f': {node.hint.value}' if node and node.hint else ''}."
        rows.append(LeftOutPath(shown(path), why, node.size if node else None))
    return rows + [
        LeftOutPath(shown(path), why) for path, why in sorted(survey.never.items()) if not part.is_left_out(path)
    ]


class PartProof:
    def __init__(self, session: MigrationSession, part: Part, checks: Sequence[JobStatus]) -> None:
        self._session = session
        self.part = part
        self._checks = checks
        self._survey = session.progress.surveys[part.name]
        self._deliveries = Deliveries(session.database, session.progress.owner_of(part))
        self._links: list[tuple[bytes, bytes]] = []
        self._scripts: list[tuple[bytes, bytes]] = []  # each script's path at the source and at the destination
        self.places = part.places(is_home=self._survey.is_home) if checks else []
        self.found = PartFindings(part)
        self.checksums: list[tuple[bytes, bytes]] = []  # each verified path at the destination, with its SHA-256

    async def read_checks(self) -> None:
        found = self.found
        survey = self._survey
        expected_checks = 2 if survey.is_home else 1  # The dotfiles of a home folder have a job of their own.
        if survey.problem or len(self._checks) < expected_checks:
            found.uninspected.append(
                (str(self.part.source), survey.problem or "Its check was removed from the list of jobs.")
            )
        for check in self._checks:
            if check.state not in (JobState.DONE, JobState.INCOMPLETE):
                found.uninspected.append((str(self.part.source), check.message or "Its check was cancelled."))
                continue
            await self._read_check(check)

    async def _read_check(self, check: JobStatus) -> None:
        """Judges each entry that a verify job saw, and compares the counts with the outcomes that the job stored."""
        found = self.found
        log = SyncLog(self._session.database, check.id)
        roots = SyncRoots(check.request)
        same_before = found.count_same
        different_before = found.count_different
        unread = await log.problems(Side.SOURCE)
        found.uninspected += [(shown(roots.path(Side.SOURCE, folder)), problem) for folder, problem in unread.items()]
        has_bad_folder = bool(unread or await log.problems(Side.DESTINATION))
        async for folder, own, other in log.folders(Side.SOURCE):
            for name, source in own.items():
                if (relative := paths.join(folder, name)) in unread:
                    continue
                copy = (other or {}).get(name)
                target = Location(check.request.destination.site, roots.path(Side.DESTINATION, relative))
                await self._judge(roots.path(Side.SOURCE, relative), target, source, copy)
                if source.kind is Kind.FOLDER and change_between(source, copy) not in (None, Change.LEFT_OUT):
                    has_bad_folder = True
        same = found.count_same - same_before
        different = found.count_different - different_before
        if stored := check.outcomes:
            # A job may count a missing or unreadable folder once, where the proof counts all that is in it.
            failures_agree = stored.failed == different or (has_bad_folder and bool(stored.failed and different))
            if stored.already_there != same or not failures_agree:
                job_says = f"The job recorded {stored.already_there:,} as equal and {stored.failed:,} as different."
                found.disagreements.append(
                    (f"Job {check.id}", f"{job_says} The proof found {same:,} equal and {different:,} different.")
                )

    async def _judge(
        self, path: bytes, target_place: Location, source: ComparedEntry, copy: ComparedEntry | None
    ) -> None:
        found = self.found
        change = change_between(source, copy)
        target = target_place.path
        if change is Change.LEFT_OUT:
            return  # `at_source` lists what was left out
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

    async def at_source(self, endpoint: Endpoint) -> None:
        found = self.found
        progress = self._session.progress
        now = progress.surveys[self.part.name]
        found.changed = []
        found.scripts = []
        found.left_out = _left_out(self.part, now)
        for check in self._checks:
            if not now.problem and check.request.sources != (now.path,):  # a link in the path now has another target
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
        if now.problem:
            unread.append((str(self.part.source), now.problem))
        found.overlaps = []
        for place in () if now.problem else self.places:
            try:
                if overlap := await markers.overlap(self._session, place, now.path, endpoint):
                    found.overlaps.append((str(place), overlap))
            except FileError as error:
                unread.append((str(place), f"{_NOT_PROVEN_APART} {error.reason}"))
        found.uninspected += [item for item in unread if item not in found.uninspected]
        await remove_packed(self._session)
        old_paths = {
            path
            for part in self._session.plan.parts
            for path in (part.source.path, getattr(progress.surveys.get(part.name), "path", b""))
            if len(path) > 1 and path.startswith(b"/")
        }
        old_path_pattern = re.compile(rb"(?<![\w/.-])(%s)(?![\w.-])" % b"|".join(map(re.escape, old_paths)))

        async def read(script: tuple[bytes, bytes]) -> None:
            source_path, destination_path = script
            with contextlib.suppress(FileError):
                lines = (await excerpt(endpoint, source_path, 0, _LARGEST_SCRIPT)).data.splitlines()
                matching = [
                    (str(number), shown(line.strip()[:200]))
                    for number, line in enumerate(lines, 1)
                    if old_path_pattern.search(line)
                ]
                found.scripts += [(shown(destination_path), *line) for line in matching[:5]]

        await in_batches(read, self._scripts if old_paths else [], 16)
        found.scripts.sort(key=lambda script: script[0])

    async def _changed_since(self, endpoint: Endpoint, job: int, request: Request) -> list[str]:
        """Returns the source paths that are new or have changed since a verify job listed them.

        Making checksums can take days, so the source is listed once more.
        """
        scratch = Database(None)
        roots = SyncRoots(request)
        changed = []
        try:
            scratch.later("INSERT INTO jobs (id, tag, created, asked, request, state) VALUES (1, '', 0, '', '', '')")
            now = SyncLog(scratch, 1)
            silent_tally = Tally(1, JobLog(scratch, 1), lambda _: None, Progress())
            await list_side(endpoint, Side.SOURCE, roots, request.filter(time.time()), now, silent_tally)
            async for folder, own, _ in SyncLog(self._session.database, job).folders(Side.SOURCE):
                now.put(Side.DESTINATION, folder, own.values())
            changed += [
                shown(roots.path(Side.SOURCE, folder))
                for folder in (await now.problems(Side.SOURCE)).keys()
                - (await SyncLog(self._session.database, job).problems(Side.SOURCE)).keys()
            ]
            async for folder, own, before in now.folders(Side.SOURCE):
                for name, entry in own.items():
                    earlier = (before or {}).get(name)
                    same = earlier and (entry.kind is earlier.kind is Kind.FOLDER or entry.matches(earlier))
                    if not (entry.filtered or (same and earlier and not earlier.filtered)):
                        changed.append(shown(roots.path(Side.SOURCE, paths.join(folder, name))))
        finally:
            scratch.close()
        return changed

    async def find_marker(self, place: Location, endpoint: Endpoint) -> None:
        if not await markers.has_stayed(self._session, place, endpoint):
            why = (
                f"{_NOT_PROVEN_APART} This test needs an empty file in the folder, "
                "but that file could not be written or was removed."
            )
            self.found.uninspected.append((str(place), why))

    async def at_destination(self, endpoint: Endpoint) -> None:
        found = self.found
        progress = self._session.progress
        dangling = []

        async def follow(link: tuple[bytes, bytes]) -> None:
            try:
                await endpoint.resolve(link[0])
            except FileError:
                dangling.append((shown(link[0]), shown(link[1])))

        await in_batches(follow, self._links)
        verified = []
        checksums = []
        missing = []
        for folder in self.part.archives:
            archive = progress.archives.get(archive_key(self.part, folder))
            target = posixpath.normpath(archive_paths(progress, self.part, self._survey, folder)[1])
            digest, size = None, 0
            with contextlib.suppress(FileError):
                target = await endpoint.resolve(target)
                size = (await endpoint.stat(target)).size
                digest = await Checksums(endpoint, self._session.centers.budget).whole(target, size, at_site=True)
            if archive:
                archive.delivered = digest == archive.sha256  # if False, the next catch-up sends the archive again
            if archive and archive.delivered:
                verified.append(VerifiedArchive(target, archive.stamp.files, size))
                checksums.append((target, archive.sha256))
            else:
                missing.append((shown(folder), "Its archive is missing at the destination, or differs."))
        found.dangling = sorted(dangling)
        found.archives = verified
        found.missing = found.missing + missing
        self.checksums += checksums
