"""What became of each source entry of a job. Summaries, exit statuses and verdicts are computed from this."""

import enum
from dataclasses import dataclass

from hpcferry.model.files.entries import Kind
from hpcferry.model.text import counted

# These reasons follow the words "left out". Filters provide their own reasons.
EMPTY_FOLDER = "because the destination cannot keep an empty folder"
NO_LINKS = "because the destination cannot keep links"
NAME_TAKEN = "because a different item has the same name"
REMOVED = "because the source is gone"
TEMPORARY = "as part of an unfinished transfer"

_MOST_RULES_NAMED = 3


class Outcome(enum.Enum):
    COPIED = "copied"
    ALREADY_THERE = "already there"
    LEFT_OUT = "left out"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class FileOutcome:
    """The outcome of one source entry.

    A folder has an outcome only if it failed or was left out. The folder's outcome then applies to every entry in it
    that has no outcome of its own.
    """

    path: bytes  # at the source
    outcome: Outcome
    reason: str  # why it failed, or by which rule it was left out
    kind: Kind | None  # None if it could not be examined
    size: int
    checked: str | None  # how this job's copy was checked: "checksum", "size", or "target" for a link
    checked_at: int | None
    source_deleted: bool


@dataclass(frozen=True)
class LeftOut:
    rule: str
    files: int
    folders: int

    def __str__(self) -> str:
        if not self.folders:
            return f"{self.files:,} left out {self.rule}"
        folders = counted(self.folders, "folder")
        what = f"{counted(self.files, 'file')} and {folders}" if self.files else folders
        return f"{what} left out {self.rule}"


@dataclass(frozen=True)
class Outcomes:
    """How many entries of a job ended in each way, over all its runs."""

    copied: int = 0
    already_there: int = 0
    failed: int = 0
    left_out_by: tuple[LeftOut, ...] = ()

    @property
    def left_out(self) -> int:
        return sum(group.files + group.folders for group in self.left_out_by)

    @property
    def skipped(self) -> int:
        """The number of entries for which the destination kept what it already had."""
        return self.already_there + sum(
            group.files + group.folders for group in self.left_out_by if group.rule == NAME_TAKEN
        )

    @property
    def total(self) -> int:
        return self.copied + self.already_there + self.left_out + self.failed

    @property
    def left_out_texts(self) -> list[str]:
        rules = self.left_out_by
        if len(rules) <= _MOST_RULES_NAMED:
            return [str(group) for group in rules]
        files = sum(group.files for group in rules)
        folders = sum(group.folders for group in rules)
        return [str(LeftOut(f"by {len(rules)} rules", files, folders))]
