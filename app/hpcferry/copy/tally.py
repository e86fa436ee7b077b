"""Counting what a run has done, and telling the journal and the front end about it."""

from dataclasses import dataclass

from hpcferry.journal.job_log import JobLog
from hpcferry.model.errors import FileError
from hpcferry.model.events import Deleted, Emit, FileFailed, Notice
from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs import outcomes
from hpcferry.model.jobs.status import Failure, Progress


@dataclass
class Counts:
    """Of the whole job. Each pass over the source counts afresh."""

    bytes_done: int = 0
    bytes_total: int = 0
    files_done: int = 0
    files_total: int = 0
    files_failed: int = 0
    files_skipped: int = 0
    files_deleted: int = 0


class Tally:
    def __init__(self, job: int, log: JobLog, emit: Emit, earlier: Progress) -> None:
        self._job, self._log, self._emit = job, log, emit
        self.counts = Counts(**vars(earlier))
        self.scanning = True
        self.held: Progress | None = None  # shown in place of the counts, while a pass only verifies
        self.files_copied = self.bytes_sent = 0
        self.found_in_pass = 0  # each of these must end with an outcome
        self.bytes_carried = 0  # also the zeros that were not sent
        self.oldest = 1 << 40  # of the times of its files
        self.result = ""  # of a job that only looks
        self._before_pass = earlier
        self._told: set[bytes | str] = set()

    @property
    def progress(self) -> Progress:
        return self.held or Progress(**vars(self.counts))

    @property
    def furthest_progress(self) -> Progress:
        """A pass that stops before it has counted all again must not look as if progress was lost."""
        return max(self.progress, self._before_pass, key=lambda one: one.bytes_done)

    def begin_pass(self, files_moved: int, bytes_moved: int) -> None:
        self._before_pass = self.furthest_progress
        self.counts = Counts(
            bytes_moved, bytes_moved, files_moved, files_moved, files_deleted=self.counts.files_deleted
        )
        self.found_in_pass = 0
        self.scanning = True

    def found(self, size: int) -> None:
        self.found_in_pass += 1
        self.counts.files_total += 1
        self.counts.bytes_total += size

    def _dealt_with(self, bytes_left: int) -> None:
        self.counts.files_done += 1
        self.counts.bytes_done += bytes_left

    def copied(self, bytes_left: int) -> None:
        self._dealt_with(bytes_left)
        self.files_copied += 1

    def was_there(self, bytes_left: int, *, copied_earlier: bool) -> None:
        self._dealt_with(bytes_left)
        self.counts.files_skipped += not copied_earlier

    def skipped(self, path: bytes, entry: Entry, bytes_left: int) -> None:
        """The user, or the job's policy, has chosen to keep what has this name at the destination."""
        self._dealt_with(bytes_left)
        self.counts.files_skipped += 1
        self.left_out(path, entry, outcomes.NAME_TAKEN)

    def left_out(self, path: bytes, entry: Entry, rule: str) -> None:
        self._log.outcomes.note_left_out(path, entry, rule)

    def were_there(self, files: int, size: int) -> None:
        """Those that a comparison has found alike, and that no pass has counted."""
        counts = self.counts
        counts.files_total, counts.files_done = counts.files_total + files, counts.files_done + files
        counts.bytes_total, counts.bytes_done = counts.bytes_total + size, counts.bytes_done + size
        counts.files_skipped += files
        self.found_in_pass += files

    def deleted(self, path: bytes) -> None:
        self.counts.files_deleted += 1
        self._emit(Deleted(self._job, path))

    def failed(self, path: bytes, bytes_left: int, error: FileError, entry: Entry | None = None) -> None:
        self._dealt_with(bytes_left)
        self.counts.files_failed += 1
        # Name the path only where it is another one, such as the copy's.
        failure = Failure(path, error.words if error.path == path else str(error))
        self._log.outcomes.note_failure(path, entry, failure.reason)
        self._log.keep_drafts_of(path)
        if path not in self._told:
            self._told.add(path)
            self._emit(FileFailed(self._job, failure))

    def warn(self, message: str) -> None:
        """Once for each run."""
        if message not in self._told:
            self._told.add(message)
            self._emit(Notice(self._job, message))
