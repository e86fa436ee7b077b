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
    content: bytes = b""  # a link's target, or a file's checksum where one was made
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
    """None for what concerns neither: a filtered name at the destination, or two folders."""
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
    """A folder that only one side has stands for all that is in it."""

    path: bytes  # below the destination folder
    change: Change
    source: ComparedEntry | None
    copy: ComparedEntry | None
    files: int
    size: int
    displaced: tuple[int, int] = (0, 0)  # the files and bytes that are in the way

    @property
    def is_folder(self) -> bool:
        return any(one.kind is Kind.FOLDER for one in (self.source or self.copy,) if one)

    @property
    def is_in_the_way(self) -> bool:
        """Only deleting can make the sides equal: just one of them has a folder here, or a link meets a file."""
        source, copy = self.source, self.copy
        if self.change is not Change.CHANGED or not (source and copy):
            return False
        if source.kind is Kind.LINK and copy.kind is Kind.FILE:
            return True
        return copy.kind is Kind.FOLDER or (source.kind is Kind.FOLDER and copy.kind is not Kind.LINK)

    @property
    def is_deletable(self) -> bool:
        """A named source that is a link or a file never takes the place of a whole folder."""
        whole_copy = b"/" not in self.path and self.copy is not None and self.copy.kind is Kind.FOLDER
        return self.change is Change.EXTRA or (self.is_in_the_way and not whole_copy)

    @property
    def remark(self) -> str:
        source, copy = self.source, self.copy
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
    differences: list[Difference] = field(default_factory=list)  # of the same ones, only the first
    files: collections.Counter[Change] = field(default_factory=collections.Counter)
    sizes: collections.Counter[Change] = field(default_factory=collections.Counter)
    # Source folders that may be the mount points of disks that have gone, with the number of files in their copies.
    emptied: dict[bytes, int] = field(default_factory=dict)

    def add(self, one: Difference) -> None:
        self.files[one.change] += max(1, one.files)
        self.sizes[one.change] += one.size
        if one.change is not Change.SAME or self.files[Change.SAME] <= MOST_ALIKE_KEPT:
            self.differences.append(one)

    def of(self, *changes: Change) -> list[Difference]:
        return [one for one in self.differences if one.change in changes]

    @property
    def to_delete(self) -> list[Difference]:
        return [one for one in self.differences if one.is_deletable]

    @property
    def in_the_way(self) -> int:
        """The files that deleting would take besides the extras."""
        return sum(max(1, one.displaced[0]) for one in self.to_delete if one.is_in_the_way)

    @property
    def files_to_delete(self) -> int:
        return sum(one.files for one in self.of(Change.EXTRA)) + self.in_the_way

    def needs_sync(self, *, deleting: bool) -> bool:
        changes = [Change.NEW, Change.CHANGED, Change.ATTRIBUTES, *[Change.EXTRA] * deleting]
        return any(self.files[change] for change in changes)

    @property
    def summary(self) -> str:
        parts = [
            f"{self.files[change]:,} {WORDS[change]}"
            + (f" ({size_text(self.sizes[change])})" if change in (Change.NEW, Change.CHANGED, Change.EXTRA) else "")
            for change in Change
            if self.files[change]
        ]
        parts += [f"{self.in_the_way:,} in the way"] * bool(self.in_the_way)
        return ", ".join(parts) or "No files on either side"


@dataclass(frozen=True)
class SyncChoice:
    delete_extras: bool
