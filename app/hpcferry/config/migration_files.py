"""The files of a migration: the plan, which people may edit, and a separate file for the progress."""

import datetime
import functools
import hashlib
import json
import os
import posixpath
import re
import secrets
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import tomlkit

from hpcferry.config import table_edits
from hpcferry.config.toml_file import TomlFile
from hpcferry.model import json_values
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location, SiteName
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.saved import typed_place
from hpcferry.model.migration.days import parse_day
from hpcferry.model.migration.plan import MigrationPlan, Part
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.model.settings import checked_name, checked_table, choice_in
from hpcferry.model.sites.storage import AreaKind
from hpcferry.model.text import shown
from hpcferry.system.busy_files import when_free

T = TypeVar("T")

VERSION = 2  # of the progress file
_TOP: dict[str, type] = {"from": list, "to": str, "closes": str, "route": str, "dismissed_links": list}
_PART: dict[str, type] = {
    **dict.fromkeys(("source", "kind", "destination", "dotfiles", "order"), str),
    **dict.fromkeys(("leave_out", "archives"), list),
    "skip": bool,
}
_DAY_WITHOUT_QUOTES = re.compile(r"^([ \t]*closes[ \t]*=[ \t]*)(\w[\w ,./-]{0,40}?)([ \t]*(?:#.*)?)$", re.MULTILINE)


class PlanFile(TomlFile):
    def __init__(self, home: Path, path: Path) -> None:
        layout = "Begin with [migration], and each storage area with [areas.NAME]."
        super().__init__(home, "migration", ("migration", "areas"), layout, path)

    def _text(self) -> str:
        """Puts quotes around a date such as 31.01.2027. TOML takes only the form 2027-01-31 without quotes."""
        return _DAY_WITHOUT_QUOTES.sub(_with_quotes, super()._text())

    def load(self) -> MigrationPlan:
        stored = self.read()
        where = "[migration]"
        try:
            dated = {
                key: str(value) if isinstance(value, datetime.date) else value
                for key, value in stored["migration"].items()
            }
            top = checked_table(dated, _TOP)
            parts = []
            closes = parse_day(top.get("closes", ""))
            route = choice_in(top, "route", Route.AUTO)
            old = _site_names(top.get("from", ()))
            new = _site_names([top.get("to", "")])
            dismissed = tuple(map(_dismissed_link, top.get("dismissed_links", ())))
            for name, table in stored["areas"].items():
                where = f"area {shown(name[:100])}"
                parts.append(_part(name, table))
        except BadInput as error:
            raise self.problem(f"{where}: {error.message}", error.advice) from error
        ordered = tuple(part for _, part in sorted(parts, key=lambda pair: pair[0]))
        new = new or tuple(part.destination.site or "" for part in ordered if part.destination)
        return MigrationPlan(
            old or tuple(dict.fromkeys(part.source.site or "" for part in ordered)),
            new[0] if new else "",
            closes,
            route,
            ordered,
            dismissed,
        )

    def save(self, plan: MigrationPlan) -> None:
        def set_top(text: str) -> str:
            document = tomlkit.parse(text)
            table = document.setdefault("migration", {})
            values = {
                "from": list(plan.old_sites),
                "to": plan.new_site,
                "closes": plan.closes or "",
                "route": plan.route.value,
            }
            if plan.dismissed_links or "dismissed_links" in table:
                # Loading strips spaces from the end of a text, so a name that ends in a space gets a slash after it.
                values["dismissed_links"] = [
                    link if link == link.rstrip() else f"{link}/" for link in plan.dismissed_links
                ]
            table.update({key: value for key, value in values.items() if table.get(key) != value})
            return tomlkit.dumps(document)

        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        with self.editing() as (stored, change):
            change(set_top)
            for name in stored["areas"].keys() - {part.name for part in plan.parts}:
                change(functools.partial(table_edits.without, section="areas", name=name))
            for order, part in enumerate(plan.parts, 1):
                change(
                    functools.partial(
                        table_edits.with_values,
                        section="areas",
                        name=part.name,
                        values=_settings(order, part),
                        is_default=lambda _, value: not value,
                    )
                )


def _site_names(typed: Iterable[str]) -> tuple[str, ...]:
    return tuple(str(SiteName.parse(name)) for name in typed if name)


def _with_quotes(line: re.Match[str]) -> str:
    try:
        tomllib.loads(line[0])
    except tomllib.TOMLDecodeError:
        return f'{line[1]}"{line[2]}"{line[3]}'
    return line[0]


