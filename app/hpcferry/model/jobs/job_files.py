"""The files of a job as the user sees them: under way, waiting, or with an outcome."""

import enum
import re
from dataclasses import dataclass

from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.search import name_test
from hpcferry.model.jobs.outcomes import FileOutcome
from hpcferry.model.jobs.request import Request
from hpcferry.model.text import shown


class FileState(enum.Enum):
    UNDER_WAY = "under way"
    WAITING = "waiting"
    NOT_SENT = "not sent"  # it was still waiting when the job failed or was cancelled
    COPIED = "copied"
    ALREADY_THERE = "already there"
    LEFT_OUT = "left out"
    FAILED = "failed"


ALL_STATES = frozenset(FileState)
DONE = frozenset({FileState.COPIED, FileState.ALREADY_THERE})
NOT_BEGUN = frozenset({FileState.WAITING, FileState.NOT_SENT})
WITH_OUTCOME = DONE | {FileState.LEFT_OUT, FileState.FAILED}


class Step(enum.Enum):
    """How far a file has come that has no outcome yet."""

    PREPARING = "preparing"
    COMPARING = "comparing"
    FETCHING = "fetching"
    SENDING = "sending"
    COPYING_AT_SITE = "copying_at_site"
    VERIFYING = "verifying"
    FINISHING = "finishing"
    DELETING = "deleting"
    AT_CENTER = "at_center"  # a center has been told to send it, and does not report which file it is sending
    UNCHECKED = "unchecked"  # a center has sent it
    IN_CACHE = "in_cache"
    PARTLY_SENT = "partly_sent"
    UNLISTED = "unlisted"  # a folder that the job has not read yet


@dataclass(frozen=True, slots=True)
class JobFile:
    path: bytes  # at the source
    state: FileState
    kind: Kind | None  # None if it is not known
    size: int | None
    step: Step | None = None
    bytes_done: int = 0  # of the step
    reason: str = ""  # this field and the following ones are those of `FileOutcome`
    checked: str | None = None
    checked_at: int | None = None
    source_deleted: bool = False

    @staticmethod
    def with_outcome(file: FileOutcome) -> "JobFile":
        return JobFile(
            file.path,
            FileState(file.outcome.value),
            file.kind,
            file.size,
            reason=file.reason,
            checked=file.checked,
            checked_at=file.checked_at,
            source_deleted=file.source_deleted,
        )


@dataclass(frozen=True)
class FileQuery:
    states: frozenset[FileState] = ALL_STATES
    search: str = ""


class ShortPaths:
    """Leaves out the folder that holds all sources of a job, because every path begins with it."""

    def __init__(self, request: Request) -> None:
        lineages = (paths.lineage(folder) for folder in set(map(paths.parent, request.sources)))
        shared = [level[0] for level in zip(*lineages, strict=False) if len(set(level)) == 1]
        self._prefix = paths.join(shared[-1], b"") if shared else b""

    def of(self, path: bytes) -> str:
        return shown(path.removeprefix(self._prefix))


class PathSearch:
    """Matches as the filter of a pane does, but plain text may also be a part of the folders in a file's short path."""

    def __init__(self, pattern: str, request: Request) -> None:
        self._pattern = pattern = pattern.strip()
        self._matches = name_test(pattern)
        self._short_paths = ShortPaths(request)
        self._is_for_name = "/" not in pattern and ("*" in pattern or "?" in pattern)

    @property
    def needle(self) -> str:
        """Lower-case text that every match contains. It lets the journal rule out most paths by itself."""
        return "" if "\\" in self._pattern else max(re.split(r"[^ -~]|[*?]", self._pattern), key=len).lower()

    def matches(self, path: bytes) -> bool:
        if not self._pattern:
            return True
        if self._is_for_name:
            return self._matches(shown(paths.basename(path)))
        if self._matches(self._short_paths.of(path)):
            return True
        return "/" in self._pattern and self._matches(shown(path))
