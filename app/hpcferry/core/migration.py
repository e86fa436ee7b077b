"""A migration as plain data: its plan, what the survey found, and how far it has come."""

import dataclasses
import datetime
import enum
import hashlib
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from hpcferry.core import paths
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.jobs import Route
from hpcferry.core.locations import Location
from hpcferry.core.storage import Area, AreaKind, Room
from hpcferry.core.text import counted, size_text, time_text

MANY_FILES = 5000
HARMLESS_IN_SSH = ("*.pub", "config", "known_hosts*", "authorized_keys*")  # all else in a .ssh folder may be a key
KEY_STORES = ("secring.gpg", "private-keys-v1.d", "*.p12", "*.pfx", "*.keytab")
CACHES = (b".cache", b"__pycache__", b".ccache", b".npm", b"node_modules", b".vscode-server")


class Hint(enum.Enum):
    CACHE = "a cache"
    ENVIRONMENT = "a Python environment"
    CORE_DUMP = "a core dump"
    BUILD = "build output"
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
    link: bytes = b""  # the target, if it is a link

    def find(self, relative: bytes) -> "Node | None":
        node: Node | None = self
        for name in filter(None, relative.split(b"/")):
            node = node and next((child for child in node.children if child.name == name), None)
        return node

    def walk(self, path: bytes = b"") -> Iterator[tuple[bytes, "Node"]]:
        for child in self.children:
            yield (below := paths.join(path, child.name)), child
            yield from child.walk(below)

    def hinted(self, hint: Hint) -> Iterator[tuple[bytes, "Node"]]:
        return ((path, node) for path, node in self.walk() if node.hint is hint)

    @property
    def is_many_small(self) -> bool:
        return self.files >= MANY_FILES and self.size < self.files * (64 << 10)


@dataclass
class Stamp:
    """Tells whether a folder is still as it was."""

    files: int = 0
    digest: int = 0  # a sum, so that the order of listing does not matter

    def add(self, path: bytes, entry: Entry) -> None:
        size = 0 if entry.kind is Kind.FOLDER else entry.size
        facts = b"%s %d %d %d %s" % (entry.kind.value.encode(), size, entry.mtime, entry.mode, path)
        self.digest = (self.digest + int.from_bytes(hashlib.sha256(facts).digest(), "big")) % (1 << 256)
        self.files += entry.kind is not Kind.FOLDER


@dataclass(frozen=True)
class Amount:
    files: int
    size: int
    is_folder: bool = True

    def minus(self, other: "Amount") -> "Amount":
        return Amount(max(0, self.files - other.files), max(0, self.size - other.size), self.is_folder)


@dataclass(frozen=True)
class Loss:
    """A folder at the source that has lost all or most of its files. With 0 files, an area that never showed any."""

    path: bytes  # inside the area
    files: int
    size: int
    files_before: int
    digest: int = 0  # of the names of the delivered files that are gone

    def is_covered_by(self, confirmed: "Loss") -> bool:
        return (self.path, self.digest) == (confirmed.path, confirmed.digest) and self.files <= confirmed.files

    @property
    def text(self) -> str:
        if not self.files:
            return "It has no files to move."
        verb = "is" if self.files == 1 else "are"
        return f"{self.files:,} of {counted(self.files_before, 'file')} ({size_text(self.size)}) {verb} gone."


@dataclass
class History:
    """What all surveys of an area have seen, so that files which vanish between two surveys are noticed."""

    source: Location
    most: dict[bytes, Amount] = field(default_factory=dict)  # the most that each large folder or file has held
    reported: list[Loss] = field(default_factory=list)  # by the last survey that could read the area
    confirmed: list[Loss] = field(default_factory=list)  # by the user, since the last survey
    may_be_empty: bool = False  # the user has confirmed that the area has no files


@dataclass(frozen=True)
class LinkTarget:
    """A file or folder outside an area, to which links in that area lead."""

    path: bytes  # with no links in it
    is_folder: bool
    links: int
    example: bytes  # one of the links, by its path inside the area
    within: bytes  # the innermost path inside the area that holds all the links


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
    ssh_folders: list[bytes] = field(default_factory=list)
    stamps: dict[bytes, Stamp] = field(default_factory=dict)  # of the folders that were to be archives then
    problem: str = ""
    losses: list[Loss] = field(default_factory=list)  # that the user has not confirmed
    link_targets: list[LinkTarget] = field(default_factory=list)
    dangling_links: int = 0
    software_links: int = 0
    unreadable_reasons: dict[bytes, str] = field(default_factory=dict)
    listings_checked: bool = False  # whether the shell could confirm that the listings left nothing out

    @property
    def lies_in_ssh(self) -> bool:
        return b".ssh" in self.path.split(b"/")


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
class Plan:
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

    def with_part(self, name: str, edit: Callable[[Part], Part]) -> "Plan":
        return dataclasses.replace(self, parts=tuple(edit(part) if part.name == name else part for part in self.parts))

    def placed_like(self, other: "Plan") -> "Plan":
        """The parts that have no destination take the one that they have there."""
        theirs = {part.name: part for part in other.parts}

        def placed(part: Part) -> Part:
            like = part if part.destination else theirs.get(part.name, part)
            return dataclasses.replace(part, destination=like.destination, dotfiles=like.dotfiles)

        return dataclasses.replace(self, parts=tuple(map(placed, self.parts)))

    def sooner(self, name: str) -> "Plan":
        moving, skipped = self.moving, [part for part in self.parts if part.skip]
        if at := next((at for at, part in enumerate(moving) if part.name == name), 0):
            moving.insert(at - 1, moving.pop(at))
        return dataclasses.replace(self, parts=(*moving, *skipped))

    def without_site(self, site: str) -> "Plan":
        parts = tuple(part for part in self.parts if part.source.site not in (site, login_site(site)))
        return dataclasses.replace(self, old_sites=tuple(one for one in self.old_sites if one != site), parts=parts)

    def to_site(self, site: str) -> "Plan":
        parts = tuple(dataclasses.replace(part, destination=None, dotfiles=None) for part in self.parts)
        return self if site == self.new_site else dataclasses.replace(self, new_site=site, parts=parts)


