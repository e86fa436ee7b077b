"""Changing the text of a TOML file so that its comments stay where they are.

tomlkit counts the comments above a table as the end of the table before it, and moves or drops them with that one.
So it only changes values in place and finds lines; lines are added and removed as text.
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
    """Other keys are removed, unless they spell out a default."""
    document, wanted = tomlkit.parse(text), dict(values)
    if (table := document.get(section, {}).get(name)) is None:
        return f"{text.rstrip()}\n\n{_header(section, name)}\n{tomlkit.dumps(wanted)}"
    for key in list(table):
        if (value := wanted.pop(setting_name(key), None)) is not None:
            _set(table, key, value)
        elif isinstance(table[key], list):  # it may hold comments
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
    end = place + 1 + len(table.as_string().removesuffix("\n").split("\n")) * bool(table.as_string())
    while not lines[min(end, len(lines)) - 1].strip() or lines[min(end, len(lines)) - 1].lstrip().startswith("#"):
        end -= 1
    return "\n".join([*lines[:end], tomlkit.dumps(wanted).rstrip("\n"), *(lines[end:] or [""])])


def _set(table: Any, key: str, value: object) -> None:
    present = table[key]
    if isinstance(present, list) and isinstance(value, list):  # entry by entry, since each may have a comment
        for gone in [one for one in present if one not in value]:
            present.remove(gone)
        present.extend([one for one in value if one not in present])
        if list(present) == value:
            return
    if present != value:
        table[key] = value


def _header_line(text: str, section: str, name: str) -> int | None:
    """None if the table is written inline, or with dotted keys."""
    document, mark = tomlkit.parse(text), secrets.token_hex(8)
    tables: Any = document[section]
    if isinstance(table := tables[name], Table):
        table.trivia.comment = f"#{mark}"
    return next((place for place, line in enumerate(tomlkit.dumps(document).split("\n")) if mark in line), None)


def renamed(text: str, section: str, old: str, new: str) -> str:
    if (place := _header_line(text, section, old)) is None:
        return without(text, section, old)
    lines = text.split("\n")
    lines[place] = re.sub(r"\[.*?\](?=\s*(#|$))", lambda _: _header(section, new), lines[place], count=1)
    return "\n".join(lines)


def without(text: str, section: str, name: str) -> str:
    document, place = tomlkit.parse(text), _header_line(text, section, name)
    tables: Any = document[section]
    if place is None:
        del tables[name]
        return tomlkit.dumps(document)
    for key in list(tables[name]):
        del tables[name][key]
    lines = tomlkit.dumps(document).split("\n")
    start = place - (place > 0 and not lines[place - 1].strip())
    return "\n".join(lines[:start] + lines[place + 1 :])
