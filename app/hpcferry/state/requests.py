"""A request as the journal holds it. Paths are Latin-1, which maps each byte to one character."""

import dataclasses
import json
from typing import Any

from hpcferry.core.conflicts import OnConflict
from hpcferry.core.direct import Way
from hpcferry.core.filters import Rules
from hpcferry.core.jobs import Action, Request, Route, Verify
from hpcferry.core.locations import Location


def encode(request: Request) -> str:
    return json.dumps(dataclasses.asdict(request), default=_plain)


def _plain(value: Any) -> object:
    return value.decode("latin-1") if isinstance(value, bytes) else value.value


def _rules(stored: dict[str, Any]) -> Rules:
    return Rules(tuple(stored.pop("exclude")), **stored)


def decode(text: str) -> Request:
    """A field that an earlier release did not store takes its default."""
    readers: dict[str, Any] = {
        "action": Action,
        "sources": lambda sources: tuple(source.encode("latin-1") for source in sources),
        "destination": lambda place: Location(place["site"], place["path"].encode("latin-1")),
        "verify": Verify,
        "on_conflict": OnConflict,
        "excludes": tuple,
        "route": Route,
        "way": lambda way: way and Way(way),
        "rules": _rules,
        "filter_sets": tuple,
        "set_rules": lambda sets: tuple(map(_rules, sets)),
        "target_name": lambda name: name.encode("latin-1"),
    }
    return Request(**{key: readers[key](value) if key in readers else value for key, value in json.loads(text).items()})
