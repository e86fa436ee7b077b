"""The data types of a pass: the entries of the source, and the results of copying them."""

import asyncio
from dataclasses import dataclass, field

from hpcferry.journal.destination_times import Retimed
from hpcferry.journal.outcome_log import EarlierOutcome
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import Digests


@dataclass(eq=False)
class Folder:
    """A source folder and its copy, and how far the pass has come with them."""

    source: bytes
    target: bytes
    item: "Item | None"  # None for the folder that contains the named sources, which is not itself copied
    relative: bytes = b""  # its path below the named source
    # The two listings are kept only where a conflict needs them, to save memory.
    names: set[bytes] = field(default_factory=set)  # the names at the source, and those given out for conflicts
    present: dict[bytes, Entry] = field(default_factory=dict)  # the entries in the folder's copy
    retimed: Retimed = field(default_factory=dict)
    unfinished: int = 1  # the number of unfinished items, plus 1 until the folder's listing is processed
    keeps_something: bool = False  # something in it is not copied, so a move leaves the folder in place
    is_postponed: bool = False  # a later pass must deliver something in the folder
    is_new: bool = False  # this job has made the copy
    problem: FileError | None = None  # why nothing more may be written into the copy
    final_mode: int = 0
    final_mtime: int = 0


@dataclass(eq=False, slots=True)
class LinkGroup:
    """The names of one file that has hard links."""

    entry: Entry
    names_not_found_yet: int
    copy: bytes = b""  # the path of the first name's copy, once it has arrived
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # locked while the first name is being sent


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    """One source entry, with all that is known about it. To add a fact, make a new item."""

    folder: Folder
    entry: Entry
    name: bytes  # its name at the destination
    existing: Entry | None  # the entry that already has that name at the destination
    earlier: EarlierOutcome | None = None  # what an earlier pass has recorded
    problem: str = ""  # why the entry cannot be read at the source
    has_case_twin: bool = False  # another name in the folder differs only in case, which the destination ignores
    may_be_ours: bool = False  # an earlier pass may have made `existing`, and have stopped before it recorded that
    can_be_hashed: bool = True  # the source can give its checksum now
    known_to_differ: bool = False  # a sync has found that `existing` has another checksum
    found_to_differ: bool = False  # this pass has found that `existing` differs from the source
    replace: bool = False  # a conflict has been settled by replacing `existing`
    renamed_from: bytes = b""  # its name before a conflict gave it another
    sent_as: bytes = b""  # its data was sent under this name outside of the pass, and has not been checked
    link_group: LinkGroup | None = None

    @property
    def source(self) -> bytes:
        return paths.join(self.folder.source, self.entry.name)

    @property
    def target(self) -> bytes:
        return paths.join(self.folder.target, self.name)

    @property
    def is_behind_link(self) -> bool:
        """Whether the job has followed a link to reach the entry. A move then copies it, and does not delete it."""
        return bool(self.entry.real_path) or (self.folder.item is not None and self.folder.item.is_behind_link)

    @property
    def to_replace(self) -> Entry | None:
        return self.existing if self.replace else None

    @property
    def was_copied_earlier(self) -> bool:
        return self.earlier is not None and self.earlier.copy_mtime is not None


@dataclass(frozen=True, slots=True)
class Arrival:
    """A file or link that is at the destination, and has been checked."""

    entry: Entry  # the source as it was copied
    target: bytes
    copy_mtime: int
    checked: str  # by "checksum", by "size" or, for a link, by "target"
    digests: Digests = field(default_factory=dict)
    link: bytes = b""  # what a link points to
    was_there: bool = False  # this job did not make the copy
    was_compared: bool = False  # the copy was found there and compared with the source, rather than sent


class TooLittleAtHand(FileError):
    def __init__(self, path: bytes) -> None:
        super().__init__(path, "The destination needs more of it at once than the source has at hand.")


class Postponed(Exception):
    """Raised when a later pass must send a file's data, or the rest of that data."""
