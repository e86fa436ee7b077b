"""The names of trash folders, what lies in them, and the results of changes that can be undone."""

import enum
import re
from dataclasses import dataclass

from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.files.search import Totals
from hpcferry.model.text import counted, shown, size_text

_PREFIX = b".hpcferry-trash-"

QUOTA_NOTE = "What is in the trash counts against your quota until you empty it."
PURGE_NOTE = "If the center deletes old files on this disk automatically, it also deletes them in the trash."


def trash_name(user: str) -> bytes:
    """Each user has a trash with another name, because several users may delete files in one folder."""
    return _PREFIX + re.sub(rb"[^\w.@-]", b"_", user.encode(errors="replace"))[:100]


def is_trash_name(name: bytes) -> bool:
    return name.startswith(_PREFIX)


def is_trash(entry: Entry) -> bool:
    return entry.kind is Kind.FOLDER and is_trash_name(entry.name)


class Disposal(enum.Enum):
    """What happens to deleted files."""

    SITE_TRASH = "site_trash"  # HPC Ferry can restore them
    SYSTEM_TRASH = "system_trash"  # the file manager of this computer can restore them
    PERMANENT = "permanent"


@dataclass(frozen=True)
class DisposalChoice:
    disposal: Disposal
    why_permanent: str = ""


@dataclass(frozen=True)
class TrashItem:
    """A deleted file or folder. It lies in TRASH/SLOT/NAME, where a slot holds all items of one deletion."""

    place: Location  # where it lies now
    kind: Kind
    deleted: int  # in seconds since 1970
    came_from: bytes | None  # the folder; None if the record of the deletion is lost

    @property
    def name(self) -> bytes:
        return paths.basename(self.place.path)

    @property
    def slot(self) -> bytes:
        return paths.parent(self.place.path)

    @property
    def trash(self) -> bytes:
        return paths.parent(self.slot)

    @property
    def origin(self) -> Location:
        """Where the item is restored to. Without a record, that is the folder that holds the trash."""
        return Location(self.place.site, paths.join(self.came_from or paths.parent(self.trash), self.name))


@dataclass(frozen=True)
class TrashContents:
    items: tuple[TrashItem, ...]  # the newest first
    problems: tuple[str, ...]  # one sentence for each folder that could not be read, or is not trusted


@dataclass(frozen=True)
class Trashed:
    """The result of moving entries to a trash. Some entries may have been moved even if there is a `failure`."""

    names: tuple[bytes, ...]
    items: tuple[TrashItem, ...]  # empty for the trash of this computer
    failure: FerryError | None


@dataclass(frozen=True)
class Restored:
    """The result of restoring items. Some items may have been restored even if there is a `failure`."""

    places: tuple[tuple[TrashItem, Location], ...]  # each restored item, and where it is now
    failure: FerryError | None

    @property
    def text(self) -> str:
        renamed = [(item, place) for item, place in self.places if place != item.origin]
        if len(self.places) == 1:
            reason = " Its old name was taken." if renamed else ""
            return f"Restored {self.places[0][1]}.{reason}"
        text = f"Restored {counted(len(self.places), 'item')}."
        if renamed:
            example = shown(paths.basename(renamed[0][1].path))
            text += f" {len(renamed):,} got a new name, such as “{example}”, because the old name was taken."
        return text


@dataclass(frozen=True)
class Renamed:
    folder: Location
    old: bytes
    new: bytes
    kind: Kind


def amount_text(totals: Totals) -> str:
    """Returns a text such as "12 files, 3.0 kB"."""
    text = f"{counted(totals.files, 'file')}, {size_text(totals.size)}"
    return f"at least {text} ({counted(totals.unreadable, 'item')} could not be read)" if totals.unreadable else text
