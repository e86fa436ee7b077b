"""What settings.toml holds, and how the tables of such files are checked."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hpcferry.model.errors import BadInput
from hpcferry.model.jobs.filters import Rules
from hpcferry.model.jobs.pace import Bandwidth
from hpcferry.model.sites.values import setting_name
from hpcferry.model.text import shown, size_text
from hpcferry.model.units.sizes import parse_size

Choice = TypeVar("Choice", bound=enum.Enum)

SMALLEST_CACHE = 256 << 10


_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


class Hook(enum.Enum):
    FINISHED = "finished"
    FAILED = "failed"
    OUT_OF_SPACE = "out_of_space"
    NEED_NETWORK = "need_network"


class Theme(enum.Enum):
    SYSTEM = "system"
    LIGHT = "light"
    DARK = "dark"


class OnClose(enum.Enum):
    """What happens when the user closes the window while transfers are running."""

    ASK = "ask"
    TRAY = "tray"
    QUIT = "quit"


@dataclass(frozen=True)
class Vpn:
    name: str
    connect: str = ""
    disconnect: str = ""
    automatic: bool = False  # if False, the commands run only when the user clicks


@dataclass(frozen=True)
class VpnPreset:
    key: str
    title: str
    asks_for: str  # what the user must enter to replace {profile} in the commands
    connect: str
    disconnect: str
    note: str = ""


@dataclass(frozen=True)
class Settings:
    cache_folder: str = ""
    cache_limit: str = ""  # as the user typed it
    vpns: dict[str, Vpn] = field(default_factory=dict)
    filters: dict[str, Rules] = field(default_factory=dict)
    hooks: dict[Hook, str] = field(default_factory=dict)
    editor: str = ""
    theme: Theme = Theme.SYSTEM
    on_close: OnClose = OnClose.ASK
    bandwidth: Bandwidth = field(default_factory=Bandwidth)

    def filter(self, name: str) -> Rules:
        if name not in self.filters:
            known = (
                f"The choices are: {shown(', '.join(self.filters))}."
                if self.filters
                else "Make one with “hpcferry filters set”."
            )
            raise BadInput(f"There is no filter “{shown(name[:100])}”.", known)
        return self.filters[name]

    def vpn(self, name: str) -> Vpn:
        return next((vpn for key, vpn in self.vpns.items() if key.casefold() == name.casefold()), Vpn(name))


def parse_cache_limit(text: str) -> int:
    if (size := parse_size(text)) < SMALLEST_CACHE:
        raise BadInput(f"A cache of {size_text(size)} is too small.", "Give it with a unit, such as 20 GB.")
    return size


def checked_name(name: str) -> str:
    if not 0 < len(name) <= 100 or name != name.strip() or not name.isprintable():
        raise BadInput(f"“{shown(name[:100])}” cannot be a name.", "Use up to 100 ordinary characters.")
    return name


def checked_table(table: object, kinds: Mapping[str, type]) -> dict[str, Any]:
    """Checks a table against the types in `kinds`, and returns its cleaned values.

    A value is text, true or false, or a list of texts. A single text is accepted in place of a list.
    """
    if not isinstance(table, dict):
        raise BadInput("It is not a section.", "Write its name in square brackets, on a line of its own.")
    found: dict[str, Any] = {}
    for typed, value in table.items():
        key = setting_name(typed)
        kind = kinds.get(key)
        if not kind:
            raise BadInput(f"It has no setting “{shown(typed[:100])}”.", f"The choices are: {', '.join(kinds)}.")
        values = value if kind is list and isinstance(value, list) else [value]
        texts = [str(item) for item in values if isinstance(item, str | int) and "\0" not in str(item)]
        if key in found or len(texts) < len(values) or (kind is bool and texts[0].strip().lower() not in _BOOLEANS):
            wanted = "true or false" if kind is bool else "text in quotes"
            raise BadInput(f"“{key}” must be {wanted}, and be given once.", "Correct it.")
        if kind is list:
            found[key] = tuple(text if text.endswith("\\ ") else text.strip() for text in texts if text.strip())
        else:
            found[key] = _BOOLEANS[texts[0].strip().lower()] if kind is bool else texts[0].strip()
    return found


def choice_in(given: Mapping[str, Any], key: str, default: Choice) -> Choice:
    try:
        return type(default)(given.get(key, "").lower() or default.value)
    except ValueError:
        known = ", ".join(str(choice.value) for choice in type(default))
        raise BadInput(f"“{key}” cannot be “{shown(given[key][:50])}”.", f"The choices are: {known}.") from None
