"""A source that is connected while the pass runs."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence

from hpcferry.copy import checksums, overlap
from hpcferry.copy.budget import Budget
from hpcferry.copy.checksums import Checksums
from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.gate.delete_sources import SourceGate
from hpcferry.copy.items import Folder, Item
from hpcferry.copy.scope import Scope, SyncSelection
from hpcferry.copy.source.base import PassSource
from hpcferry.copy.source.known_folders import SourceFolders, note_listing
from hpcferry.copy.source.without_match import folders_without_match
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint, Reader
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import Denied, FileError, SourceChanged
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.manners import Clock
from hpcferry.model.files.segments import BLOCK, Digests, Segment
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.wanted import NOT_AT_SOURCE, Wanted, with_unmet
from hpcferry.system.tasks import SharedTask, all_of, both

_WORTH_A_PROOF = 4 * BLOCK


class LiveSource(PassSource):
    files: Endpoint

    def __init__(self, endpoint: Endpoint, job: StoredJob, budget: Budget, tally: Tally) -> None:
        self.files = endpoint
        self.checksums = Checksums(endpoint, budget)
        self.folders = SourceFolders(endpoint, job.log, tally, job.request.sources)
        self.gate = SourceGate(endpoint, self.checksums, job.log, job.request.sources)
        self.clock = Clock()  # until the route has read the site's clock
        self._request = job.request
        self._job = job
        self._tally = tally
        self._tag = job.tag
        self._known = job.log.known
        self._home_proof: SharedTask[bool] | None = None

    async def prove_shell(self) -> None:
        """Tests with a file beside each named source that the shell sees the same files, and sets `shell_proven`.

        A move needs this proof before it trusts the shell's checksums.
        """
        parents = {paths.parent(path) for path in self._request.sources}
        self.shell_proven = all(await all_of(checksums.shell_sees(self.files, parent, self._tag) for parent in parents))

    async def list_folder(self, path: bytes) -> list[Entry]:
        request = self._request
        reads_all = not (request.dry_run or request.action is Action.SYNC or request.takes_only_some)
        return await self._with_unmet(path, await self.folders.list(path, for_reading=reads_all))

    @functools.cached_property
    def _wanted(self) -> Wanted:
        return Wanted(self._request.includes, self._request.listed)

    async def _with_unmet(self, folder: bytes, entries: list[Entry]) -> list[Entry]:
        """Adds a failing entry for each name that the job's list of files needs in the folder, but does not find."""
        if not self._request.listed:
            return entries
        unmet = [
            entry
            for entry in self._wanted.unmet(folder[len(self._request.sources[0]) + 1 :], entries)
            if entry.reason != NOT_AT_SOURCE or not await self.folders.was_dealt_with(paths.join(folder, entry.name))
        ]
        return with_unmet(entries, unmet)

    async def find_named(self, selection: SyncSelection | None) -> dict[bytes, Entry | FileError]:
        """Looks up the job's sources, and leaves out the folders that hold nothing that was asked for.

        Raises `Refused` if a job that takes only some files finds none.
        """
        named = await self.folders.find_named()
        if not self._request.takes_only_some:
            return named
        scope = Scope.of(self._job, selection)
        entries = {path: entry for path, entry in named.items() if isinstance(entry, Entry)}
        folders = [path for path, entry in entries.items() if entry.kind is Kind.FOLDER]
        self.without_match = await folders_without_match(folders, scope, self._look_ahead, self.folders.was_worked_in)
        if named and not (selection or self._job.has_begun) and self._count_unwanted(entries, scope) == len(named):
            raise self._request.nothing_matches()
        for path in self.without_match.intersection(folders):
            if not selection:  # a comparison has given it its outcome
                self._tally.left_out(path, entries[path], self._wanted.rule_for_folder_without_match)
            del named[path]
        return named

    async def _look_ahead(self, folder: bytes) -> list[Entry]:
        return await self._with_unmet(folder, await self.files.list_completely(folder))

    def _count_unwanted(self, named: Mapping[bytes, Entry], scope: Scope) -> int:
        return sum(
            path in self.without_match if entry.kind is Kind.FOLDER else bool(scope.rule_against(entry.name, entry))
            for path, entry in named.items()
        )

    def note_listing(self, folder: bytes, listed: Sequence[Entry], to_send: Sequence[Entry]) -> None:
        note_listing(self._known, folder, listed, to_send)

    def problem_with(self, entry: Entry) -> str:
        return entry.reason if isinstance(entry, Unreadable) else ""

    async def require_present(self) -> None:
        await self.folders.require_named()

    async def identities(self, folder: bytes, names: Sequence[bytes]) -> list[bytes] | None:
        found = await self.files.hard_links.identities(folder, names) if self.files.hard_links else None
        return found if found and await self.shell_sees_home() else None

    async def prepare_for(self, named: Iterable[Entry]) -> None:
        """Proves the site's shell early, if there is enough to send for its shortcuts to be worth ten round trips."""
        size = sum(_WORTH_A_PROOF if entry.kind is Kind.FOLDER else entry.data_size for entry in named)
        ssh = self.files.ssh
        if size >= _WORTH_A_PROOF and (not ssh or ssh.shell_costs_nothing):
            await self.shell_sees_home()

    async def open_reader(self, path: bytes, entry: Entry, size: int) -> Reader:
        if self.files.compression and self._home_proof:
            return await self.files.compression.open_compressing_reader(path, entry, size, self.shell_sees_home)
        return await self.files.open_reader(path, size, entry.version)

    async def can_batch(self) -> bool:
        reader = self.files.batch_reading
        return reader is not None and all(await both(reader.can_batch(), self.shell_sees_home()))

    @property
    def can_hash_later(self) -> bool:
        # A shell on another host may share the home folder and nothing else.
        if not self._home_proof or (self.files.ssh and self.files.ssh.shell_is_elsewhere):
            return False
        proof = self._home_proof.task
        return proof.done() and not proof.exception() and proof.result()

    async def at_hand(self, path: bytes, entry: Entry, missing: list[Segment]) -> list[Segment]:
        return missing

    def can_hash(self, entry: Entry) -> bool:
        return True

    def is_recent(self, entry: Entry) -> bool:
        return self.clock.is_recent(entry.mtime) or self._request.is_growing_log(entry)

    async def require_unchanged(self, path: bytes, entry: Entry, resumed: Digests, in_doubt: Digests) -> None:
        if entry.size and entry.version and self.files.traits.has_exact_versions and not resumed:
            return  # each read has been of this one version
        now = await self.files.stat(path)
        # The copy of a log that has only grown is a true beginning of it. The parts `in_doubt` show that.
        has_grown = self._request.is_growing_log(entry) and now.kind is Kind.FILE and now.size > entry.size
        if not (has_grown or now.unchanged_since(entry)):
            raise SourceChanged(path)
        if in_doubt and await self.checksums.differing(path, in_doubt, now.size, at_site=True):
            raise SourceChanged(path)
        # Reading the resumed parts again would undo the gain of resuming, so only the site may hash them.
        unchecked = {part: digest for part, digest in resumed.items() if part not in in_doubt}
        if unchecked and await self.checksums.at_site(path, list(unchecked), now.size) not in (None, unchecked):
            raise SourceChanged(path)

    async def shell_sees_home(self) -> bool:
        self._home_proof = self._home_proof or SharedTask(checksums.shell_sees_home(self.files))
        return await self._home_proof.result()

    def is_at(self, endpoint: Endpoint) -> bool:
        return endpoint.label == self.files.label and not self.files.traits.shows_link_targets

    async def require_apart(self, folder: Folder, item: Item, destination: Destination) -> None:
        # A copy job checks only the named folders. A move checks every folder, because it deletes each source
        # that has an equal copy.
        is_named = item.folder.item is None
        if not (is_named or self._request.is_move):
            return
        try:
            proof = destination.overlap_proof(self.files)
            await proof.for_existing_copy(folder.source, folder.target, is_named=is_named)
        except Denied:
            if self._request.is_move:
                raise

    def require_not_listed(self, target: bytes, names: Collection[bytes]) -> None:
        """Does nothing. A live source puts no markers into its folders, so a listing cannot contain any."""

    async def link_leads_to(self, link: Item, file: Entry, destination: Endpoint) -> bool:
        try:
            real = await self.files.resolve(link.source)
            looks_like_it = (await self.files.stat(real)).matches(file)
        except FileError:
            return False
        if not looks_like_it or self._request.dry_run:
            return looks_like_it
        marker = paths.join(link.folder.target, temporary_name(self._tag, b"probe"))
        await destination.write_small(marker, b"")
        found = await overlap.find_marker(self.files, marker, not_in=[paths.parent(real)])
        await discard(destination, marker)
        return found is not None
