"""Recognizing a folder that a job has seen before. SFTP reports no inodes, so the folder's contents are compared."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpcferry.model.files.entries import Entry, Kind

_MAX_LANDMARKS = 16
_HIGHEST_ROOT_INODE = 256  # the root folder has the same small inode number on all disks of the same type


@dataclass(frozen=True)
class Landmark:
    name: bytes
    is_file: bool
    size: int
    mtime: int

    def is_unchanged_in(self, present: Mapping[bytes, Entry]) -> bool:
        """Whether this landmark is a file that `present` still has, with the same size and time.

        Folders do not count, because their size and time prove too little.
        """
        now = present.get(self.name)
        return self.is_file and now is not None and (now.size, now.mtime) == (self.size, self.mtime)


def is_same_inode(before: bytes | None, now: bytes | None) -> bool:
    return before is not None and before == now and before.isdigit() and int(before[:30]) > _HIGHEST_ROOT_INODE


def landmarks_among(entries: Sequence[Entry]) -> tuple[Landmark, ...]:
    """Picks a few entries, spread over the whole listing, because a move deletes the first entries first."""
    step = max(1, math.ceil(len(entries) / _MAX_LANDMARKS))
    return tuple(Landmark(entry.name, entry.kind is Kind.FILE, entry.size, entry.mtime) for entry in entries[::-step])
