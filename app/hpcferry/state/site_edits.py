"""Changing the text of sites.toml so that its comments stay where they are.

tomlkit counts the comments above a table as the end of the table before it, and moves or drops them with that one.
So it only changes values in place and finds lines; lines are added and removed as text.
"""

import contextlib
import re
import secrets
from typing import Any

import tomlkit
from tomlkit.items import Table

from hpcferry.core.errors import BadInput
from hpcferry.core.sites import Site, setting_name, site_from


def _header(name: str) -> str:
    return f"[sites.{tomlkit.key(name).as_string()}]"


def with_settings(text: str, site: Site) -> str:
    document, wanted = tomlkit.parse(text), site.settings()
    if (table := document.get("sites", {}).get(site.name)) is None:
        return f"{text.rstrip()}\n\n{_header(site.name)}\n{tomlkit.dumps(wanted)}"
    for key in list(table):
        if (value := wanted.pop(setting_name(key), None)) is not None:
            _set(table, key, value)
        elif not _is_default(site.name, key, table[key].unwrap()):
            del table[key]
    text = tomlkit.dumps(document)
    if not wanted:
        return text
    if (place := _header_line(text, site.name)) is None:
        table.update(wanted)
        return tomlkit.dumps(document)
    lines = text.split("\n")
    end = place + 1 + len(table.as_string().split("\n")[: -1 if table.as_string().endswith("\n") else None])
    while not lines[min(end, len(lines)) - 1].strip() or lines[min(end, len(lines)) - 1].lstrip().startswith("#"):
        end -= 1
    return "\n".join([*lines[:end], tomlkit.dumps(wanted).rstrip("\n"), *(lines[end:] or [""])])


def _is_default(name: str, key: str, value: object) -> bool:
    with contextlib.suppress(BadInput):
        return not site_from(name, {key: value}).settings()
    return False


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


def _header_line(text: str, name: str) -> int | None:
    """None if the site is written inline, or with dotted keys."""
    document, mark = tomlkit.parse(text), secrets.token_hex(8)
    sites: Any = document["sites"]
    if isinstance(table := sites[name], Table):
        table.trivia.comment = f"#{mark}"
    return next((place for place, line in enumerate(tomlkit.dumps(document).split("\n")) if mark in line), None)


def renamed(text: str, old: str, new: str) -> str:
    if (place := _header_line(text, old)) is None:
        return without(text, old)
    lines = text.split("\n")
    lines[place] = re.sub(r"\[.*?\](?=\s*(#|$))", lambda _: _header(new), lines[place], count=1)
    return "\n".join(lines)


def without(text: str, name: str) -> str:
    document, place = tomlkit.parse(text), _header_line(text, name)
    sites: Any = document["sites"]
    if place is None:
        del sites[name]
        return tomlkit.dumps(document)
    for key in list(sites[name]):
        del sites[name][key]
    lines = tomlkit.dumps(document).split("\n")
    start = place - (place > 0 and not lines[place - 1].strip())
    return "\n".join(lines[:start] + lines[place + 1 :])
