"""The file times that destinations stored in place of the times we asked for.

Later jobs use these times to recognize a copy that has not changed.
"""

from hpcferry.journal.database import Database
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.files.manners import Manners

Retimed = dict[bytes, tuple[int, int, int]]  # by name: the size, the source's time, and the copy's time


def is_retimed_copy(retimed: Retimed, source: Entry, copy: Entry) -> bool:
    """Whether neither file has changed since this computer made the copy."""
    same_size = source.kind is copy.kind is Kind.FILE and source.size == copy.size
    return same_size and retimed.get(copy.name) == (source.size, source.mtime, copy.mtime)


class DestinationTimes:
    def __init__(self, database: Database, site: str | None) -> None:
        self._database = database
        self._site = site

    def note_retimed(self, target: bytes, source: Entry, copy_mtime: int) -> None:
        values = self._site or "", *paths.split(target), source.size, source.mtime, copy_mtime
        self._database.later("INSERT OR REPLACE INTO retimed VALUES (?, ?, ?, ?, ?, ?)", *values)

    async def retimed_in(self, folder: bytes) -> Retimed:
        query = "SELECT name, size, mtime, copy_mtime FROM retimed WHERE site = ? AND folder = ?"
        rows = await self._database.rows(query, self._site or "", folder)
        return {name: (size, mtime, copy_mtime) for name, size, mtime, copy_mtime in rows}

    def note_manners(self, folder: bytes, manners: Manners) -> None:
        """Stores how a destination keeps times and modes.

        Comparisons and dry runs need this record. They write nothing, so they cannot test the destination themselves.
        """
        if (manners.time_step, manners.keeps_modes) == (Manners.time_step, Manners.keeps_modes):
            self._database.later("DELETE FROM notes WHERE name = ?", self._note_name(folder))
        else:
            self._database.remember(self._note_name(folder), [manners.time_step, manners.keeps_modes])

    async def manners_at(self, folder: bytes) -> Manners:
        noted = await self._database.recall(self._note_name(folder))
        return Manners(time_step=noted[0], keeps_modes=noted[1]) if noted else Manners()

    def _note_name(self, folder: bytes) -> str:
        return f"manners of {Location(self._site, folder)}"
