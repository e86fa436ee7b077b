"""What a short pass looks at: only the files of its load, and the folders on the way to them.

A whole pass costs time for every file of the job. So only the first and the last delivery are whole passes, and so is
each delivery after an interruption. The first finds out which files are wanted. The last looks at all copies again.
"""

import collections

from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.routes.hop.hop_log import HopLog, SurveyedEntry
from hpcferry.system.tasks import all_of

# Looking up a name takes about as long as listing this many entries, and a listing always has room for a hundred.
_ENTRIES_FOR_ONE_LOOKUP = 8
_ENTRIES_OF_A_SMALL_FOLDER = 100


class ShortPass:
    """Files are fetched in the order of their paths. So a load holds the wanted files up to the path `last`."""

    def __init__(self, log: HopLog, last: bytes, folders: list[bytes]) -> None:
        self.last = last
        self._log = log
        self._folders = {above for folder in folders for above in paths.lineage(folder)}
        self._subfolders: dict[bytes, list[bytes]] = collections.defaultdict(list)
        for folder in self._folders:
            if (parent := paths.parent(folder)) != folder:
                self._subfolders[parent].append(folder)
        self._few_names: dict[bytes, list[bytes]] = {}

    @staticmethod
    async def up_to(last: bytes, log: HopLog) -> "ShortPass":
        return ShortPass(log, last, await log.folders_of_wanted(last))

    def includes(self, entry: SurveyedEntry) -> bool:
        if entry.kind is Kind.FOLDER:
            return entry.path in self._folders
        return entry.path <= self.last and entry.wanted >= self._log.record.passes

    async def list_folder(self, path: bytes) -> list[Entry]:
        entries: list[Entry] = [*await self._log.wanted_inside(path, self.last)]
        entries += filter(None, await all_of(map(self._log.find, self._subfolders[path])))
        if await self._log.holds_more_than(path, _ENTRIES_OF_A_SMALL_FOLDER + _ENTRIES_FOR_ONE_LOOKUP * len(entries)):
            self._few_names[path] = [entry.name for entry in entries]
        return entries

    def few_names_in(self, folder: bytes) -> list[bytes]:
        """Returns the names that were listed in a folder, if they are only a small share of all that it holds."""
        return self._few_names.pop(folder, [])
