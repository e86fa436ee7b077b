"""How two trees differ."""

import collections
import enum
from dataclasses import dataclass, field

from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Manners
from hpcferry.model.text import counted, size_text

MOST_ALIKE_KEPT = 100_000
_EXACT = Manners()


@dataclass(frozen=True, slots=True)
class ComparedEntry(Entry):
    content: bytes = b""  # a link's target, or a file's checksum if a checksum was made
    problem: str = ""
    filtered: bool = False


class Change(enum.Enum):
    NEW = "new"
    CHANGED = "changed"
    ATTRIBUTES = "attributes"  # the contents are the same, but not the time or the permissions
    SAME = "same"
    EXTRA = "extra"  # only at the destination
    LEFT_OUT = "left out"
    UNREADABLE = "unreadable"


WORDS = {
    Change.NEW: "new",
    Change.CHANGED: "changed",
    Change.ATTRIBUTES: "other time or permissions",
    Change.SAME: "the same",
    Change.EXTRA: "only at the destination",
    Change.LEFT_OUT: "left out",
    Change.UNREADABLE: "unreadable",
}


def change_between(
    source: ComparedEntry | None, copy: ComparedEntry | None, manners: Manners = _EXACT
) -> Change | None:
    """Returns how an entry at the source differs from its copy.

    Returns None if there is nothing to report: both are folders, or a filtered name exists only at the destination.
    """
    if not source:
        return None if not copy or copy.filtered else Change.EXTRA
    if source.filtered:
        return Change.LEFT_OUT
    if source.problem or (copy and copy.problem):
        return Change.UNREADABLE
    if not copy:
        return Change.NEW
    if source.kind is not copy.kind or source.kind is Kind.SPECIAL:
        return Change.CHANGED
    if source.kind is Kind.FOLDER:
        return None
    if source.kind is Kind.LINK:
        return Change.SAME if source.content == copy.content else Change.CHANGED
    same_time = manners.keeps_time(source.mtime, copy.mtime)
    same_content = source.content == copy.content if source.content and copy.content else same_time
    if source.size != copy.size or not same_content:
        return Change.CHANGED
    same_mode = not manners.keeps_modes or source.mode & 0o777 == copy.mode & 0o777
    return Change.SAME if same_time and same_mode else Change.ATTRIBUTES


@dataclass(frozen=True, slots=True)
class Difference:
    """The result of comparing one path. A folder that exists on only one side stands for everything in it."""

    path: bytes  # relative to the destination folder
    change: Change
    source: ComparedEntry | None
    copy: ComparedEntry | None
    files: int
    size: int
    displaced: tuple[int, int] = (0, 0)  # the files and bytes that are in the way

    @property
    def is_folder(self) -> bool:
        entry = self.source or self.copy
        return entry is not None and entry.kind is Kind.FOLDER

    @property
    def is_in_the_way(self) -> bool:
        """Whether the entry at the destination must be deleted before the two sides can be equal.

        That is so if only one side has a folder here, or if the source has a link where the destination has a file.
        """
        source = self.source
        copy = self.copy
        if self.change is not Change.CHANGED or not (source and copy):
            return False
        if source.kind is Kind.LINK and copy.kind is Kind.FILE:
            return True
        return copy.kind is Kind.FOLDER or (source.kind is Kind.FOLDER and copy.kind is not Kind.LINK)

    @property
    def is_deletable(self) -> bool:
        """Whether a sync that deletes may delete the entry at the destination.

        A link or file that the user named as a source never replaces a whole folder.
        """
        whole_copy = b"/" not in self.path and self.copy is not None and self.copy.kind is Kind.FOLDER
        return self.change is Change.EXTRA or (self.is_in_the_way and not whole_copy)

    @property
    def remark(self) -> str:
        source = self.source
        copy = self.copy
        if self.change is Change.UNREADABLE:
            return (source and source.problem) or f"At the destination: {copy and copy.problem}"
        if self.change is not Change.CHANGED or not (source and copy):
            return counted(self.files, "file") if self.is_folder and self.change is not Change.LEFT_OUT else ""
        if copy.kind is Kind.FOLDER:
            files, size = self.displaced
            return f"a folder at the destination, with {counted(files, 'file')} of {size_text(size)}"
        if source.kind is not copy.kind:
            return f"a {copy.kind.value} at the destination"
        if source.kind is Kind.FILE and copy.mtime > source.mtime:
            return "newer at the destination"
        return "same size and time" if source.kind is Kind.FILE and source.matches(copy) else ""


@dataclass
class Comparison:
    # Of the entries that are the same on both sides, only the first MOST_ALIKE_KEPT are kept.
    differences: list[Difference] = field(default_factory=list)
    files: collections.Counter[Change] = field(default_factory=collections.Counter)
    sizes: collections.Counter[Change] = field(default_factory=collections.Counter)
    # Source folders that may be mount points of unmounted disks, each with the number of files in its copy.
    emptied: dict[bytes, int] = field(default_factory=dict)

    def add(self, difference: Difference) -> None:
        self.files[difference.change] += max(1, difference.files)
        self.sizes[difference.change] += difference.size
        if difference.change is not Change.SAME or self.files[Change.SAME] <= MOST_ALIKE_KEPT:
            self.differences.append(difference)

    def of(self, *changes: Change) -> list[Difference]:
        return [difference for difference in self.differences if difference.change in changes]

    @property
    def to_delete(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.is_deletable]

    @property
    def in_the_way(self) -> int:
        """The number of files that would be deleted because they are in the way. Extras are not counted."""
        return sum(max(1, difference.displaced[0]) for difference in self.to_delete if difference.is_in_the_way)

    @property
    def files_to_delete(self) -> int:
        return sum(difference.files for difference in self.of(Change.EXTRA)) + self.in_the_way

    def needs_sync(self, *, deleting: bool) -> bool:
        changes = [Change.NEW, Change.CHANGED, Change.ATTRIBUTES]
        if deleting:
            changes.append(Change.EXTRA)
        return any(self.files[change] for change in changes)

    @property
    def summary(self) -> str:
        parts = [
            f"{self.files[change]:,} {WORDS[change]}"
            + (f" ({size_text(self.sizes[change])})" if change in (Change.NEW, Change.CHANGED, Change.EXTRA) else "")
            for change in Change
            if self.files[change]
        ]
        if self.in_the_way:
            parts.append(f"{self.in_the_way:,} in the way")
        return ", ".join(parts) or "No files on either side"


@dataclass(frozen=True)
class SyncChoice:
    delete_extras: bool
