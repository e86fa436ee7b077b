"""Changes to permission bits, as chmod writes them."""

import re
import stat
from dataclasses import dataclass

from hpcferry.model.errors import BadInput
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.text import shown

_CLAUSE = re.compile(r"([ugoa]*)([-+=])([rwxX]*)")
_WHO = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}
_WHAT = {"r": 0o444, "w": 0o222, "x": 0o111, "X": 0}


@dataclass(frozen=True)
class ModeChange:
    add: int = 0
    remove: int = 0
    add_if_runnable: int = 0  # added only to folders and to files that are already executable for somebody

    @staticmethod
    def parse(text: str) -> "ModeChange":
        text = text.strip()
        if re.fullmatch(r"0?[0-7]{3}", text):
            return ModeChange(int(text, 8), 0o777)
        add = remove = add_if_runnable = 0
        for clause in text.split(","):
            if not (found := _CLAUSE.fullmatch(clause.strip())):
                raise BadInput(f"“{shown(text[:50])}” is not a mode.", "Write it like 640, or like g+rX,o-rwx.")
            users, operator, rights = found.groups()
            who = _union(users, _WHO) if users else 0o777
            bits = who & _union(rights, _WHAT)
            runnable = who & 0o111 if "X" in rights else 0
            cleared = {"+": 0, "-": bits | runnable, "=": who}[operator]
            add &= ~cleared
            add_if_runnable &= ~cleared
            remove |= cleared
            if operator != "-":
                add |= bits
                add_if_runnable |= runnable
        return ModeChange(add, remove, add_if_runnable)

    def applied_to(self, entry: Entry) -> int:
        """Returns the mode that `entry` has after this change.

        A folder keeps its setgid and sticky bits, because quotas and shared folders depend on them.
        """
        is_folder = entry.kind is Kind.FOLDER
        mode = (entry.mode & ~self.remove) | self.add
        if is_folder or entry.mode & 0o111:
            mode |= self.add_if_runnable
        kept_bits = 0o777 | stat.S_ISGID | stat.S_ISVTX if is_folder else 0o777
        return mode & kept_bits


def _union(letters: str, bits: dict[str, int]) -> int:
    union = 0
    for letter in letters:
        union |= bits[letter]
    return union
