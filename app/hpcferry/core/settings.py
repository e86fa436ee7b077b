"""The settings of the hop route: its cache, and how to switch each VPN."""

from dataclasses import dataclass, field

from hpcferry.core.errors import BadInput
from hpcferry.core.sizes import parse_size
from hpcferry.core.text import size_text

SMALLEST_CACHE = 256 << 10


@dataclass(frozen=True)
class Vpn:
    name: str
    connect: str = ""
    disconnect: str = ""
    automatic: bool = False  # else the commands run only on a click


@dataclass(frozen=True)
class VpnPreset:
    key: str
    title: str
    asks_for: str  # what stands for {profile} in the commands
    connect: str
    disconnect: str
    note: str = ""


@dataclass(frozen=True)
class Settings:
    cache_folder: str = ""
    cache_limit: str = ""  # as it was typed
    vpns: dict[str, Vpn] = field(default_factory=dict)

    def vpn(self, name: str) -> Vpn:
        return next((one for key, one in self.vpns.items() if key.casefold() == name.casefold()), Vpn(name))


def parse_cache_limit(text: str) -> int:
    if (size := parse_size(text)) < SMALLEST_CACHE:
        raise BadInput(f"A cache of {size_text(size)} is too small.", "Give it with a unit, such as 20 GB.")
    return size
