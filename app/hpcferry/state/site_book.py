"""sites.toml. Our own edits keep its comments and layout."""

import contextlib
import functools
from pathlib import Path

from hpcferry.core.errors import BadInput, Refused
from hpcferry.core.sites import Site, site_from
from hpcferry.core.text import shown
from hpcferry.state import table_edits
from hpcferry.state.toml_file import TomlFile


class SiteBook(TomlFile):
    def __init__(self, home: Path) -> None:
        super().__init__(home, "sites", ("sites",), "Begin each site with a line like [sites.NAME].")

    def all(self) -> list[Site]:
        return [self._site(name, table) for name, table in self.read()["sites"].items()]

    def find(self, name: str) -> Site | None:
        """A mistake in another site's settings does not get in the way."""
        tables = self.read()["sites"]
        return self._site(name, tables[name]) if name in tables else None

    def save(self, site: Site, replacing: str | None) -> None:
        """`replacing` is the name under which it is stored now, if it is."""
        with self.editing() as (stored, change):
            if site.name in stored["sites"] and site.name != replacing:
                raise Refused(f"There is a site {site.name} already.", "Choose another name.")
            if replacing in stored["sites"] and replacing != site.name:
                change(lambda text: table_edits.renamed(text, "sites", str(replacing), site.name))
            change(functools.partial(_with_site, site))

    def bookmark(self, name: str, path: str, wanted: bool) -> None:
        with self.editing() as (stored, change):
            site = self._site(name, stored["sites"].get(name, {}))
            kept = [one for one in site.bookmarks if one != path] + [path] * wanted
            change(functools.partial(_with_site, site_from(name, site.settings() | {"bookmarks": kept})))

    def remove(self, name: str) -> None:
        with self.editing() as (stored, change):
            if name not in stored["sites"]:
                raise Refused(f"There is no saved site {shown(name)}.", "Hosts of the SSH config are removed there.")
            change(lambda text: table_edits.without(text, "sites", name))

    def _site(self, name: str, table: object) -> Site:
        if not isinstance(table, dict):
            raise self.problem(f"“{shown(name)}” is not a site.", self.layout_advice)
        try:
            return site_from(name, table)
        except BadInput as error:
            raise self.problem(f"site {shown(name[:100])}: {error.message}", error.advice) from error


def _with_site(site: Site, text: str) -> str:
    return table_edits.with_values(text, "sites", site.name, site.settings(), functools.partial(_is_default, site.name))


def _is_default(name: str, key: str, value: object) -> bool:
    with contextlib.suppress(BadInput):
        return not site_from(name, {key: value}).settings()
    return False
