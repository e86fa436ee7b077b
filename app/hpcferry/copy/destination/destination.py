"""The destination of one pass: its endpoint, and what the pass has found out about it."""

import contextlib

from hpcferry.copy import checksums
from hpcferry.copy.budget import Budget
from hpcferry.copy.checksums import Checksums
from hpcferry.copy.destination.known_folder import DestinationFolder
from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.copy.items import Arrival, Folder
from hpcferry.copy.overlap import OverlapProof
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.attributes import set_what_is_possible
from hpcferry.endpoints.base import Endpoint, Readable
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.endpoints.upload import UploadRules
from hpcferry.journal.destination_times import DestinationTimes
from hpcferry.journal.job_log import FolderRecord
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Manners


class Destination:
    def __init__(
        self, endpoint: Endpoint, job: StoredJob, budget: Budget, times: DestinationTimes, tally: Tally
    ) -> None:
        self.endpoint = endpoint
        self.tag = job.tag
        self.log = job.log
        self.budget = budget
        self.times = times
        self.is_resumed = job.has_begun  # an earlier pass has written here
        self.checksums = Checksums(endpoint, budget)
        self.space = SpaceCheck(endpoint, job.tag)
        self.known_folder = DestinationFolder(endpoint, job.log)
        # These two are found out before the walk begins, and do not change during it.
        self.rules = UploadRules(job.tag, Manners(), job.log)
        self.shell_proven = False  # the checksums that the site computes are proven to be of the job's own files
        self._request = job.request
        self._tally = tally
        self._link_check = LinkCheck(endpoint)
        self._accepted_as_empty: set[bytes] = set()

    @property
    def manners(self) -> Manners:
        return self.rules.manners

    async def prove_shell(self) -> None:
        self.shell_proven = await checksums.shell_sees(self.endpoint, self._request.destination.path, self.tag)

    def overlap_proof(self, source: Readable) -> OverlapProof:
        return OverlapProof(self._request, self.tag, source, self.endpoint, self.space)

    async def require_folder(self, folder: Folder) -> None:
        """Raises `FileError` if the folder's copy, or a folder above it, has become a link."""
        try:
            if not folder.problem:
                await self._link_check.require(folder.target)
        except NotFound:
            raise
        except FileError as error:
            folder.problem = error
        if folder.problem:
            raise folder.problem.with_traceback(None)

    async def note_open(self, path: bytes, record: FolderRecord) -> None:
        """Records that the pass writes into a folder.

        If the user has accepted that the folder is empty, this acceptance is valid until a file arrives in the folder.
        """
        if record.accepted:
            self._accepted_as_empty.add(path)
        await self.log.open_folder(path, record)

    def note_arrival(self, arrival: Arrival) -> None:
        if self._accepted_as_empty:
            for folder in self._accepted_as_empty.intersection(paths.lineage(arrival.target)):
                self._accepted_as_empty.remove(folder)
                self.log.end_acceptance(folder)
        # If a copy's time differs from its source's time, later jobs need a record to recognize the copy.
        is_our_file = arrival.entry.kind is Kind.FILE and not arrival.was_there
        if is_our_file and not self.manners.keeps_time(arrival.entry.mtime, arrival.copy_mtime):
            self.times.note_retimed(arrival.target, arrival.entry, arrival.copy_mtime)

    async def flush(self, arrival: Arrival) -> None:
        """Forces a copy onto the disk."""
        if arrival.entry.kind is Kind.LINK:
            with contextlib.suppress(FileError):  # a link is stored in its folder, which some servers cannot flush
                await self.endpoint.flush(paths.parent(arrival.target))
        elif not await self.endpoint.flush(arrival.target):
            self.warn(
                f"{self.endpoint.label} offers no way to force files onto its disks. "
                "Sources are deleted once their copies have been read back and found equal."
            )

    # Times and permissions. If they cannot be set, the job warns but does not fail.

    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
        for refused in await set_what_is_possible(self.endpoint, path, mode, mtime):
            # A site that has no permissions, or cannot set times at all, has not lost those of each folder.
            if self.endpoint.attributes and (refused == "times" or self.endpoint.traits.has_permission_bits):
                self._warn_of_lost(refused)

    def warn_of_lost_attributes(self, source: Entry, copy: Entry) -> None:
        if not self.manners.keeps_time(source.mtime, copy.mtime):
            self._warn_of_lost("times")
        if copy.mode & 0o777 != source.mode & 0o777 and self.endpoint.traits.has_permission_bits:
            self._warn_of_lost("permissions")

    def _warn_of_lost(self, what: str) -> None:
        self.warn(f"Some {what} could not be kept on {self.endpoint.label}. The contents are not affected.")

    def warn(self, message: str) -> None:
        self._tally.warn(message)
