"""Reads and edits sites.toml. An edit keeps the comments and the layout of the file."""

import contextlib
import functools
from pathlib import Path

from hpcferry.config import table_edits
from hpcferry.config.toml_file import TomlFile
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.sites.kinds import settings_of, site_from
from hpcferry.model.sites.site import KIND_SETTING, Site
from hpcferry.model.text import shown


class SiteBook(TomlFile):
    def __init__(self, home: Path) -> None:
        super().__init__(home, "sites", ("sites",), "Begin each site with a line like [sites.NAME].")

    def all(self) -> list[Site]:
        return [self._site(name, table) for name, table in self.read()["sites"].items()]

    def find(self, name: str) -> Site | None:
        """Returns the saved site with this name, or None. A mistake in another site's settings causes no error."""
        tables = self.read()["sites"]
        return self._site(name, tables[name]) if name in tables else None

    def save(self, site: Site, replacing: str | None) -> None:
        """Writes the site to the file. `replacing` is the name that the site has there now, or None for a new site."""
        with self.editing() as (stored, change):
            if site.name in stored["sites"] and site.name != replacing:
                raise Refused(f"There is a site {site.name} already.", "Choose another name.")
            if replacing in stored["sites"] and replacing != site.name:
                change(lambda text: table_edits.renamed(text, "sites", str(replacing), site.name))
            change(functools.partial(_with_site, site))

    def bookmark(self, name: str, path: str, wanted: bool) -> None:
        with self.editing() as (stored, change):
            site = self._site(name, stored["sites"].get(name, {}))
            kept = [bookmark for bookmark in site.bookmarks if bookmark != path]
            if wanted:
                kept.append(path)
            change(functools.partial(_with_site, site_from(name, settings_of(site) | {"bookmarks": kept})))

    def remove(self, name: str) -> None:
        with self.editing() as (stored, change):
            if name not in stored["sites"]:
                raise Refused(
                    f"There is no saved site {shown(name)}.", "To remove a host of your SSH config, edit that file."
                )
            change(lambda text: table_edits.without(text, "sites", name))

    def _site(self, name: str, table: object) -> Site:
        if not isinstance(table, dict):
            raise self.problem(f"“{shown(name)}” is not a site.", self.layout_advice)
        try:
            return site_from(name, table)
        except BadInput as error:
            raise self.problem(f"site {shown(name[:100])}: {error.message}", error.advice) from error


def _with_site(site: Site, text: str) -> str:
    return table_edits.with_values(text, "sites", site.name, settings_of(site), functools.partial(_is_default, site))


def _is_default(site: Site, key: str, value: object) -> bool:
    """Returns whether a line in the file only states a default of this kind of site."""
    with contextlib.suppress(BadInput):
        required = {KIND_SETTING: site.kind} | {key: text for key, text in site.settings().items() if key == "url"}
        with_only_this_line = site_from(site.name, required | {key: value})
        return with_only_this_line.kind == site.kind and with_only_this_line.settings().keys() <= required.keys()
    return False
