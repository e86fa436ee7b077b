"""What to do when a name is taken at the destination."""

import enum
import itertools
from collections.abc import Iterator

from hpcferry.model.files.entries import Entry, Kind


class OnConflict(enum.Enum):
    ASK = "ask"
    SKIP = "skip"
    OVERWRITE = "overwrite"
    NEWER = "newer"
    RENAME = "rename"
    UPDATE = "update"  # replace older files, and ask about the others


def can_replace(source: Entry, existing: Entry) -> bool:
    """Whether `source` may replace `existing`. A folder is never replaced, and a folder may replace only a link."""
    if existing.kind is Kind.FOLDER:
        return False
    return source.kind is not Kind.FOLDER or existing.kind is Kind.LINK


def choice_for(policy: OnConflict, source: Entry, existing: Entry) -> OnConflict:
    """Returns what a policy means for one file: ASK, SKIP, OVERWRITE or RENAME."""
    if policy not in (OnConflict.NEWER, OnConflict.UPDATE):
        return policy
    if source.kind is not existing.kind:
        return OnConflict.ASK
    if source.mtime > existing.mtime:
        return OnConflict.OVERWRITE
    return OnConflict.SKIP if policy is OnConflict.NEWER else OnConflict.ASK


def other_names(name: bytes) -> Iterator[bytes]:
    """Returns other names for a file, without end. For `out.tar.gz`: `out (2).tar.gz`, `out (3).tar.gz`, and so on."""
    cut = name.rfind(b".", 1)
    if cut < 0:
        cut = len(name)
    elif name[:cut].endswith(b".tar"):
        cut -= 4
    return (b"%s (%d)%s" % (name[:cut], number, name[cut:]) for number in itertools.count(2))
