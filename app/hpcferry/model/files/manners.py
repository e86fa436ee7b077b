"""How a destination behaves, and what time it is at a site. Both are measured, never assumed."""

import time
from dataclasses import dataclass

from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.units.durations import DAY

# SFTP times are whole seconds, and some disks keep only even ones. So a file can change within this many
# seconds of its last change without getting a new time.
RECENT_SECONDS = 3
_MEASURING_ERROR_SECONDS = 60  # a measured clock is never ahead of the real one, but may be behind it


@dataclass(frozen=True)
class Clock:
    at_zero: float | None = None  # the site's time when `time.monotonic` was zero; None if it could not be read

    @staticmethod
    def showing(now: float) -> "Clock":
        return Clock(now - time.monotonic())

    @property
    def ahead_of_ours(self) -> float:
        return 0.0 if self.at_zero is None else self.at_zero + time.monotonic() - time.time()

    def is_recent(self, mtime: int, at: float | None = None) -> bool:
        """Whether a file could change without getting a new time. `at` is a value of `time.monotonic`."""
        if self.at_zero is None:
            return abs(time.time() - mtime) < DAY
        age = self.at_zero + (time.monotonic() if at is None else at) - mtime
        return -_MEASURING_ERROR_SECONDS < age < RECENT_SECONDS


@dataclass(frozen=True)
class Manners:
    """How a destination's file system behaves.

    The defaults are for a destination that could not be tested. They are chosen so that no data is lost.
    """

    rename_refuses: bool = False  # a rename onto a name that is taken fails, and does not replace the file
    ignores_case: bool = False
    time_step: int = 1  # file times are stored as multiples of this many seconds; 0 if times cannot be set
    keeps_modes: bool = True
    writes_anywhere: bool = True  # if False, a file must be written from start to end without a break
    clock: Clock = Clock()

    def keeps_time(self, wanted: int, held: int) -> bool:
        """Whether `held` is a time that this destination may store when it is asked to store the time `wanted`."""
        step = self.time_step
        return held == wanted or (step > 1 and held % step == 0 and abs(held - wanted) < step)

    def looks_alike(self, source: Entry, copy: Entry) -> bool:
        """Whether both are files of equal size and time, as far as this destination can keep a time."""
        same_size = source.kind is copy.kind is Kind.FILE and source.size == copy.size
        return same_size and self.keeps_time(source.mtime, copy.mtime)
