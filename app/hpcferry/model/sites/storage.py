"""A center's storage areas, the free space in them, and the presets that describe centers."""

import enum
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.sites.kinds import kind_of, site_from
from hpcferry.model.sites.site import Site
from hpcferry.model.text import counted, shown, size_text, time_text
from hpcferry.model.units.durations import DAY

UNTESTED_PRESET_NOTE = "This preset is from public pages, and has not been tried at the center."


class AreaKind(enum.Enum):
    """The kinds of storage area, ordered from the most valuable data to the least valuable."""

    HOME = "home"
    PROJECT = "project"
    WORK = "work"
    BUCKET = "bucket"  # never proposed as a destination, since a bucket may be public
    WORKSPACE = "workspace"
    TAPE = "tape"
    SCRATCH = "scratch"


@dataclass(frozen=True)
class AreaRule:
    title: str
    path: str  # may contain variables of the login shell, such as $WORK
    kind: AreaKind
    purge: str = ""
    purge_days: int = 0
    purge_by_time: bool = False  # True if the purge is known to use the modification time, which a copy keeps


@dataclass(frozen=True)
class Preset:
    key: str
    title: str
    page: str
    site: Mapping[str, object]
    checklist: tuple[str, ...] = ()
    areas: tuple[AreaRule, ...] = ()
    workspace_filesystem: str = ""
    workspace_days: int = 30
    # Maps the key of another preset to two reference rates in Mbit/s: to that center, and from that center.
    reference_mbit: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    placeholder: str = ""  # a word in the site's URL that each user must replace, such as TENANCY

    @property
    def kind(self) -> type[Site]:
        return kind_of(self.site)

    @property
    def address_text(self) -> str:
        return str(self.site.get("url") or self.site.get("host", ""))

    def url_with(self, own_word: str) -> str:
        """Returns the URL with the user's own word in place of the placeholder."""
        return self.address_text.replace(self.placeholder, own_word)

    def site_named(self, name: str, own_settings: Mapping[str, object]) -> Site:
        """Returns a site with the preset's settings, and with the user's own where there are any."""
        settings = {**self.site, **own_settings, "preset": self.key}
        if self.placeholder and self.placeholder in str(settings["url"]):
            raise BadInput(
                f"The URL of this site depends on your {self.placeholder.lower()}.",
                f"Give the URL {shown(self.address_text)}, with yours in place of {self.placeholder}.",
            )
        return site_from(name, settings)


@dataclass(frozen=True)
class Area:
    place: Location
    rule: AreaRule
    expires: float | None = None
    problem: str = ""  # why the area cannot be reached

    @property
    def is_purged(self) -> bool:
        return self.rule.kind in (AreaKind.SCRATCH, AreaKind.WORKSPACE) or bool(self.rule.purge)

    @property
    def label(self) -> str:
        if self.expires:
            return f"{self.rule.title}, until {time_text(self.expires)[:10]}"
        return self.rule.title + (", purged" if self.is_purged else "")

    def warnings(self, oldest: float) -> list[str]:
        """Returns warnings about storing data in this area. `oldest` is the oldest modification time in that data."""
        rule = self.rule
        found = []
        if self.expires:
            found.append(f"{rule.title} expires on {time_text(self.expires)[:10]}. Do not keep your only copy there.")
        elif self.is_purged:
            found.append(
                f"{rule.title} is purged: the center deletes old files there. "
                f"Do not keep your only copy in it. {rule.purge}".strip()
            )
        purges_old_files = rule.purge_by_time or rule.purge_days
        if purges_old_files and oldest < time.time() - DAY * (rule.purge_days or 30):
            verb = "deletes" if rule.purge_by_time else "may delete"
            found.append(
                f"Copies keep their modification times, and the oldest is from {time_text(oldest)[:10]}. "
                f"The center {verb} such old files first."
            )
        return found


@dataclass(frozen=True)
class FreeSpace:
    """The free space and the remaining quota at one place."""

    disk: str  # places that share their free space have the same value
    free_bytes: int | None
    free_files: int | None = None
    quota_bytes: int | None = None  # the part of the quota that is still unused
    quota_files: int | None = None
    quota_known: bool = False
    quota_limit: int | None = None  # the whole quota, in bytes

    def shortfalls(self, size: int, files: int) -> list[str]:
        """Returns a message for each limit that this many bytes and files would exceed."""
        found = []
        for what, left in (("free", self.free_bytes), ("left of your quota", self.quota_bytes)):
            if left is not None and size > left:
                found.append(f"{size_text(size)} will not fit: only {size_text(max(0, left))} is {what}.")
        for what, left in (("the disk", self.free_files), ("your quota", self.quota_files)):
            if left is not None and files > left:
                found.append(f"{counted(files, 'file')} will not fit: {what} allows only {max(0, left):,} more.")
        return found

    def __str__(self) -> str:
        free = "The free space is unknown" if self.free_bytes is None else f"{size_text(self.free_bytes)} is free"
        if self.quota_bytes is not None:
            return f"{free}, and {size_text(max(0, self.quota_bytes))} is left of your quota."
        return (
            f"{free}. No quota limits the size of your data."
            if self.quota_known
            else f"{free}. HPC Ferry could not find out whether a quota limits you to less. "
            "If in doubt, ask the center."
        )


@dataclass(frozen=True)
class AreaUse:
    area: Area
    space: FreeSpace | None  # None if it was not measured
    measured: float


def reference_rate(source: Preset | None, destination: Preset | None) -> float | None:
    """Returns the best rate that the presets give for a direct transfer, in bytes per second."""
    if not (source and destination):
        return None
    noted_at_source = source.reference_mbit.get(destination.key, ())[:1]
    noted_at_destination = destination.reference_mbit.get(source.key, ())[1:]
    rates = (*noted_at_source, *noted_at_destination)
    return max(rates) * 1e6 / 8 if rates else None
