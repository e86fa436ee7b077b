"""Recording the outcome of each entry, and counting a job's progress for the front end."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from hpcferry.copy.activity import Activity, Work
from hpcferry.copy.items import Arrival, Item
from hpcferry.journal.job_log import JobLog
from hpcferry.model.errors import FileError
from hpcferry.model.events import Deleted, Emit, FileFailed, Notice
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs import outcomes
from hpcferry.model.jobs.job_files import Step
from hpcferry.model.jobs.status import Failure, Progress

_FAR_FUTURE = 1 << 40


@dataclass
class Counts:
    """The progress of the whole job. Each pass counts afresh."""

    bytes_done: int = 0
    bytes_total: int = 0
    files_done: int = 0
    files_total: int = 0
    files_failed: int = 0
    files_skipped: int = 0
    files_deleted: int = 0
    bytes_in_cache: int = 0


class CountAhead:
    """The files in the folders that have been counted beside a pass, and that the pass has not found yet."""

    def __init__(self) -> None:
        self.files = self.size = 0
        self.is_complete = False
        self._by_folder: dict[bytes, tuple[int, int]] = {}

    def add(self, folder: bytes, files: int, size: int) -> None:
        if folder not in self._by_folder:
            self._by_folder[folder] = files, size
            self.files += files
            self.size += size

    def leave_to_the_pass(self, folder: bytes) -> None:
        files, size = self._by_folder.get(folder, (0, 0))
        self._by_folder[folder] = 0, 0
        self.files -= files
        self.size -= size


class Tally:
    def __init__(self, job: int, log: JobLog, emit: Emit, earlier: Progress) -> None:
        self._job = job
        self._log = log
        self._emit = emit
        self.counts = Counts(**vars(earlier))
        self.scanning = True  # the pass has folders left to list
        self.ahead = CountAhead()
        self.activity = Activity()
        self.frozen_progress: Progress | None = None  # shown in place of the counts, while a pass only verifies
        self.found_in_pass = 0  # each of these entries must end with an outcome
        self.oldest_mtime = _FAR_FUTURE
        self.stage = ""  # what a comparison or a sync is doing, while it is not sending
        self.summary = ""  # the result of a job that only compares
        # These three count only what this run of the job has done.
        self.files_copied = 0
        self.bytes_sent = 0
        self.bytes_carried = 0  # also includes the holes of sparse files, and what a server has copied by itself
        self._before_pass = earlier
        self._bytes_left: dict[Item, int] = {}  # of the files under way
        self._bytes_of_postponed = 0  # the progress inside the files that this pass has postponed
        self._counts_what_is_found = True
        self._reported: set[bytes | str] = set()

    @property
    def progress(self) -> Progress:
        if self.frozen_progress:
            return self.frozen_progress
        progress = Progress(**vars(self.counts))
        if not self.scanning:
            return progress
        files, size = progress.files_total + self.ahead.files, progress.bytes_total + self.ahead.size
        return dataclasses.replace(progress, files_total=files, bytes_total=size)

    @property
    def are_totals_growing(self) -> bool:
        return self.scanning and not self.ahead.is_complete

    @property
    def furthest_progress(self) -> Progress:
        """The progress of this pass or of an earlier pass, whichever is greater.

        A pass that stops before it has counted everything again must not look as if progress was lost.
        """
        return max(self.progress, self._before_pass, key=lambda progress: progress.bytes_done)

    def begin_pass(self, files_moved: int = 0, bytes_moved: int = 0) -> None:
        """Resets the counts for a new pass.

        They start at the files that a move has already deleted at the source, because the pass will not find those.
        """
        self._before_pass = self.furthest_progress
        files_deleted = self.counts.files_deleted
        self.counts = Counts(bytes_moved, bytes_moved, files_moved, files_moved, files_deleted=files_deleted)
        self.found_in_pass = 0
        self.scanning = True
        self.ahead = CountAhead()
        self._bytes_left.clear()
        self._bytes_of_postponed = 0
        self._counts_what_is_found = True

    def continue_pass(self) -> None:
        """Keeps the counts for a pass that looks only at files which the pass before it has postponed."""
        self.counts.bytes_done -= self._bytes_of_postponed
        self._bytes_of_postponed = 0
        self._counts_what_is_found = False

    def found(self, size: int, mtime: int = _FAR_FUTURE) -> None:
        if not self._counts_what_is_found:
            return
        self.found_in_pass += 1
        self.counts.files_total += 1
        self.counts.bytes_total += size
        if mtime < self.oldest_mtime:
            self.oldest_mtime = mtime

    def found_in(self, folder: bytes, entries: Iterable[Entry]) -> None:
        """Counts the files and links that the pass takes from a folder."""
        self.ahead.leave_to_the_pass(folder)
        if self._counts_what_is_found and (files := [entry for entry in entries if entry.kind is not Kind.FOLDER]):
            self.found_in_pass += len(files)
            self.counts.files_total += len(files)
            self.counts.bytes_total += sum(file.data_size for file in files)
            self.oldest_mtime = min(self.oldest_mtime, min(file.mtime for file in files))

    # Progress inside a file

    def working_on(self, item: Item, step: Step) -> Work:
        """Returns a context in which the item is shown as under way."""

        def files() -> list[tuple[bytes, Entry, int]]:
            size = item.entry.data_size
            return [(item.folder.source, item.entry, max(0, size - self._bytes_left.get(item, size)))]

        return self.activity.work(item, step, files)

    def set_progress(self, item: Item, done: int, size: int) -> None:
        """Sets a file's progress at the start of a try: `done` of its `size` bytes are already at the destination."""
        self.counts.bytes_done += self._bytes_left.get(item, item.entry.data_size) - (size - done)
        self._bytes_left[item] = size - done

    def advance(self, item: Item, size: int, *, bytes_sent: int) -> None:
        self._bytes_left[item] -= size
        self.counts.bytes_done += size
        self.bytes_carried += size
        self.bytes_sent += bytes_sent

    def resize(self, item: Item, change: int) -> None:
        """Corrects the counts after a file's size has changed by `change` bytes since it was listed."""
        self.counts.bytes_total += change
        self._bytes_left[item] = self._bytes_left.get(item, item.entry.data_size) + change

    def count_traffic(self, size: int) -> None:
        self.bytes_carried += size
        self.bytes_sent += size

    def _dealt_with(self, item: Item) -> None:
        if item.entry.kind is Kind.FOLDER:
            self.found(0)  # a folder that has an outcome counts as one file, so that it shows in the result
        self.counts.files_done += 1
        self.counts.bytes_done += self._bytes_left.pop(item, item.entry.data_size)

    # The outcomes of items

    def note_arrival(self, item: Item, arrival: Arrival) -> None:
        """Stores in the journal that the item has arrived, or was already there.

        The progress is updated separately by `count_arrival`, because a move can still fail to delete the source.
        """
        if arrival.was_there:
            self._log.outcomes.note_already_there(item.folder.source, arrival.entry)
        else:
            self._log.note_arrival(item.folder.source, arrival.entry, arrival.copy_mtime, arrival.checked)

    def count_arrival(self, item: Item, arrival: Arrival) -> None:
        self._dealt_with(item)
        if not arrival.was_there:
            self.files_copied += 1
        elif not item.was_copied_earlier:
            self.counts.files_skipped += 1

    def already_there(self, item: Item) -> None:
        self._log.outcomes.note_already_there(item.folder.source, item.entry)
        self._dealt_with(item)
        if not item.was_copied_earlier:
            self.counts.files_skipped += 1

    def skipped(self, item: Item) -> None:
        """Records that the item is skipped, because the user or the job's policy chose to keep the existing entry."""
        self.counts.files_skipped += 1
        self.left_out_after_all(item, outcomes.NAME_TAKEN)

    def left_out_after_all(self, item: Item, rule: str) -> None:
        self._dealt_with(item)
        self.left_out(item.source, item.entry, rule)

    def postponed(self, item: Item) -> None:
        """Removes the item's earlier outcome, if it has one. A later pass will give the item a new outcome."""
        self._bytes_of_postponed += item.entry.data_size - self._bytes_left.pop(item, item.entry.data_size)
        if item.earlier:
            self._log.outcomes.forget(item.source)

    def item_failed(self, item: Item, error: FileError) -> None:
        self._dealt_with(item)
        self._note_failure(item.source, item.entry, error)

    # The outcomes of entries that are not items of a pass

    def left_out(self, path: bytes, entry: Entry, rule: str) -> None:
        self._log.outcomes.note_left_out(path, entry, rule)

    def found_failed(self, path: bytes, error: FileError, entry: Entry | None = None) -> None:
        """Records a failure for an entry that has not been counted yet, and counts the entry."""
        size = entry.data_size if entry else 0
        self.found(size)
        self.counts.files_done += 1
        self.counts.bytes_done += size
        self._note_failure(path, entry, error)

    def failed_after_all(self, path: bytes, error: FileError, entry: Entry) -> None:
        """Records a failure for an entry that was already counted as done."""
        self._note_failure(path, entry, error)

    def found_already_there(self, files: int, size: int) -> None:
        """Counts files as skipped because a comparison has found them equal. No pass has counted these files."""
        self.found_in_pass += files
        self.counts.files_total += files
        self.counts.files_done += files
        self.counts.files_skipped += files
        self.counts.bytes_total += size
        self.counts.bytes_done += size

    def _note_failure(self, path: bytes, entry: Entry | None, error: FileError) -> None:
        self.counts.files_failed += 1
        failure = Failure(path, error.text_about(path))
        self._log.outcomes.note_failure(path, entry, failure.reason)
        self._log.keep_drafts_of(path)
        if path not in self._reported:
            self._reported.add(path)
            self._emit(FileFailed(self._job, failure))

    # Other events

    def extra_deleted(self, path: bytes) -> None:
        self.counts.files_deleted += 1
        self._emit(Deleted(self._job, path))

    def warn(self, message: str) -> None:
        """Shows a warning, unless this run of the job has already shown it."""
        if message not in self._reported:
            self._reported.add(message)
            self._emit(Notice(self._job, message))
