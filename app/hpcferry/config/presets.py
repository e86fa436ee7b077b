"""Reads the presets of centers. A preset in the user's `centers` folder replaces a built-in preset of the same name."""

import re
from pathlib import Path
from typing import Any

from hpcferry.config.toml_file import TomlFile
from hpcferry.model.errors import BadInput
from hpcferry.model.settings import checked_table, choice_in
from hpcferry.model.sites.kinds import site_from
from hpcferry.model.sites.storage import AreaKind, AreaRule, Preset
from hpcferry.model.sites.values import setting_name
from hpcferry.model.text import shown
from hpcferry.system.shipped import resource

_CENTER: dict[str, type] = {
    **dict.fromkeys(("title", "page", "workspace_filesystem", "workspace_days", "placeholder"), str),
    "checklist": list,
}
_AREA: dict[str, type] = {**dict.fromkeys(("path", "kind", "purge", "purge_days"), str), "purge_by_time": bool}
_LAYOUT = "Begin each part with [center], [site], [areas.TITLE] or [reference_mbit]."


class Presets:
    """Finds presets by reading their files. Every method blocks."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def _files(self) -> dict[str, Path]:
        folders = resource("centers"), self._home / "centers"
        return {file.stem: file for folder in folders for file in sorted(folder.glob("*.toml"))}

    def all(self) -> list[Preset]:
        return sorted((self._read(file) for file in self._files().values()), key=lambda preset: preset.title.casefold())

    def find(self, key: str) -> Preset | None:
        file = self._files().get(key) if key else None
        return self._read(file) if file else None

    def named(self, key: str) -> Preset:
        if not (preset := self.find(key.strip().lower())):
            raise BadInput(
                f"There is no preset “{shown(key[:50])}”.", f"The choices are: {shown(', '.join(self._files()))}."
            )
        return preset

    def _read(self, path: Path) -> Preset:
        file = TomlFile(self._home, "preset", ("center", "site", "areas", "reference_mbit"), _LAYOUT, path)
        stored = file.read()
        try:
            center = checked_table(stored["center"], _CENTER)
            has_page = re.match(r"https?://", center.get("page", ""))
            site = {setting_name(key): value for key, value in stored["site"].items()}
            if not (center.get("title") and has_page and ("host" in site or "url" in site)):
                raise BadInput(
                    "A required setting is missing.",
                    "Give [center] a title and a page (https://…), and [site] a host or a url.",
                )
            site_from("site", stored["site"])  # only to check the settings
            if (word := center.get("placeholder")) and not (word.isalpha() and word in str(site.get("url", ""))):
                raise BadInput("Its placeholder is not a word in the site's url.", "Write it the same way in both.")
            areas = tuple(_area(title, table) for title, table in stored["areas"].items())
            rates = checked_table(stored["reference_mbit"], dict.fromkeys(stored["reference_mbit"], list))
            center |= {"title": shown(center["title"]), "workspace_days": _number(center.get("workspace_days", "30"))}
            references = {key: tuple(map(_number, values)) for key, values in rates.items()}
        except BadInput as error:
            raise file.problem(error.message, error.advice) from error
        return Preset(path.stem, site=site, areas=areas, reference_mbit=references, **center)


def _area(title: str, table: object) -> AreaRule:
    given = checked_table(table, _AREA)
    if not given.get("path", "").startswith(("/", "$")):
        raise BadInput(f"The area {shown(title[:50])} has no path.", "Write it like /scratch/$USER or $WORK.")
    rest: dict[str, Any] = {
        "kind": choice_in(given, "kind", AreaKind.WORK),
        "purge_days": _number(given.get("purge_days", "0")),
    }
    return AreaRule(shown(title), **given | rest)


def _number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise BadInput(f"“{shown(text[:50])}” is not a whole number.", "Use only digits.")
    return int(text)
