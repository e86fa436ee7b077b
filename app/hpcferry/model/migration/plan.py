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
        """Returns the folders that this part is copied to."""
        return [place for place in (self.destination, self.dotfiles_place if is_home else None) if place]

    def is_left_out(self, relative: bytes) -> bool:
        return any(folder in self.leave_out for folder in paths.lineage(relative))

    @property
    def dotfiles_place(self) -> Location | None:
        """The folder that the dotfiles go to, if this part is a home folder."""
        return self.dotfiles or (self.destination and self.destination.child(b"old-dotfiles"))

    def with_selection(self, chosen: Collection[bytes], *, wanted: bool) -> "Part":
        """Returns the part with the `chosen` paths included (if `wanted`) or left out.

        Each path stands for everything below it, and b"" stands for the whole area. A folder is no longer packed if
        anything in it is left out.
        """
        if b"" in chosen:
            keeps_choices = self.skip or not wanted
            return dataclasses.replace(self, skip=not wanted, leave_out=self.leave_out if keeps_choices else ())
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
    # The link targets that the user has chosen not to copy, as displayed locations.
    dismissed_links: tuple[str, ...] = ()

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
        """A hash of everything that the plan's jobs depend on. The order of parts and the closing day are ignored."""

        def facts(part: Part) -> str:
            places = [
                place and (str(place.site), place.path) for place in (part.source, part.destination, part.dotfiles)
            ]
            return ascii((part.name, part.skip, places, sorted({*part.leave_out}), sorted({*part.archives})))

        return hashlib.sha256("\n".join([self.route.value, *sorted(map(facts, self.parts))]).encode()).hexdigest()

    def with_part(self, name: str, edit: Callable[[Part], Part]) -> "MigrationPlan":
        return dataclasses.replace(self, parts=tuple(edit(part) if part.name == name else part for part in self.parts))

    def placed_like(self, other: "MigrationPlan") -> "MigrationPlan":
        """Returns this plan, where each part without a destination gets the destination that it has in `other`."""
        theirs = {part.name: part for part in other.parts}

        def placed(part: Part) -> Part:
            like = part if part.destination else theirs.get(part.name, part)
            return dataclasses.replace(part, destination=like.destination, dotfiles=like.dotfiles)

        return dataclasses.replace(self, parts=tuple(map(placed, self.parts)))

    def with_part_earlier(self, name: str) -> "MigrationPlan":
        moving = self.moving
        skipped = [part for part in self.parts if part.skip]
        position = next((index for index, part in enumerate(moving) if part.name == name), 0)
        if position > 0:
            moving.insert(position - 1, moving.pop(position))
        return dataclasses.replace(self, parts=(*moving, *skipped))

    def without_site(self, site: str) -> "MigrationPlan":
        parts = tuple(part for part in self.parts if part.source.site not in (site, login_site(site)))
        return dataclasses.replace(self, old_sites=tuple(name for name in self.old_sites if name != site), parts=parts)

    def to_site(self, site: str) -> "MigrationPlan":
        parts = tuple(dataclasses.replace(part, destination=None, dotfiles=None) for part in self.parts)
        return self if site == self.new_site else dataclasses.replace(self, new_site=site, parts=parts)


def login_site(site: str) -> str:
    """Returns the name under which a site's shell host is saved, to reach areas that only the shell host mounts."""
    return f"{site}-login"


def to_move(part: Part, survey: Survey | None) -> tuple[int, int]:
    """Returns the number of bytes and of files that the part will take up at the destination."""
    if not survey or part.skip:
        return 0, 0
    size = survey.root.size
    files = survey.root.files
    for path in {*part.leave_out, *part.archives}:
        if (node := survey.root.find(path)) and not part.is_left_out(paths.parent(path)):
            files -= node.files
            if path in part.leave_out:
                size -= node.size
            else:  # The folder becomes one tar file, which adds a header and padding to each file.
                size += 1024 * node.files
                files += 1
    return size, files


def can_archive(part: Part, survey: Survey, path: bytes) -> bool:
    """Whether the folder at `path` can be sent as an archive.

    tar packs the whole folder, so nothing in it may be held back, either now or at the time of packing.
    """
    held_back = (*part.leave_out, *survey.never, *survey.unreadable, *survey.ssh_folders)
    contains_held_back = any(path in paths.lineage(held) for held in held_back)
    lies_in_ssh = b".ssh" in paths.join(survey.path, path).split(b"/")
    is_dotfile = survey.is_home and path.startswith(b".")
    return survey.has_shell and not (contains_held_back or lies_in_ssh or part.is_left_out(path) or is_dotfile)


def archive_offers(part: Part, survey: Survey) -> dict[bytes, int]:
    """Returns the folders to offer as archives, each with its number of files.

    These are the innermost folders that hold very many small files, and the folders that are already chosen.
    """
    many = {path: node for path, node in survey.root.walk() if node.is_many_small or path in part.archives}
    many = {path: node for path, node in many.items() if path in part.archives or can_archive(part, survey, path)}
    outer = {paths.parent(path) for path in many}
    taken = paths.overlap_test(part.archives)
    return {
        path: node.files for path, node in many.items() if path in part.archives or not (path in outer or taken(path))
    }