def _dismissed_link(text: str) -> str:
    place = Location.parse(text)
    if not (place.site and place.path.startswith(b"/") and place.path.strip(b"/")):
        raise BadInput(
            f"“{shown(text[:100])}” in “dismissed_links” is not a site with a full path.",
            'Give the location that the link leads to, like "fau:/lustre/me".',
        )
    return str(Location(place.site, posixpath.normpath(place.path)))


def _relative_paths(texts: tuple[str, ...]) -> tuple[bytes, ...]:
    found = tuple(text.encode().removeprefix(b"./").rstrip(b"/") for text in texts)
    if wrong := [path for path in found if not all(map(paths.is_plain_name, path.split(b"/")))]:
        raise BadInput(f"“{shown(wrong[0][:100])}” is not a path inside the source.", "Write it like runs/old.")
    return found


def _part(name: str, table: object) -> tuple[int, Part]:
    given = checked_table(table, _PART)
    places: dict[str, Any] = {
        key: Location.parse(given[key]) for key in ("source", "destination", "dotfiles") if given.get(key)
    }
    if "source" not in places or not all(place.site for place in places.values()):
        raise BadInput(
            "It needs a “source”, and each path must begin with its site.", 'Write them like "fau:/home/hpc/me".'
        )
    if not (order := given.get("order", "999999")).isdecimal():
        raise BadInput("“order” must be a whole number.", "The area with the lowest number is sent first.")
    lists: dict[str, Any] = {key: _relative_paths(given.get(key, ())) for key in ("leave_out", "archives")}
    kind = choice_in(given, "kind", AreaKind.WORK)
    return int(order[:9]), Part(checked_name(name), kind=kind, skip=given.get("skip", False), **{**lists, **places})


def _settings(order: int, part: Part) -> dict[str, object]:
    given = {
        "order": order,
        "kind": part.kind.value,
        "source": typed_place(part.source),
        "destination": typed_place(part.destination) if part.destination else None,
        "dotfiles": typed_place(part.dotfiles) if part.dotfiles else None,
        "leave_out": [typed_place(Location(None, path)) for path in part.leave_out],
        "archives": [typed_place(Location(None, path)) for path in part.archives],
        "skip": part.skip,
    }
    return {key: value for key, value in given.items() if value}


class ProgressFile:
    """The progress of one migration, in a file that is named after the path of the plan. Every method blocks."""

    def __init__(self, home: Path, plan: Path) -> None:
        self.path = home / "migrations" / f"{hashlib.sha256(os.fsencode(plan)).hexdigest()[:16]}.json"
        # The findings have a file of their own, because they can be large and they rarely change.
        self._findings = self.path.with_suffix(".findings")

    def load(self) -> MigrationProgress:
        try:
            stored = json.loads(when_free(self.path.read_bytes))
            if (version := stored.pop("version")) > VERSION:
                raise Refused(
                    f"{shown(str(self.path))} is from a newer HPC Ferry.",
                    "Update HPC Ferry on this computer to use it.",
                )
            progress: MigrationProgress = json_values.revive(MigrationProgress, stored)
        except FileNotFoundError:
            return MigrationProgress(secrets.token_hex(6))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            self.path.replace(self.path.with_suffix(f".damaged-{secrets.token_hex(2)}"))
            return MigrationProgress(secrets.token_hex(6))
        if version < 2 and progress.verdict and progress.verdict.safe:
            progress.verdict = None  # Version 1 did not check for vanished files, changed copies or data behind links.
        return progress

    def save(self, flat: dict[str, Any]) -> None:
        self._write(self.path, flat)

    def load_findings(self, kind: type[T]) -> T | None:
        """Returns the findings of the last proof, or None if they cannot be read. A new proof makes them again."""
        try:
            stored = json.loads(when_free(self._findings.read_bytes))
            findings: T | None = json_values.revive(kind, stored) if stored.pop("version") == VERSION else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None
        return findings

    def save_findings(self, findings: object) -> None:
        self._write(self._findings, json_values.flatten(findings))

    def _write(self, path: Path, flat: dict[str, Any]) -> None:
        draft = self.path.with_suffix(f".{secrets.token_hex(4)}.new")
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            with draft.open("w", encoding="ascii") as file:
                json.dump({"version": VERSION, **flat}, file)
                file.flush()
                os.fsync(file.fileno())
            when_free(lambda: draft.replace(path))
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise Refused(
                f"{shown(str(path))} cannot be written: {error.strerror}.", "Free some space there."
            ) from error
