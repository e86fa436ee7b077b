"""The names of users and groups at an SSH site. SFTP sends numbers, and names only in the text of a listing."""

import re
import struct

from hpcferry.model.files.entries import Group, Owners
from hpcferry.model.text import shown

IDS = struct.Struct(">II")

# Mode, links, user, group, size and date. The name of a group may hold spaces, as "domain users" does.
_LINE = re.compile(rb"\S+ +\S+ +(\S+) +(\S.*?) +[0-9]+ +\S")
_MOST_PAIRS = 100_000


class KnownOwners:
    def __init__(self) -> None:
        self._by_ids: dict[bytes, Owners] = {}

    def learn(self, lines: dict[bytes, bytes]) -> None:
        """Takes the names from the lines of a listing, which are given by the numbers that they belong to."""
        if len(self._by_ids) > _MOST_PAIRS:
            self._by_ids.clear()
        for ids, line in lines.items():
            if ids and (found := _LINE.match(line)):
                user, group = IDS.unpack(ids)
                self._by_ids[ids] = Owners(shown(found[1]), user, Group(shown(found[2]), group))

    def of(self, ids: bytes) -> Owners | None:
        if ids in self._by_ids or not ids:
            return self._by_ids.get(ids)
        user, group = IDS.unpack(ids)
        return Owners(str(user), user, Group(str(group), group))

    @property
    def groups(self) -> list[Group]:
        return sorted({owners.group for owners in self._by_ids.values()})
