"""A migration's plan, which people may edit, and its progress, which is kept apart from it."""

import datetime
import functools
import hashlib
import json
import os
import posixpath
import secrets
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
from hpcferry.model.migration.plan import MigrationPlan, Part
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.model.settings import checked_name, checked_table, choice_in
from hpcferry.model.sites.storage import AreaKind
from hpcferry.model.text import shown

T = TypeVar("T")

VERSION = 2  # of the progress file
_TOP: dict[str, type] = {"from": list, "to": str, "closes": str, "route": str, "dismissed_links": list}
_PART: dict[str, type] = {
    **dict.fromkeys(("source", "kind", "destination", "dotfiles", "order"), str),
    **dict.fromkeys(("leave_out", "archives"), list),
    "skip": bool,
}


class PlanFile(TomlFile):
    def __init__(self, home: Path, path: Path) -> None:
        layout = "Begin with [migration], and each storage area with [areas.NAME]."
        super().__init__(home, "migration", ("migration", "areas"), layout, path)

    def load(self) -> MigrationPlan:
        stored, where = self.read(), "[migration]"
        try:
            dated = {
                key: str(one) if isinstance(one, datetime.date) else one for key, one in stored["migration"].items()
            }
            top, parts = checked_table(dated, _TOP), []
            closes, route = _day(top.get("closes", "")), choice_in(top, "route", Route.AUTO)
            old, new = (
                tuple(str(SiteName.parse(name)) for name in names if name)
                for names in (top.get("from", ()), [top.get("to")])
            )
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
                # Loading strips spaces from the end of a text, so a slash protects a name that ends in one.
                values["dismissed_links"] = [one if one == one.rstrip() else f"{one}/" for one in plan.dismissed_links]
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
                        is_default=lambda _, one: not one,
                    )
                )


def _day(text: str) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(text[:10]) if text else None
    except ValueError:
        raise BadInput(f"“{shown(text[:50])}” is not a day.", "Write it as year-month-day, like 2027-03-31.") from None


def _dismissed_link(text: str) -> str:
    place = Location.parse(text)
    if not (place.site and place.path.startswith(b"/") and place.path.strip(b"/")):
        raise BadInput(
            f"“{shown(text[:100])}” in “dismissed_links” is not a site with a whole path.",
            'Give the place that the link leads to, like "fau:/lustre/me".',
        )
    return str(Location(place.site, posixpath.normpath(place.path)))


def _inside(texts: tuple[str, ...]) -> tuple[bytes, ...]:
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
        raise BadInput("It needs a “source”, and each place needs its site.", 'Write them like "fau:/home/hpc/me".')
    if not (order := given.get("order", "999999")).isdecimal():
        raise BadInput("“order” must be a whole number.", "The lowest is sent first.")
    lists: dict[str, Any] = {key: _inside(given.get(key, ())) for key in ("leave_out", "archives")}
    kind = choice_in(given, "kind", AreaKind.WORK)
    return int(order[:9]), Part(checked_name(name), kind=kind, skip=given.get("skip", False), **{**lists, **places})


def _settings(order: int, part: Part) -> dict[str, object]:
    given = {
        "order": order,
        "kind": part.kind.value,
        **{
            key: place and typed_place(place)
            for key in ("source", "destination", "dotfiles")
            for place in [getattr(part, key)]
        },
        **{
            key: [typed_place(Location(None, path)) for path in getattr(part, key)] for key in ("leave_out", "archives")
        },
        "skip": part.skip,
    }
    return {key: value for key, value in given.items() if value}


class ProgressFile:
    """It goes by the plan's path. Every method blocks."""

    def __init__(self, home: Path, plan: Path) -> None:
        self.path = home / "migrations" / f"{hashlib.sha256(os.fsencode(plan)).hexdigest()[:16]}.json"
        self._findings = self.path.with_suffix(".findings")  # They can be large, and change rarely.

    def load(self) -> MigrationProgress:
        try:
            stored = json.loads(self.path.read_bytes())
            if (version := stored.pop("version")) > VERSION:
                raise Refused(f"{shown(str(self.path))} is from a newer HPC Ferry.", "Update this one to use it.")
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
        """Returns what the last proof found, or None if that cannot be read. A new proof then finds it again."""
        try:
            stored = json.loads(self._findings.read_bytes())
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
            draft.replace(path)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise Refused(f"{shown(str(path))} cannot be written: {error.strerror}.", "Make room there.") from error
