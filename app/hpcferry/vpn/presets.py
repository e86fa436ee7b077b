"""Ready-made commands for common VPN clients."""

import shlex
import subprocess
import sys
import tomllib

from hpcferry.model.errors import BadInput
from hpcferry.model.settings import VpnPreset
from hpcferry.model.text import shown
from hpcferry.system.shipped import resource


def presets() -> list[VpnPreset]:
    """Returns the presets for this operating system."""
    tables = tomllib.loads(resource("vpn-presets.toml").read_text("utf-8"))
    return [VpnPreset(key, **table) for key, table in tables.items() if sys.platform in table.pop("systems")]


def commands(key: str, profile: str) -> tuple[str, str]:
    """Returns a preset's connect command and disconnect command, with the profile filled in."""
    known = {preset.key: preset for preset in presets()}
    if not (preset := known.get(key.strip().lower())):
        raise BadInput(
            f"There is no preset “{shown(key[:50])}” for this system.", f"The choices are: {', '.join(known)}."
        )
    if not (profile := profile.strip()):
        raise BadInput(f"The preset {preset.key} needs {preset.asks_for}.", "Enter that as the profile.")
    word = subprocess.list2cmdline([profile]) if sys.platform == "win32" else shlex.quote(profile)
    return preset.connect.replace("{profile}", word), preset.disconnect.replace("{profile}", word)
