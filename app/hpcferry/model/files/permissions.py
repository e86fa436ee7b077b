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
    add_if_runnable: int = 0  # to folders, and to files that somebody may run already

    @staticmethod
    def parse(text: str) -> "ModeChange":
        if re.fullmatch(r"0?[0-7]{3}", text := text.strip()):
            return ModeChange(int(text, 8), 0o777)
        add = remove = maybe = 0
        for clause in text.split(","):
            if not (found := _CLAUSE.fullmatch(clause.strip())):
                raise BadInput(f"“{shown(text[:50])}” is not a mode.", "Write it like 640, or like g+rX,o-rwx.")
            who = 0o777 * (not found[1]) | _union(found[1], _WHO)
            bits, runnable = who & _union(found[3], _WHAT), who & 0o111 * ("X" in found[3])
            gone = {"+": 0, "-": bits | runnable, "=": who}[found[2]]
            add, remove, maybe = add & ~gone, remove | gone, maybe & ~gone
            if found[2] != "-":
                add, maybe = add | bits, maybe | runnable
        return ModeChange(add, remove, maybe)

    def applied_to(self, entry: Entry) -> int:
        """A folder keeps its setgid and sticky bits, since quotas and shared folders hang on them."""
        is_folder = entry.kind is Kind.FOLDER
        mode = entry.mode & ~self.remove | self.add | self.add_if_runnable * bool(is_folder or entry.mode & 0o111)
        return mode & (0o777 | (stat.S_ISGID | stat.S_ISVTX) * is_folder)


def _union(letters: str, bits: dict[str, int]) -> int:
    union = 0
    for letter in letters:
        union |= bits[letter]
    return union
