"""Patterns as git reads them: each entry is judged by its own path, and the last pattern that matches decides.

The pathspec library lets a pattern for a folder decide about everything below it, so we give it only single names.
"""

from collections.abc import Callable, Sequence

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown

_Step = Callable[[str], object] | None  # None stands for any number of folders


def _step(part: str) -> _Step:
    from pathspec import GitIgnoreSpec  # slow to import, and most jobs have no patterns

    if part == "**":
        return None
    if part == "*":
        return bool
    kept_space = part.endswith(" ") and not part.endswith("\\ ")
    return GitIgnoreSpec.from_lines(["/" + (part[:-1] + "\\ " if kept_space else part)]).match_file


def _steps(pattern: str) -> list[_Step]:
    parts = [part for part in pattern.split("/") if part]
    prefix = [] if "/" in pattern else ["**"]
    suffix = ["*"] if parts[-1:] == ["**"] else []
    return [_step(part) for part in prefix + parts + suffix]


def _matches(steps: Sequence[_Step], names: Sequence[str]) -> bool:
    if not (steps and steps[-1] and steps[-1](names[-1])):
        return False
    reached = {0}
    for step in steps[:-1]:
        if step:
            reached = {at + 1 for at in reached if at < len(names) - 1 and step(names[at])}
        else:
            reached = set(range(min(reached, default=len(names)), len(names)))
    return len(names) - 1 in reached


def _may_lead_on(steps: Sequence[_Step], names: Sequence[str]) -> bool:
    for step, name in zip(steps, names, strict=False):
        if not step:
            return True
        if not step(name):
            return False
    return len(steps) >= len(names)


def _names_in(relative: bytes) -> list[str]:
    return relative.decode("utf-8", "surrogateescape").split("/")


class Patterns:
    """A list of patterns. A leading "#" is part of a name here, and does not start a comment.

    The caller must not enter a folder that a pattern covers.
    """

    def __init__(self, lines: Sequence[str]) -> None:
        self._rules = []
        for line in reversed(lines):
            pattern = line.removeprefix("!") if line.endswith("\\ ") else line.removeprefix("!").rstrip()
            try:
                self._rules.append((line, pattern.endswith("/"), _steps(pattern.rstrip("/"))))
            except ValueError as error:
                advice = "Write patterns as in a .gitignore file."
                raise BadInput(f"“{shown(line[:100])}” is not a pattern.", advice) from error

    def cover(self, relative: bytes, *, is_folder: bool) -> bool:
        return bool(self.covering(relative, is_folder=is_folder))

    def covering(self, relative: bytes, *, is_folder: bool) -> str:
        """Returns the pattern that leaves this path out, or an empty string if no pattern does."""
        line = self.last_match(relative, is_folder=is_folder)
        return "" if line.startswith("!") else line

    def last_match(self, relative: bytes, *, is_folder: bool) -> str:
        """Returns the last pattern that matches this path, with its "!" if it has one, or else an empty string."""
        names = _names_in(relative)
        for line, folders_only, steps in self._rules:
            if (is_folder or not folders_only) and _matches(steps, names):
                return line
        return ""

    def may_match_within(self, folder: bytes) -> bool:
        """Returns False if no pattern can match the folder or anything in it, so that it need not be listed."""
        names = _names_in(folder)
        return any(not line.startswith("!") and _may_lead_on(steps, names) for line, _, steps in self._rules)
