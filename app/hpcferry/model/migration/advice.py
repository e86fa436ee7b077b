"""Where each part of an account should go, whether it fits, and what its links lead to."""

import collections
import dataclasses
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.plan import MigrationPlan, Part, login_site, to_move
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.model.sites.storage import Area, AreaKind

_MANY_SIBLINGS = 10
_PERMANENT_KINDS = (AreaKind.WORK, AreaKind.PROJECT, AreaKind.HOME)


def propose(part: Part, areas: Sequence[Area], *, is_home: bool) -> Part:
    """Returns the part with a proposed destination, unless the part already has a destination.

    The first choice is an area of the part's own kind, if that kind is permanent. The second choice is any other
    permanent area. The destination is never the new home folder itself.
    """
    wanted = (part.kind, *_PERMANENT_KINDS) if part.kind in _PERMANENT_KINDS else _PERMANENT_KINDS
    usable = [area for area in areas if not (area.problem or area.is_purged)]
    area = next((candidate for kind in wanted for candidate in usable if candidate.rule.kind is kind), None)
    if part.destination or not area:
        return part
    return placed_in(part, area, is_home=is_home)


def placed_in(part: Part, area: Area, *, is_home: bool) -> Part:
    name = re.sub(r"[^\w.-]+", "-", f"from-{part.name}").encode()
    dotfiles = area.place.child(name + b"-dotfiles") if is_home else None
    return dataclasses.replace(part, destination=area.place.child(name), dotfiles=dotfiles)


def area_of(part: Part, areas: Sequence[Area]) -> Area | None:
    above = paths.lineage(part.destination.path) if part.destination else []
    return max((area for area in areas if area.place.path in above), key=lambda area: area.place.path, default=None)


@dataclass(frozen=True)
class Fit:
    problems: list[str]
    warnings: list[str]
    note: str


def fit_of(part: Part, plan: MigrationPlan, progress: MigrationProgress, arrived: Mapping[str, tuple[int, int]]) -> Fit:
    """Checks whether a part fits at its destination.

    Parts that go to the same disk share its free space. `arrived` holds the bytes and files of each part that are
    already there, and so need no more space.
    """
    if not part.destination:
        return Fit(["This area has no destination yet."], [], "")
    others = [other.destination for other in plan.moving if other.destination and other.name != part.name]
    paths_at_same_site = [place.path for place in others if place.site == part.destination.site]
    if paths.overlap_test(paths_at_same_site)(part.destination.path):
        return Fit(
            [
                "Another area goes to the same folder, or one of the two folders is inside the other. "
                "Choose separate folders."
            ],
            [],
            "",
        )
    survey = progress.surveys.get(part.name)
    area = area_of(part, progress.areas)
    warnings = area.warnings(survey.root.oldest if survey else time.time()) if area else []
    if not (room := progress.rooms.get(str(part.destination))):
        return Fit([], warnings, "The free space there has not been checked yet.")
    size = files = 0
    for moving in plan.moving:
        its_room = progress.rooms.get(str(moving.destination))
        if its_room and its_room.disk == room.disk:
            total_size, total_files = to_move(moving, progress.surveys.get(moving.name))
            arrived_size, arrived_files = arrived.get(moving.name, (0, 0))
            size += max(0, total_size - arrived_size)
            files += max(0, total_files - arrived_files)
    return Fit(room.shortfalls(size, files), warnings, str(room))


@dataclass(frozen=True)
class OutsideData:
    """A file or folder that links lead to, and that lies outside all areas that are copied."""

    place: Location
    is_folder: bool
    links: int
    example: Location  # one of the links
    is_dismissed: bool

    @property
    def folder(self) -> Location:
        """The folder to add to the plan, so that this data is copied."""
        return self.place if self.is_folder else Location(self.place.site, paths.parent(self.place.path))

    @property
    def links_text(self) -> str:
        return str(self.example) if self.links == 1 else f"{self.example} and {self.links - 1:,} more"

    @property
    def state(self) -> str:
        return "Do not copy" if self.is_dismissed else "Not decided"


def outside_data(plan: MigrationPlan, progress: MigrationProgress) -> list[OutsideData]:
    """Returns the data that links in the moving parts lead to, except data that is copied anyway.

    Many places in the same folder are reported as that folder.
    """
    found = []
    dismissed = set(plan.dismissed_links)
    for part in filter(progress.is_surveyed, plan.moving):
        survey = progress.surveys[part.name]
        site = part.source.site
        areas = _areas_at(site or "", plan, progress)
        for target in survey.link_targets:
            lineage = paths.lineage(target.path)
            innermost = next((areas[path] for path in reversed(lineage) if path in areas), None)
            if (not innermost or innermost.skip) and not part.is_left_out(target.within):
                is_dismissed = any(str(Location(site, path)) in dismissed for path in lineage)
                example = Location(site, paths.join(survey.path, target.example))
                found.append(
                    OutsideData(Location(site, target.path), target.is_folder, target.links, example, is_dismissed)
                )
    return sorted(_grouped(found), key=lambda outside: str(outside.place))


def _areas_at(site: str, plan: MigrationPlan, progress: MigrationProgress) -> dict[bytes, Part]:
    """Returns the parts at a site and at its shell host, by their real paths where those are known."""
    return {
        (progress.is_surveyed(part) and progress.surveys[part.name].path) or part.source.path.rstrip(b"/"): part
        # If two parts have the same path, the part that moves wins.
        for part in sorted(plan.parts, key=lambda part: not part.skip)
        if part.source.site in (site, login_site(site)) or login_site(part.source.site or "") == site
    }


def _grouped(found: Sequence[OutsideData]) -> list[OutsideData]:
    """Joins equal places, and replaces many places below one folder by that folder, from the deepest folder up."""
    levels: dict[int, list[OutsideData]] = collections.defaultdict(list)
    for outside in found:
        levels[outside.place.path.count(b"/")].append(outside)
    result: list[OutsideData] = []
    for depth in range(max(levels, default=0), 0, -1):
        by_parent: dict[tuple[Location, bool], dict[Location, OutsideData]] = collections.defaultdict(dict)
        for outside in levels[depth]:
            siblings = by_parent[Location(outside.place.site, paths.parent(outside.place.path)), outside.is_dismissed]
            same = siblings.get(outside.place)
            siblings[outside.place] = dataclasses.replace(same, links=same.links + outside.links) if same else outside
        for (parent, is_dismissed), siblings in by_parent.items():
            if len(siblings) >= _MANY_SIBLINGS and depth > 2:  # A folder such as /home is too wide to offer.
                links = sum(outside.links for outside in siblings.values())
                example = next(iter(siblings.values())).example
                levels[depth - 1].append(OutsideData(parent, True, links, example, is_dismissed))
            else:
                result += siblings.values()
    return result
