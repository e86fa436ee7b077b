"""Leaving files out by pattern, size and age."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.model.errors import BadInput
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.trash import is_trash
from hpcferry.model.jobs.patterns import Patterns
from hpcferry.model.jobs.wanted import Wanted
from hpcferry.model.text import shown
from hpcferry.model.units.durations import parse_duration
from hpcferry.model.units.sizes import parse_size

LIMITS = ("larger_than", "smaller_than", "older_than", "newer_than")
BY_THE_PLAN = "by the migration's plan"
AS_TRASH = "as the trash of HPC Ferry"


@dataclass(frozen=True)
class Rules:
    """The rules for what to leave out, as the user typed them. The size and age limits apply only to files."""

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
    """Returns the patterns in the text of a .gitignore file or of an input box."""
    lines = (line.strip() + (" " if line.endswith("\\ ") else "") for line in text.splitlines())
    return tuple(line for line in lines if line and not line.startswith("#"))


class _ParsedRules:
    def __init__(self, rules: Rules, now: float) -> None:
        self._max_size = parse_size(rules.larger_than) if rules.larger_than else None
        self._min_size = parse_size(rules.smaller_than) if rules.smaller_than else None
        self._min_mtime = now - parse_duration(rules.older_than) if rules.older_than else None
        self._max_mtime = now - parse_duration(rules.newer_than) if rules.newer_than else None
        if self._max_size is not None and self._min_size is not None and self._min_size > self._max_size:
            raise BadInput(
                "Those two sizes leave out every file.",
                "Both values say what to leave out, not what to keep. Swap them.",
            )
        if self._min_mtime is not None and self._max_mtime is not None and self._min_mtime > self._max_mtime:
            raise BadInput(
                "Those two ages leave out every file.",
                "Both values say what to leave out, not what to keep. Swap them.",
            )
        self._rules = rules
        self._patterns = Patterns(rules.exclude)

    def rule_for(self, relative: bytes, entry: Entry) -> str:
        if entry.kind is Kind.FILE:
            if self._max_size is not None and entry.size > self._max_size:
                return f"as larger than {self._rules.larger_than}"
            if self._min_size is not None and entry.size < self._min_size:
                return f"as smaller than {self._rules.smaller_than}"
            if self._min_mtime is not None and entry.mtime < self._min_mtime:
                return f"as older than {self._rules.older_than}"
            if self._max_mtime is not None and entry.mtime > self._max_mtime:
                return f"as newer than {self._rules.newer_than}"
        pattern = self._patterns.covering(relative, is_folder=entry.kind is Kind.FOLDER)
        return pattern and f"by the pattern {pattern}"


class Filter:
    """Decides which entries are left out. The constructor raises `BadInput` for an invalid rule.

    Patterns are read as in a `.gitignore` file that lies in the folder being copied. `names` holds the words that name
    each set of rules. If a set has no name, the rule that matched is named instead.
    """

    def __init__(
        self,
        sets: Sequence[Rules],
        now: float,
        literal: Sequence[bytes] = (),
        names: Sequence[str] = (),
        wanted: Wanted | None = None,
    ) -> None:
        self.wanted = wanted or Wanted()
        self._literal = frozenset(literal)
        named = zip(itertools.chain(names, itertools.repeat("")), sets, strict=False)
        self._tests = [(name, _ParsedRules(rules, now)) for name, rules in named if rules != Rules()]

    def covers(self, relative: bytes, entry: Entry) -> bool:
        return bool(self.rule_for(relative, entry))

    def rule_for(self, relative: bytes, entry: Entry) -> str:
        """Returns the words that follow "left out", such as "by the filter lean". Empty if no rule covers the entry."""
        if relative in self._literal:
            return BY_THE_PLAN
        if is_trash(entry):
            return AS_TRASH
        for name, test in self._tests:
            if rule := test.rule_for(relative, entry):
                return shown(name or rule)
        return self.wanted.rule_for(relative, entry)
