"""Recognizing a folder that a job has seen before. SFTP tells no inode, so the folder's contents must speak."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpcferry.model.files.entries import Entry, Kind

_MOST = 16
_HIGHEST_ROOT_INODE = 256  # the top folder has the same small number on every disk of a kind


@dataclass(frozen=True)
class Landmark:
    name: bytes
    is_file: bool
    size: int
    mtime: int

    def is_unchanged_in(self, present: Mapping[bytes, Entry]) -> bool:
        """Only a file counts. A folder's size and time say too little."""
        now = present.get(self.name)
        return self.is_file and now is not None and (now.size, now.mtime) == (self.size, self.mtime)


def is_same_inode(before: bytes | None, now: bytes | None) -> bool:
    return before is not None and before == now and before.isdigit() and int(before[:30]) > _HIGHEST_ROOT_INODE


def landmarks_among(entries: Sequence[Entry]) -> tuple[Landmark, ...]:
    """Takes a few entries from all over the listing, because a move takes them away from the front."""
    step = max(1, -(-len(entries) // _MOST))
    return tuple(Landmark(one.name, one.kind is Kind.FILE, one.size, one.mtime) for one in entries[::-step])
