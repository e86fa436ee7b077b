"""What a job is working on at this moment. Keeping it costs a few assignments for each file or batch."""

import heapq
from collections.abc import Callable, Hashable, Iterable

from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs.job_files import FileState, JobFile, Step

# Yields the source folder, the entry and the bytes done of each file. It is called only when the files are shown.
Files = Callable[[], Iterable[tuple[bytes, Entry, int]]]


class Work:
    """One file, or one batch of files. It is under way inside a `with` statement."""

    __slots__ = ("_all", "_key", "files", "step")

    def __init__(self, all_work: dict[Hashable, "Work"], key: Hashable, step: Step, files: Files) -> None:
        self._all = all_work
        self._key = key
        self.step = step
        self.files = files

    def __enter__(self) -> None:
        self._all[self._key] = self

    def __exit__(self, *_: object) -> None:
        self._all.pop(self._key, None)


class Gauge:
    """Counts the tasks that are inside a `with` statement."""

    __slots__ = ("count",)

    def __init__(self) -> None:
        self.count = 0

    def __enter__(self) -> None:
        self.count += 1

    def __exit__(self, *_: object) -> None:
        self.count -= 1


class Activity:
    def __init__(self) -> None:
        self._work: dict[Hashable, Work] = {}
        # The blocks and batches that are waiting to be read, and to be written. They pile up at the slower side.
        self.reading = Gauge()
        self.writing = Gauge()

    def work(self, key: Hashable, step: Step, files: Files) -> Work:
        return Work(self._work, key, step, files)

    def set_step(self, key: Hashable, step: Step) -> None:
        if work := self._work.get(key):
            work.step = step

    @property
    def steps(self) -> list[Step]:
        return [work.step for work in self._work.values()]

    def largest_files(self, most: int) -> list[JobFile]:
        """Returns the files that are under way, the largest first."""
        files = ((file, work.step) for work in self._work.values() for file in work.files())
        return [
            JobFile(paths.join(folder, entry.name), FileState.UNDER_WAY, entry.kind, entry.data_size, step, done)
            for (folder, entry, done), step in heapq.nlargest(most, files, key=lambda pair: pair[0][1].data_size)
        ]
