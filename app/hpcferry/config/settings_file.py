"""Reads and edits settings.toml: the cache, bandwidth, VPNs, filters, hooks and the editor."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from hpcferry.config import table_edits
from hpcferry.config.toml_file import TomlFile
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.jobs.filters import LIMITS, Filter, Rules
from hpcferry.model.jobs.pace import Bandwidth
from hpcferry.model.settings import (
    Hook,
    OnClose,
    Settings,
    Theme,
    Vpn,
    checked_name,
    checked_table,
    choice_in,
    parse_cache_limit,
)
from hpcferry.model.sites.values import setting_name
from hpcferry.model.text import shown

_CACHE: dict[str, type] = {"folder": str, "limit": str}
_VPN = {"connect": str, "disconnect": str, "automatic": bool}
_FILTER: dict[str, type] = {"exclude": list, **dict.fromkeys(LIMITS, str)}
_HOOKS: dict[str, type] = {hook.value: str for hook in Hook}


class SettingsFile(TomlFile):
    def __init__(self, home: Path) -> None:
        advice = (
            "Begin each part with [window], [cache], [bandwidth], [hooks], [editor], [vpns.NAME] or [filters.NAME]."
        )
        super().__init__(
            home, "settings", ("window", "cache", "bandwidth", "vpns", "filters", "hooks", "editor"), advice
        )

    def load(self) -> Settings:
        stored = self.read()
        settings = Settings()
        with self._in("[cache]"):
            cache = checked_table(stored["cache"], _CACHE)
            if cache.get("limit"):
                parse_cache_limit(cache["limit"])
        for name, table in stored["vpns"].items():
            with self._in(f"VPN {name}"):
                settings.vpns[name] = Vpn(name, **checked_table(table, _VPN))
        for name, table in stored["filters"].items():
            with self._in(f"filter {name}"):
                rules = Rules(**checked_table(table, _FILTER))
                settings.filters[name] = rules
                Filter([rules], 0)  # only to check the rules
        with self._in("[hooks]"):
            settings.hooks.update(
                {Hook(key): line for key, line in checked_table(stored["hooks"], _HOOKS).items() if line}
            )
        with self._in("[bandwidth]"):
            bandwidth = Bandwidth(**checked_table(stored["bandwidth"], {"limit": str, "hours": str}))
        with self._in("[window]"):
            window = checked_table(stored["window"], {"theme": str, "on_close": str})
            theme = choice_in(window, "theme", Theme.SYSTEM)
            on_close = choice_in(window, "on_close", OnClose.ASK)
        with self._in("[editor]"):
            editor = checked_table(stored["editor"], {"command": str}).get("command", "")
        return dataclasses.replace(
            settings,
            cache_folder=cache.get("folder", ""),
            cache_limit=cache.get("limit", ""),
            editor=editor,
            bandwidth=bandwidth,
            theme=theme,
            on_close=on_close,
        )

    @contextlib.contextmanager
    def _in(self, where: str) -> Iterator[None]:
        """Adds the file's path and `where` to the message of any `BadInput` that the block raises."""
        try:
            yield
        except BadInput as error:
            raise self.problem(f"{shown(where[:100])}: {error.message}", error.advice) from error

    def set_cache(self, folder: str, limit: str) -> None:
        if limit:
            parse_cache_limit(limit)
        self.set_values("cache", {"folder": folder, "limit": limit})

    def set_values(self, section: str, values: dict[str, str]) -> None:
        def edit(text: str) -> str:
            document = tomlkit.parse(text)
            table = document.setdefault(section, {})
            spelled = {setting_name(typed): typed for typed in table}
            for key, value in values.items():
                if value or key in spelled:
                    table[spelled.get(key, key)] = value
            return tomlkit.dumps(document)

        if values:
            with self.editing() as (_, change):
                change(edit)

    def save_filter(self, name: str, rules: Rules) -> None:
        Filter([rules], 0)  # only to check the rules
        checked_name(name)
        with self.editing() as (_, change):
            change(
                lambda text: table_edits.with_values(
                    text, "filters", name, rules.settings(), lambda _, value: not value
                )
            )

    def remove_filter(self, name: str) -> None:
        with self.editing() as (stored, change):
            if name not in stored["filters"]:
                self.load().filter(name)  # This raises an error that lists the known filters.
            change(lambda text: table_edits.without(text, "filters", name))

    def save_vpn(self, vpn: Vpn) -> None:
        if not vpn.name:
            raise BadInput("A VPN needs a name.", "Use the name that the sites have as their VPN.")
        wanted = {key: value for key, value in dataclasses.asdict(vpn).items() if value and key != "name"}
        with self.editing() as (_, change):
            name = self.load().vpn(vpn.name).name
            change(lambda text: table_edits.with_values(text, "vpns", name, wanted, lambda key, value: not value))

    def remove_vpn(self, name: str) -> None:
        with self.editing() as (stored, change):
            name = self.load().vpn(name).name
            if name not in stored["vpns"]:
                raise Refused(f"There are no commands for a VPN {shown(name)}.", "“hpcferry vpns” lists them.")
            change(lambda text: table_edits.without(text, "vpns", name))