def login_site(site: str) -> str:
    """What a site's shell host is saved as, for the areas that only it mounts."""
    return f"{site}-login"


@dataclass
class Archive:
    stamp: Stamp  # of the folder when it was packed
    sha256: bytes
    job: int = 0  # that sends it, while its run is open
    delivered: bool = False


@dataclass(frozen=True)
class ChangedCopy:
    """A copy that was changed at the new center after it had arrived, as a proof found it."""

    place: Location
    size: int
    mtime: int
    content: bytes  # a link's target, or a file's checksum where one was made
    source_size: int
    source_mtime: int
    confirmed: bool = False

    @property
    def is_emptied(self) -> bool:
        return not self.size and bool(self.source_size)

    def is_same_as(self, earlier: "ChangedCopy") -> bool:
        """Checksums count only if both proofs made one."""
        content = self.content if self.content and earlier.content else earlier.content
        return dataclasses.replace(self, content=content, confirmed=earlier.confirmed) == earlier

    @property
    def text(self) -> str:
        now = "It is empty now" if self.is_emptied else f"It has {size_text(self.size)} now"
        return f"{now}, and had {size_text(self.source_size)}. Changed on {time_text(self.mtime)}."


def changed_copies_text(count: int, emptied: int) -> str:
    text = f"{count:,} {'copy' if count == 1 else 'copies'} changed at the new center"
    return f"{text} ({emptied:,} now empty)" if emptied else text


@dataclass
class Verdict:
    safe: bool
    when: float
    doubts: list[str]
    report: str
    manifest: Location | None
    changed_copies: int = 0
    emptied_copies: int = 0  # among the changed copies
    unconfirmed_copies: int = 0  # likewise
    gone: list[str] = field(default_factory=list)  # the folders at the source that are empty or have lost their files
    links: list[str] = field(default_factory=list)  # the places that links lead to, neither added nor dismissed
    unchecked_listings: list[str] = field(default_factory=list)  # the parts whose listings may have left files out
    notes: list[str] = field(default_factory=list)
    dismissed_links: tuple[str, ...] = ()  # as the plan had them when this was decided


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
    jobs_plan: str = ""  # the fingerprint of the plan that they carry out
    unsent: list[str] = field(default_factory=list)  # the parts that got no jobs, because they could not be read
    run_open: bool = False
    runs: int = 0
    archives: dict[str, Archive] = field(default_factory=dict)  # by part and path
    packed: list[Location] = field(default_factory=list)  # our folders of archives, until they are removed
    checks: list[int] = field(default_factory=list)  # the jobs of a proof that is under way
    checks_plan: str = ""  # the fingerprint of the plan that they and the verdict are about
    markers: dict[str, Location] = field(default_factory=dict)  # by destination, until they are removed
    verdict: Verdict | None = None
    histories: dict[str, History] = field(default_factory=dict)
    expanded: dict[str, bytes] = field(default_factory=dict)  # the paths of destinations such as b:$SCRATCH

    def owner_of(self, part: Part) -> str:
        """What its jobs and deliveries go by."""
        return f"{self.id} {part.name} {part.destination}"

    def is_surveyed(self, part: Part) -> bool:
        survey = self.surveys.get(part.name)
        return bool(survey and survey.finished and survey.source == part.source)

    def has_surveyed(self, plan: Plan) -> bool:
        return all(map(self.is_surveyed, plan.moving))

    def losses(self, plan: Plan) -> list[tuple[str, Loss]]:
        """Returns the losses that the user has not confirmed, each with the name of its part."""
        surveyed = filter(self.is_surveyed, plan.moving)
        return [(part.name, loss) for part in surveyed for loss in self.surveys[part.name].losses]

    def place_of(self, name: str, loss: Loss) -> Location:
        survey = self.surveys[name]
        area = Location(survey.source.site, survey.path)
        return area.child(loss.path) if loss.path else area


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
