"""The words, patterns, times and sizes in OpenSSH's config files."""

import fnmatch
import re
from collections.abc import Iterable

_QUOTED = re.compile(r""""((?:\\["'\\]|[^"])*+)"|'((?:\\["'\\]|[^'])*+)'|\\(["'\\ ])""")
_WORD = re.compile(rf"""(?:{_QUOTED.pattern}|[^ \t"'])++""")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def words(value: str) -> list[str]:
    """Splits a value into words, up to a comment. Raises ValueError if a quotation mark is not closed."""
    found = []
    while (value := value.lstrip(" \t")) and not value.startswith("#"):
        if not (word := _WORD.match(value)):
            raise ValueError("a quotation mark is not closed")
        found.append(_QUOTED.sub(_unquoted, word[0]))
        value = value[word.end() :]
    return found


def _unquoted(match: re.Match[str]) -> str:
    return match[3] or re.sub(r"""\\(["'\\])""", r"\1", match[1] or match[2] or "")


def quoted(word: str) -> str:
    """Returns the text that `ssh` reads as this one word."""
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def matches_pattern(name: str, pattern: str) -> bool:
    """Returns whether a name matches one pattern, in which `*` and `?` are wildcards."""
    # Unlike a plain regular expression, fnmatch does not backtrack over many stars. In OpenSSH's patterns, "[" is an
    # ordinary character.
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Returns whether a name matches a list of patterns. A pattern that begins with `!` excludes a name."""
    found = False
    for pattern in patterns:
        if matches_pattern(name, pattern.removeprefix("!")):
            if pattern.startswith("!"):
                return False
            found = True
    return found


def seconds(text: str) -> int:
    """Reads a time such as `90` or `1h30m`. `none` is 0. Raises ValueError."""
    if text.lower() == "none":
        return 0
    if not re.fullmatch(r"([0-9]{1,10}+[smhdw]?)+", text.lower()):
        raise ValueError("a time is a number, perhaps followed by s, m, h, d or w")
    return sum(int(number) * _SECONDS[unit] for number, unit in re.findall(r"([0-9]+)([a-z]?)", text.lower()))


def size(text: str) -> int:
    """Reads a number of bytes such as `500M` or `1.5G`. `default` is 0. Raises ValueError."""
    if text.lower() == "default":
        return 0
    if not (found := re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?)([bkmgtpe]?)", text.lower())):
        raise ValueError("a size is a number, perhaps followed by K, M or G")
    return int(float(found[1]) * (1 << 10 * "bkmgtpe".index(found[2])))
