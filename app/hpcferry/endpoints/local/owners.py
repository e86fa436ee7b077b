"""The users and groups of this computer. Windows has none in this sense. The calls block."""

import contextlib
import functools
import os
import sys

from hpcferry.model.files.entries import Group, Owners
from hpcferry.model.text import shown

if sys.platform == "win32":

    def owners_of(user: int, group: int) -> Owners | None:
        return None

    def own_groups() -> list[Group]:
        return []

    def set_group(path: bytes, group: Group) -> None:
        raise PermissionError

else:
    import grp
    import pwd

    def _group(number: int) -> Group:
        with contextlib.suppress(KeyError):
            return Group(shown(grp.getgrgid(number).gr_name), number)
        return Group(str(number), number)

    @functools.lru_cache(maxsize=10_000)
    def owners_of(user: int, group: int) -> Owners | None:
        with contextlib.suppress(KeyError):
            return Owners(shown(pwd.getpwuid(user).pw_name), user, _group(group))
        return Owners(str(user), user, _group(group))

    def own_groups() -> list[Group]:
        return list(map(_group, dict.fromkeys([os.getegid(), *os.getgroups()])))

    def set_group(path: bytes, group: Group) -> None:
        os.chown(path, -1, group.number, follow_symlinks=False)
