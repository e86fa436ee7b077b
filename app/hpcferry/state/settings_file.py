"""settings.toml: the cache, and the commands of each VPN."""

import dataclasses
from pathlib import Path
from typing import Any

import tomlkit

from hpcferry.core.errors import BadInput, Refused
from hpcferry.core.settings import Settings, Vpn, parse_cache_limit
from hpcferry.core.text import shown
from hpcferry.state import table_edits
from hpcferry.state.toml_file import TomlFile

_CACHE: dict[str, type] = {"folder": str, "limit": str}
_VPN = {"connect": str, "disconnect": str, "automatic": bool}
_WORDS = {"true": True, "yes": True, "false": False, "no": False}


class SettingsFile(TomlFile):
    def __init__(self, home: Path) -> None:
        super().__init__(home, "settings", ("cache", "vpns"), "Begin each part with [cache] or [vpns.NAME].")

    def load(self) -> Settings:
        stored = self.read()
        cache = self._checked("[cache]", stored["cache"], _CACHE)
        vpns = {name: Vpn(name, **self._checked(f"VPN {name}", one, _VPN)) for name, one in stored["vpns"].items()}
        try:
            if cache.get("limit"):
                parse_cache_limit(cache["limit"])
        except BadInput as error:
            raise self.problem(error.message, error.advice) from error
        return Settings(cache.get("folder", ""), cache.get("limit", ""), vpns)

    def _checked(self, where: str, table: object, kinds: dict[str, type]) -> dict[str, Any]:
        if not isinstance(table, dict):
            raise self.problem(f"{shown(where[:100])} is not a table.", self.layout_advice)
        found: dict[str, Any] = {}
        for typed, value in table.items():
            if not (kind := kinds.get(key := typed.strip().lower())):
                message = f"{shown(where[:100])} has no setting “{shown(typed[:100])}”."
                raise self.problem(message, f"There are: {', '.join(kinds)}.")
            text = str(value).strip() if isinstance(value, str | int) else None
            found[key] = _WORDS.get(str(text).lower()) if kind is bool else text
            if found[key] is None:
                wanted = "true or false" if kind is bool else "text in quotes"
                raise self.problem(f"“{key}” of {shown(where[:100])} must be {wanted}.", "Correct it.")
        return found

    def set_cache(self, folder: str, limit: str) -> None:
        if limit:
            parse_cache_limit(limit)

        def edit(text: str) -> str:
            document = tomlkit.parse(text)
            table = document.setdefault("cache", {})
            spelled = {typed.strip().lower(): typed for typed in table}
            for key, value in (("folder", folder), ("limit", limit)):
                if value or key in spelled:
                    table[spelled.get(key, key)] = value
            return tomlkit.dumps(document)

        with self.editing() as (_, change):
            change(edit)

    def save_vpn(self, vpn: Vpn) -> None:
        if not vpn.name:
            raise BadInput("A VPN needs a name.", "Use the one that its sites name.")
        wanted = {key: value for key, value in dataclasses.asdict(vpn).items() if value and key != "name"}
        with self.editing() as (_, change):
            name = self.load().vpn(vpn.name).name
            change(lambda text: table_edits.with_values(text, "vpns", name, wanted, lambda key, value: not value))

    def remove_vpn(self, name: str) -> None:
        with self.editing() as (stored, change):
            if (name := self.load().vpn(name).name) not in stored["vpns"]:
                raise Refused(f"There are no commands for a VPN {shown(name)}.", "“hpcferry vpns” lists them.")
            change(lambda text: table_edits.without(text, "vpns", name))
