"""Leaving files out by pattern, size and age."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.model.errors import BadInput
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.patterns import Patterns
from hpcferry.model.text import shown
from hpcferry.model.units.durations import parse_duration
from hpcferry.model.units.sizes import parse_size

LIMITS = ("larger_than", "smaller_than", "older_than", "newer_than")
BY_THE_PLAN = "by the migration's plan"


@dataclass(frozen=True)
class Rules:
    """What to leave out, as it was typed. The limits apply to files alone."""

    exclude: tuple[str, ...] = ()
    larger_than: str = ""
    smaller_than: str = ""
    older_than: str = ""
    newer_than: str = ""

    @property
    def goes_by_age(self) -> bool:
        return bool(self.older_than or self.newer_than)

    def settings(self) -> dict[str, object]:
        given = {key: value for key, value in dataclasses.asdict(self).items() if value}
        return given | ({"exclude": list(self.exclude)} if self.exclude else {})

    def __str__(self) -> str:
        limits = [f"files {key.replace('_', ' ')} {getattr(self, key)}" for key in LIMITS if getattr(self, key)]
        return shown(", ".join([*self.exclude, *limits])) or "nothing"


def patterns_in(text: str) -> tuple[str, ...]:
    """Of a .gitignore file, or of a box that people type into."""
    lines = (line.strip() + " " * line.endswith("\\ ") for line in text.splitlines())
    return tuple(line for line in lines if line and not line.startswith("#"))


class _Test:
    def __init__(self, rules: Rules, now: float) -> None:
        self._most, self._least = (parse_size(one) if one else None for one in (rules.larger_than, rules.smaller_than))
        self._from, self._until = (
            now - parse_duration(one) if one else None for one in (rules.older_than, rules.newer_than)
        )
        if self._most is not None and self._least is not None and self._least > self._most:
            raise BadInput("Those two sizes leave out every file.", "Both say what to leave out; swap them.")
        if self._from is not None and self._until is not None and self._from > self._until:
            raise BadInput("Those two ages leave out every file.", "Both say what to leave out; swap them.")
        self._rules, self._patterns = rules, Patterns(rules.exclude)

    def rule_for(self, relative: bytes, entry: Entry) -> str:
        if entry.kind is Kind.FILE:
            if self._most is not None and entry.size > self._most:
                return f"as larger than {self._rules.larger_than}"
            if self._least is not None and entry.size < self._least:
                return f"as smaller than {self._rules.smaller_than}"
            if self._from is not None and entry.mtime < self._from:
                return f"as older than {self._rules.older_than}"
            if self._until is not None and entry.mtime > self._until:
                return f"as newer than {self._rules.newer_than}"
        pattern = self._patterns.covering(relative, is_folder=entry.kind is Kind.FOLDER)
        return pattern and f"by the pattern {pattern}"


class Filter:
    """Patterns are read as in a `.gitignore` file that lies in the folder being copied. Raises `BadInput`.

    `names` holds the words that name each set of rules. Where they are empty, each rule names itself.
    """

    def __init__(
        self, sets: Sequence[Rules], now: float, literal: Sequence[bytes] = (), names: Sequence[str] = ()
    ) -> None:
        self._literal = frozenset(literal)
        named = zip(itertools.chain(names, itertools.repeat("")), sets, strict=False)
        self._tests = [(name, _Test(rules, now)) for name, rules in named if rules != Rules()]

    def covers(self, relative: bytes, entry: Entry) -> bool:
        return bool(self.rule_for(relative, entry))

    def rule_for(self, relative: bytes, entry: Entry) -> str:
        """Words that complete "left out", such as "by the filter lean". Empty if no rule covers the entry."""
        if relative in self._literal:
            return BY_THE_PLAN
        for name, test in self._tests:
            if rule := test.rule_for(relative, entry):
                return shown(name or rule)
        return ""
