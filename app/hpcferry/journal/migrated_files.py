"""The record of each file as a migration last delivered it.

The record is kept after the jobs are gone. It distinguishes our copies from files that the user has changed.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from hpcferry.journal.database import Database
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind

DAMAGED = (
    "Its copy may be damaged: the copy is empty, or it differs although its modification time is the same.",
    "Delete or rename the copy, and catch up.",
)
_PAGE = 5000


@dataclass(frozen=True)
class DeliveredFile:
    size: int
    mtime: int
    copy_mtime: int

    def source_is_unchanged(self, source: Entry) -> bool:
        return (source.data_size, source.mtime) == (self.size, self.mtime)

    def copy_is_untouched(self, copy: Entry) -> bool:
        return copy.kind is not Kind.FOLDER and (copy.data_size, copy.mtime) == (self.size, self.copy_mtime)

    def only_copy_was_written(self, source: Entry, copy: Entry) -> bool:
        """True if the copy has a new time, and the source is as it was delivered."""
        return self.source_is_unchanged(source) and copy.kind is source.kind and copy.mtime != self.copy_mtime

    def copy_is_edited(self, source: Entry, copy: Entry) -> bool:
        """True if the copy looks like the user's work. An edit changes the time, and rarely leaves a file empty."""
        is_emptied = bool(self.size) and not copy.data_size
        return self.only_copy_was_written(source, copy) and not is_emptied

    def copy_seems_damaged(self, source: Entry, copy: Entry) -> bool:
        """True if a copy looks damaged rather than edited. The caller already knows that it differs from its source."""
        return self.source_is_unchanged(source) and copy.kind is source.kind and not self.copy_is_edited(source, copy)


class Deliveries:
    """The deliveries of one part of a migration. `owner` names the migration, the part, and the part's destination."""

    def __init__(self, database: Database, owner: str) -> None:
        self._database = database
        self._owner = owner

    def note(self, source: bytes, entry: Entry, copy_mtime: int) -> None:
        values = self._owner, source, entry.data_size, entry.mtime, copy_mtime
        self._database.later("INSERT OR REPLACE INTO deliveries VALUES (?, ?, ?, ?, ?)", *values)

    async def of(self, source: bytes) -> DeliveredFile | None:
        query = "SELECT size, mtime, copy_mtime FROM deliveries WHERE owner = ? AND source = ?"
        return next((DeliveredFile(*row) for row in await self._database.rows(query, self._owner, source)), None)

    async def below(self, folder: bytes) -> AsyncIterator[tuple[bytes, int]]:
        """Yields the source path and the size of each file that was delivered from inside `folder`."""
        query = (
            "SELECT source, size FROM deliveries WHERE owner = ? AND source > ? AND source < ? ORDER BY source LIMIT ?"
        )
        start = paths.join(folder, b"")
        end = start[:-1] + b"0"  # "0" is the next byte after "/".
        while page := await self._database.rows(query, self._owner, start, end, _PAGE):
            for source, size in page:
                yield source, size
            start = page[-1][0]

    def forget(self, source: bytes) -> None:
        self._database.later("DELETE FROM deliveries WHERE owner = ? AND source = ?", self._owner, source)

    async def totals(self) -> tuple[int, int]:
        """Returns the number of bytes and of files that were delivered."""
        query = "SELECT coalesce(sum(size), 0), count(*) FROM deliveries WHERE owner = ?"
        size, files = (await self._database.rows(query, self._owner))[0]
        return size, files
