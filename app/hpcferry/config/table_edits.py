"""Changes the text of a TOML file so that its comments stay where they are.

tomlkit treats the comments above a table as the end of the previous table, and moves or drops them with that table.
So this module uses tomlkit only to change values in place and to find lines. Lines are added and removed as text.
"""

import re
import secrets
from collections.abc import Callable, Mapping
from typing import Any

import tomlkit
from tomlkit.items import Table

from hpcferry.model.sites.values import setting_name


def _header(section: str, name: str) -> str:
    return f"[{section}.{tomlkit.key(name).as_string()}]"


def with_values(
    text: str, section: str, name: str, values: Mapping[str, object], is_default: Callable[[str, object], bool]
) -> str:
    """Returns the text with `values` in the table [section.name], which is added if it is missing.

    The table's other keys are removed, except those for which `is_default` is true. Other lists are only emptied.
    """
    document = tomlkit.parse(text)
    wanted = dict(values)
    if (table := document.get(section, {}).get(name)) is None:
        return f"{text.rstrip()}\n\n{_header(section, name)}\n{tomlkit.dumps(wanted)}"
    for key in list(table):
        if (value := wanted.pop(setting_name(key), None)) is not None:
            _set(table, key, value)
        elif isinstance(table[key], list):  # The list stays, because it may hold comments.
            _set(table, key, [])
        elif not is_default(key, table.unwrap()[key]):
            del table[key]
    text = tomlkit.dumps(document)
    if not wanted:
        return text
    if (place := _header_line(text, section, name)) is None:
        table.update(wanted)
        return tomlkit.dumps(document)
    lines = text.split("\n")
    body = table.as_string()
    body_lines = len(body.removesuffix("\n").split("\n")) if body else 0
    end = place + 1 + body_lines
    while _is_blank_or_comment(lines[min(end, len(lines)) - 1]):  # Such lines belong to the next table.
        end -= 1
    return "\n".join([*lines[:end], tomlkit.dumps(wanted).rstrip("\n"), *(lines[end:] or [""])])


def _is_blank_or_comment(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _set(table: Any, key: str, value: object) -> None:
    present = table[key]
    if isinstance(present, list) and isinstance(value, list):
        # A list is changed entry by entry, because each entry may have a comment.
        for gone in [entry for entry in present if entry not in value]:
            present.remove(gone)
        present.extend([entry for entry in value if entry not in present])
        if list(present) == value:
            return
    if present != value:
        table[key] = value


def _header_line(text: str, section: str, name: str) -> int | None:
    """Returns the index of the table's header line, or None if the table is written inline or with dotted keys."""
    document = tomlkit.parse(text)
    mark = secrets.token_hex(8)
    tables: Any = document[section]
    if isinstance(table := tables[name], Table):
        table.trivia.comment = f"#{mark}"
    return next((place for place, line in enumerate(tomlkit.dumps(document).split("\n")) if mark in line), None)


def renamed(text: str, section: str, old: str, new: str) -> str:
    """Returns the text with the table renamed. A table with no header line is removed, for the caller to add again."""
    if (place := _header_line(text, section, old)) is None:
        return without(text, section, old)
    lines = text.split("\n")
    lines[place] = re.sub(r"\[.*?\](?=\s*(#|$))", lambda _: _header(section, new), lines[place], count=1)
    return "\n".join(lines)


def without(text: str, section: str, name: str) -> str:
    document = tomlkit.parse(text)
    place = _header_line(text, section, name)
    tables: Any = document[section]
    if place is None:
        del tables[name]
        return tomlkit.dumps(document)
    for key in list(tables[name]):
        del tables[name][key]
    lines = tomlkit.dumps(document).split("\n")
    follows_blank_line = place > 0 and not lines[place - 1].strip()
    start = place - 1 if follows_blank_line else place
    return "\n".join(lines[:start] + lines[place + 1 :])
