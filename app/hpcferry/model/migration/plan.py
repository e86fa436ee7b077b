"""The plan of a migration: which areas go where, and what is left out or packed."""

import dataclasses
import datetime
import hashlib
import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass

from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Route
from hpcferry.model.migration.survey import (
    Survey,
)
from hpcferry.model.sites.storage import AreaKind


@dataclass(frozen=True)
class Part:
    """One storage area of an old account."""

    name: str
    source: Location
    kind: AreaKind = AreaKind.WORK
    destination: Location | None = None
    dotfiles: Location | None = None
    leave_out: tuple[bytes, ...] = ()
    archives: tuple[bytes, ...] = ()
    skip: bool = False

    def places(self, *, is_home: bool) -> list[Location]:
        """Where it goes."""
        return [place for place in (self.destination, self.dotfiles_place if is_home else None) if place]

    def is_left_out(self, relative: bytes) -> bool:
        return any(folder in self.leave_out for folder in paths.lineage(relative))

    @property
    def dotfiles_place(self) -> Location | None:
        """If it is a home folder."""
        return self.dotfiles or (self.destination and self.destination.child(b"old-dotfiles"))

    def ticked(self, chosen: Collection[bytes], *, wanted: bool) -> "Part":
        """Each with all below it; b"" is the whole area. A folder is no longer packed if any of it is left out."""
        if b"" in chosen:
            return dataclasses.replace(self, skip=not wanted, leave_out=self.leave_out * (self.skip or not wanted))
        others = [path for path in self.leave_out if set(paths.lineage(path)).isdisjoint(chosen)]
        leave_out = (*others, *(() if wanted else chosen))
        touched = paths.overlap_test(leave_out)
        return dataclasses.replace(
            self, leave_out=leave_out, archives=tuple(itertools.filterfalse(touched, self.archives))
        )


@dataclass(frozen=True)
class MigrationPlan:
    old_sites: tuple[str, ...] = ()
    new_site: str = ""
    closes: datetime.date | None = None
    route: Route = Route.AUTO
    parts: tuple[Part, ...] = ()  # in the order in which they are sent
    dismissed_links: tuple[str, ...] = ()  # locations, as they are shown, that links lead to and that stay behind

    @property
    def moving(self) -> list[Part]:
        return [part for part in self.parts if not part.skip]

    @property
    def is_placed(self) -> bool:
        return bool(self.old_sites and self.moving) and all(part.destination for part in self.moving)

    @property
    def unexplored(self) -> list[str]:
        return [site for site in self.old_sites if not any(part.source.site == site for part in self.parts)]

    @property
    def fingerprint(self) -> str:
        """Of all that its jobs depend on. Their order and the closing day are no part of that."""

        def facts(part: Part) -> str:
            places = [one and (str(one.site), one.path) for one in (part.source, part.destination, part.dotfiles)]
            return ascii((part.name, part.skip, places, sorted({*part.leave_out}), sorted({*part.archives})))

        return hashlib.sha256("\n".join([self.route.value, *sorted(map(facts, self.parts))]).encode()).hexdigest()

    def with_part(self, name: str, edit: Callable[[Part], Part]) -> "MigrationPlan":
        return dataclasses.replace(self, parts=tuple(edit(part) if part.name == name else part for part in self.parts))

    def placed_like(self, other: "MigrationPlan") -> "MigrationPlan":
        """The parts that have no destination take the one that they have there."""
        theirs = {part.name: part for part in other.parts}

        def placed(part: Part) -> Part:
            like = part if part.destination else theirs.get(part.name, part)
            return dataclasses.replace(part, destination=like.destination, dotfiles=like.dotfiles)

        return dataclasses.replace(self, parts=tuple(map(placed, self.parts)))

    def sooner(self, name: str) -> "MigrationPlan":
        moving, skipped = self.moving, [part for part in self.parts if part.skip]
        if at := next((at for at, part in enumerate(moving) if part.name == name), 0):
            moving.insert(at - 1, moving.pop(at))
        return dataclasses.replace(self, parts=(*moving, *skipped))

    def without_site(self, site: str) -> "MigrationPlan":
        parts = tuple(part for part in self.parts if part.source.site not in (site, login_site(site)))
        return dataclasses.replace(self, old_sites=tuple(one for one in self.old_sites if one != site), parts=parts)

    def to_site(self, site: str) -> "MigrationPlan":
        parts = tuple(dataclasses.replace(part, destination=None, dotfiles=None) for part in self.parts)
        return self if site == self.new_site else dataclasses.replace(self, new_site=site, parts=parts)


def login_site(site: str) -> str:
    """What a site's shell host is saved as, for the areas that only it mounts."""
    return f"{site}-login"


def to_move(part: Part, survey: Survey | None) -> tuple[int, int]:
    """Bytes and files, as they will lie at the destination."""
    if not survey or part.skip:
        return 0, 0
    size, files = survey.root.size, survey.root.files
    for path in {*part.leave_out, *part.archives}:
        if (node := survey.root.find(path)) and not part.is_left_out(paths.parent(path)):
            packed = path not in part.leave_out
            size, files = size + (1024 * node.files if packed else -node.size), files - node.files + packed
    return size, files


def can_archive(part: Part, survey: Survey, path: bytes) -> bool:
    """tar takes a folder whole, so nothing in it may be held back, now or by the time it is packed."""
    held_back = (*part.leave_out, *survey.never, *survey.unreadable, *survey.ssh_folders)
    inside = any(path in paths.lineage(one) for one in held_back) or b".ssh" in paths.join(survey.path, path).split(
        b"/"
    )
    return survey.has_shell and not (inside or part.is_left_out(path) or (survey.is_home and path.startswith(b".")))


def archive_offers(part: Part, survey: Survey) -> dict[bytes, int]:
    """The innermost folders of very many small files, and those already chosen, with their numbers of files."""
    many = {path: node for path, node in survey.root.walk() if node.is_many_small or path in part.archives}
    many = {path: node for path, node in many.items() if path in part.archives or can_archive(part, survey, path)}
    outer, taken = {paths.parent(path) for path in many}, paths.overlap_test(part.archives)
    return {
        path: node.files for path, node in many.items() if path in part.archives or not (path in outer or taken(path))
    }
