"""A migration as plain data: its plan, what the survey found, and how far it has come."""

import datetime
import enum
from collections.abc import Iterator
from dataclasses import dataclass, field

from hpcferry.core import paths
from hpcferry.core.jobs import Route
from hpcferry.core.locations import Location
from hpcferry.core.storage import Area, AreaKind, Room


class Hint(enum.Enum):
    CACHE = "a cache"
    ENVIRONMENT = "a Python or conda environment"
    CORE_DUMP = "a core dump"
    BUILD = "build output"
    SNAPSHOT = "snapshots"
    STALE = "untouched for years"


@dataclass
class Node:
    """A folder with all below it, or a file that is worth a line of its own."""

    name: bytes
    is_folder: bool
    size: int = 0
    files: int = 0
    newest: int = 0
    oldest: int = 1 << 40
    hint: Hint | None = None
    children: list["Node"] = field(default_factory=list)

    def find(self, relative: bytes) -> "Node | None":
        node: Node | None = self
        for name in filter(None, relative.split(b"/")):
            node = node and next((child for child in node.children if child.name == name), None)
        return node

    def walk(self, path: bytes = b"") -> Iterator[tuple[bytes, "Node"]]:
        for child in self.children:
            yield (below := paths.join(path, child.name)), child
            yield from child.walk(below)

    @property
    def is_many_small(self) -> bool:
        return self.files >= 5000 and self.size < self.files * (64 << 10)


@dataclass
class Survey:
    source: Location  # as the plan gave it
    root: Node
    path: bytes = b""  # with no links in it
    finished: float = 0.0
    is_home: bool = False
    has_shell: bool = False
    never: dict[bytes, str] = field(default_factory=dict)  # what is not copied whatever is ticked, and why
    unreadable: list[bytes] = field(default_factory=list)
    problem: str = ""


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

    def is_left_out(self, relative: bytes) -> bool:
        return any(folder in self.leave_out for folder in paths.lineage(relative))


@dataclass(frozen=True)
class Plan:
    old_sites: tuple[str, ...] = ()
    new_site: str = ""
    closes: datetime.date | None = None
    route: Route = Route.AUTO
    parts: tuple[Part, ...] = ()  # in the order in which they are sent

    @property
    def moving(self) -> list[Part]:
        return [part for part in self.parts if not part.skip]


@dataclass
class Archive:
    stamp: tuple[int, int, int]  # the folder's files, size and newest time when it was packed
    sha256: bytes
    delivered: bool = False


@dataclass
class Verdict:
    safe: bool
    when: float
    doubts: list[str]
    report: str
    manifest: Location | None


@dataclass
class Progress:
    """All that is known beyond the plan. Parts go by name."""

    id: str
    page: int = 0
    surveys: dict[str, Survey] = field(default_factory=dict)
    areas: list[Area] = field(default_factory=list)  # at the new site
    rooms: dict[str, Room] = field(default_factory=dict)  # by destination
    can_allocate: bool = False
    jobs: list[int] = field(default_factory=list)  # of the latest run
    run_open: bool = False
    runs: int = 0
    archives: dict[str, Archive] = field(default_factory=dict)  # by part and path
    checks: list[int] = field(default_factory=list)  # the jobs of a proof that is under way
    verdict: Verdict | None = None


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
    """tar takes a folder whole, so nothing in it may be held back."""
    held_back = (*part.leave_out, *survey.never, *survey.unreadable)
    inside = any(path in paths.lineage(one) for one in held_back)
    return survey.has_shell and not (inside or part.is_left_out(path) or (survey.is_home and path.startswith(b".")))
