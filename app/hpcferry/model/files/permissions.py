"""Changes to permission bits, as chmod writes them."""

import dataclasses
import re
import stat
from dataclasses import dataclass
from typing import TypeVar

from hpcferry.model.errors import BadInput
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.text import shown

SomeEntry = TypeVar("SomeEntry", bound=Entry)

LIKE_DESTINATION = "destination"

_CLAUSE = re.compile(r"([ugoa]*)([-+=])([rwxX]*)")
_OCTAL = r"0?[0-7]{3}"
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
        if re.fullmatch(_OCTAL, text):
            return ModeChange(int(text, 8), 0o777)
        add = remove = add_if_runnable = 0
        for clause in text.split(","):
            if not (found := _CLAUSE.fullmatch(clause.strip())):
                raise BadInput(
                    f"“{shown(text[:50])}” does not describe permissions.", "Write it like 640, or like g+rX,o-rwx."
                )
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


@dataclass(frozen=True)
class CopyModes:
    """How the permissions of copies differ from those of their sources."""

    files: ModeChange
    folders: ModeChange

    @staticmethod
    def parse(text: str, folder_mode: int | None) -> "CopyModes":
        """Parses the value of --chmod. `folder_mode` is the mode of the destination folder, if that is known.

        As for rsync, a part that begins with F is only for files, and one that begins with D is only for folders.
        """
        if text.strip().lower() == LIKE_DESTINATION:
            change = ModeChange() if folder_mode is None else _like_folder(folder_mode)
            return CopyModes(change, change)
        parts = [part.strip() for part in text.split(",")]
        try:
            return CopyModes(_change_for("F", parts), _change_for("D", parts))
        except BadInput:
            raise BadInput(
                f"“{shown(text[:50])}” does not say which permissions the copies get.",
                f"Write it like g+rwX,o= or 640 or D750,F640. Or write “{LIKE_DESTINATION}”, for those of the "
                "destination folder. The setgid bit always comes from that folder.",
            ) from None

    def applied_to(self, entry: SomeEntry) -> SomeEntry:
        """Returns the entry with the mode for its copy. The owner can always read the copy, which verifying needs."""
        if entry.kind is Kind.FILE:
            return dataclasses.replace(entry, mode=self.files.applied_to(entry) | 0o400)
        if entry.kind is Kind.FOLDER:
            return dataclasses.replace(entry, mode=self.folders.applied_to(entry) | 0o500)
        return entry


def _like_folder(mode: int) -> ModeChange:
    """Gives the group and others what the folder gives them. Others never get the right to write.

    In a folder with the sticky bit, such as /tmp, users must not change each other's files.
    """
    bits = mode & (0o055 if mode & stat.S_ISVTX else 0o075)
    return ModeChange(bits & 0o066, 0o077, bits & 0o011)


def _change_for(letter: str, parts: list[str]) -> ModeChange:
    clauses = []
    for part in parts:
        if part.startswith(("D", "F")) and not part.startswith(letter):
            continue
        clause = part.removeprefix(letter)
        if re.fullmatch(_OCTAL, clause):
            mode = int(clause, 8)
            if part == clause and letter == "D":  # a folder that may be read must also be open to enter
                mode |= (mode & 0o444) >> 2
            rights = stat.filemode(mode)[1:]
            clause = f"u={rights[:3]},g={rights[3:6]},o={rights[6:]}".replace("-", "")
        clauses.append(clause)
    return ModeChange.parse(",".join(clauses)) if clauses else ModeChange()


def _union(letters: str, bits: dict[str, int]) -> int:
    union = 0
    for letter in letters:
        union |= bits[letter]
    return union
