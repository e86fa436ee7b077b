"""Lets a hop carry only the changed parts of a large file that replaces an older copy.

At the destination, the parts of the old file are hashed. At the source, the parts with equal digests are left out of
the load. The delivery hashes the old file again, and starts from those parts. If a part is not there after all, the
next load brings it.
"""

from hpcferry.copy.checksums import Checksums
from hpcferry.copy.reuse_and_server_copy import WORTH_REUSING_BYTES, is_worth_reusing
from hpcferry.copy.scope import SyncSelection
from hpcferry.copy.source.live import LiveSource
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK, Digests, segments_of
from hpcferry.routes.hop.hop_log import packed_digests, unpacked_digests
from hpcferry.system.tasks import in_batches

_FILES_AT_ONCE = 4


def _is_large_file(entry: Entry) -> bool:
    return entry.kind is Kind.FILE and entry.size >= WORTH_REUSING_BYTES


class ChangedParts:
    """All methods name a file by its path at the source."""

    def __init__(self, job: StoredJob) -> None:
        self._job = job
        self._database = job.database
        self._can_hash_note = f"{job.request.destination.site} hashes"

    async def _row(self, path: bytes) -> tuple[bytes | None, bytes | None] | None:
        query = "SELECT old, left_out FROM reusable WHERE job = ? AND path = ?"
        return next(iter(await self._database.rows(query, self._job.id, path)), None)

    def _store(self, path: bytes, old: bytes | None, left_out: bytes | None) -> None:
        self._database.later("INSERT OR REPLACE INTO reusable VALUES (?, ?, ?, ?)", self._job.id, path, old, left_out)

    # At the destination

    async def hash_old_files(self, selection: SyncSelection, folder: bytes, checksums: Checksums) -> None:
        """Hashes the large files that a sync will replace. `folder` is the job's destination folder."""
        request = self._job.request.with_destination(folder)

        async def hash_one(path: bytes) -> None:
            for top in set(request.sources).intersection(paths.lineage(path)):
                await self.hash_old_file(
                    path, request.target_of(top) + path[len(top) :], selection.copies[path], checksums
                )

        await in_batches(
            hash_one, [path for path, old in selection.copies.items() if _is_large_file(old)], _FILES_AT_ONCE
        )

    async def hash_old_file(self, path: bytes, target: bytes, old: Entry, checksums: Checksums) -> None:
        if not _is_large_file(old) or self._job.request.in_place or await self._row(path):
            return
        try:
            digests = await checksums.at_site(target, segments_of(old.size), old.size)
        except FileError:
            digests = None
        self._store(path, packed_digests(digests or {}), None)

    async def note_abilities(self, destination: Endpoint) -> None:
        """Remembers for later jobs whether this destination can reuse old files at all."""
        has_shell = not destination.ssh or (destination.ssh.is_openssh and await destination.ssh.shell() is not None)
        self._database.remember(self._can_hash_note, destination.hashing is not None and has_shell)

    async def left_out_of(self, path: bytes, entry: Entry) -> Digests:
        row = await self._row(path) if _is_large_file(entry) else None
        return unpacked_digests(row[1] or b"") if row else {}

    def stop_leaving_out(self, path: bytes, entry: Entry) -> None:
        """Lets the next load bring all that the destination still lacks, if this load has left parts out."""
        if _is_large_file(entry):
            statement = "UPDATE reusable SET old = x'', left_out = x'' WHERE job = ? AND path = ? AND left_out NOT NULL"
            self._database.later(statement, self._job.id, path)

    # At the source

    async def find_parts_to_leave_out(
        self, path: bytes, entry: Entry, source: LiveSource, compared_with: Entry | None, cache_limit: int
    ) -> Digests:
        """Returns the digests of the parts that need no carrying. `compared_with` is the old file, as a sync saw it."""
        if not (_is_large_file(entry) and source.files.hashing):
            return {}
        if row := await self._row(path):
            old = unpacked_digests(row[0] or b"")
        elif compared_with and await self._is_worth_a_guess(entry, compared_with, cache_limit):
            old = dict.fromkeys(segments_of(compared_with.size), b"")
        else:
            return {}
        # A part that ends inside a block cannot be hashed quickly, unless the file ends there too.
        parts = [part for part in old if part.end == entry.size or (part.end < entry.size and not part.end % BLOCK)]
        if not (parts and await source.shell_sees_home()):
            return {}
        found = await source.checksums.at_site(path, parts, entry.size) or {}
        equal = {part: digest for part, digest in found.items() if old[part] in (digest, b"")}
        return equal if is_worth_reusing(equal, entry.size) else {}

    async def _is_worth_a_guess(self, entry: Entry, old: Entry, cache_limit: int) -> bool:
        """Whether to assume that an old file, which has not been hashed, is the unchanged start of the new one.

        A wrong guess costs one more load. So the file must have grown, as a log does, or need several loads anyway.
        """
        if not _is_large_file(old) or self._job.request.in_place:
            return False
        is_promising = entry.size > old.size or entry.size > cache_limit
        return is_promising and await self._database.recall(self._can_hash_note) is not False

    def note_left_out(self, path: bytes, digests: Digests) -> None:
        self._store(path, b"", packed_digests(digests))
