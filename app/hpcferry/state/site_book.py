"""sites.toml, which people may edit. Our own edits keep their comments and layout."""

import contextlib
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from hpcferry.core.errors import BadInput, Refused
from hpcferry.core.sites import Site, site_from
from hpcferry.core.text import shown
from hpcferry.state import site_edits

VERSION = 1
_MAX_BYTES = 1 << 20
_NEW_FILE = f"# HPC Ferry's sites. You may edit this file, and your comments are kept.\nversion = {VERSION}\n"


class SiteBook:
    """Every method blocks. The file is read anew each time, so an edit takes effect at once."""

    def __init__(self, home: Path) -> None:
        self.path = home / "sites.toml"
        self._lock = home / "locks" / "sites"

    def all(self) -> list[Site]:
        return [self._site(name, table) for name, table in self._tables(self._text()).items()]

    def find(self, name: str) -> Site | None:
        """A mistake in another site's settings does not get in the way."""
        tables = self._tables(self._text())
        return self._site(name, tables[name]) if name in tables else None

    def save(self, site: Site, replacing: str | None) -> None:
        """`replacing` is the name under which it is stored now, if it is."""
        with self._editing() as (tables, change):
            if site.name in tables and site.name != replacing:
                raise Refused(f"There is a site {site.name} already.", "Choose another name.")
            if replacing in tables and replacing != site.name:
                change(lambda text: site_edits.renamed(text, str(replacing), site.name))
            change(lambda text: site_edits.with_settings(text, site))

    def bookmark(self, name: str, path: str, wanted: bool) -> None:
        with self._editing() as (tables, change):
            site = self._site(name, tables.get(name, {}))
            kept = [one for one in site.bookmarks if one != path] + [path] * wanted
            change(lambda text: site_edits.with_settings(text, site_from(name, site.settings() | {"bookmarks": kept})))

    def remove(self, name: str) -> None:
        with self._editing() as (tables, change):
            if name not in tables:
                raise Refused(f"There is no saved site {shown(name)}.", "Hosts of the SSH config are removed there.")
            change(lambda text: site_edits.without(text, name))

    def ensure(self) -> Path:
        if not self.path.exists():
            with self._editing():
                pass
        return self.path

    def _problem(self, message: str, advice: str) -> BadInput:
        return BadInput(f"{shown(str(self.path))}: {message}", advice)

    def _site(self, name: str, table: object) -> Site:
        if not isinstance(table, dict):
            raise self._problem(f"“{shown(name)}” is not a site.", "Begin each site with a line like [sites.NAME].")
        try:
            return site_from(name, table)
        except BadInput as error:
            raise self._problem(f"site {shown(name[:100])}: {error.message}", error.advice) from error

    def _bytes(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise self._problem(f"It cannot be read: {error.strerror}.", "Check its permissions.") from error
        if len(data) > _MAX_BYTES:
            raise self._problem("It is larger than 1 MiB.", "Check that this is the right file.")
        return data

    def _text(self) -> str:
        data = self._bytes()
        try:
            return re.sub(r"\r\n?", "\n", data.decode(_encoding(data)))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise self._problem(f"Line {line} is not UTF-8.", "Save the file as UTF-8.") from error

    def _tables(self, text: str) -> dict[str, Any]:
        try:
            stored = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
            advice = "Correct that. Text goes in straight quotes, and a path with backslashes in single ones."
            raise self._problem(f"{shown(str(error))}.", advice) from error
        version, tables = str(stored.pop("version", VERSION)).strip(), stored.pop("sites", {})
        if version != str(VERSION):
            raise self._problem(f"Its version is {shown(version[:20])}, not {VERSION}.", "Update HPC Ferry to use it.")
        if stored or not isinstance(tables, dict):
            stray = shown(next(iter(stored), "sites")[:100])
            raise self._problem(f"“{stray}” is out of place.", "Begin each site with a line like [sites.NAME].")
        return tables

    @contextlib.contextmanager
    def _editing(self) -> Iterator[tuple[dict[str, Any], Callable[[Callable[[str], str]], None]]]:
        text = ""

        def change(edit: Callable[[str], str]) -> None:
            nonlocal text
            text = edit(text)

        try:
            with filelock.FileLock(self._lock, timeout=10):
                old, text = self._bytes(), self._text()
                text = text if text.strip() else _NEW_FILE
                yield self._tables(text), change
                self._write(text, old)
        except OSError as error:
            reason = error.strerror or "another program is changing it"
            raise Refused(f"{shown(str(self.path))} cannot be written: {reason}.", "Nothing was changed.") from error

    def _write(self, text: str, old: bytes) -> None:
        try:
            self._tables(text)
        except BadInput as error:
            raise Refused(
                f"{shown(str(self.path))} cannot be changed as it is laid out.", "Edit it by hand."
            ) from error
        data = (text.replace("\n", "\r\n") if b"\r" in old else text).encode(_encoding(old))
        if len(data) > _MAX_BYTES:
            raise Refused(f"{shown(str(self.path))} would grow past 1 MiB.", "Remove some sites or bookmarks.")
        target = self.path.resolve()  # it may be a link into the user's dotfiles
        draft = target.with_name(f".{target.name}.new")
        try:
            with draft.open("wb") as file:
                draft.chmod(target.stat().st_mode & 0o777 if target.exists() else 0o600)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _encoding(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    return "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "utf-8"
