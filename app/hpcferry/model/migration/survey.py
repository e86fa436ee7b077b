"""What the survey of a storage area has found."""

import enum
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.text import counted, size_text

MANY_FILES = 5000
HARMLESS_IN_SSH = ("*.pub", "config", "known_hosts*", "authorized_keys*")  # any other file in .ssh may be a key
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
    """A folder with everything below it, or a file that is important enough to be listed by itself."""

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
    """A fingerprint of a folder's contents, which shows whether the folder has changed."""

    files: int = 0
    digest: int = 0  # a sum, so that the order of listing does not matter

    def add(self, path: bytes, entry: Entry) -> None:
        size = 0 if entry.kind is Kind.FOLDER else entry.size
        facts = b"%s %d %d %d %s" % (entry.kind.value.encode(), size, entry.mtime, entry.mode, path)
        self.digest = (self.digest + int.from_bytes(hashlib.sha256(facts).digest(), "big")) % (1 << 256)
        if entry.kind is not Kind.FOLDER:
            self.files += 1


@dataclass(frozen=True)
class Amount:
    files: int
    size: int
    is_folder: bool = True

    def minus(self, other: "Amount") -> "Amount":
        return Amount(max(0, self.files - other.files), max(0, self.size - other.size), self.is_folder)


@dataclass(frozen=True)
class Loss:
    """A folder at the source that has lost all or most of its files.

    If `files` is 0, the loss stands for an area in which no survey has ever found a file.
    """

    path: bytes  # relative to the storage area
    files: int
    size: int
    files_before: int
    digest: int = 0  # of the names of the delivered files that are gone

    def is_covered_by(self, confirmed: "Loss") -> bool:
        return (self.path, self.digest) == (confirmed.path, confirmed.digest) and self.files <= confirmed.files

    @property
    def text(self) -> str:
        if not self.files:
            return "It has no files to copy."
        verb = "is" if self.files == 1 else "are"
        return f"{self.files:,} of {counted(self.files_before, 'file')} ({size_text(self.size)}) {verb} gone."


@dataclass
class SurveyHistory:
    """What all surveys of an area have seen, so that files which vanish between two surveys are noticed."""

    source: Location
    most: dict[bytes, Amount] = field(default_factory=dict)  # the largest amount seen for each large folder or file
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
    never: dict[bytes, str] = field(default_factory=dict)  # the paths that are never copied, each with the reason
    unreadable: list[bytes] = field(default_factory=list)
    ssh_folders: list[bytes] = field(default_factory=list)
    # Of the folders that were chosen as archives at the time of the survey.
    stamps: dict[bytes, Stamp] = field(default_factory=dict)
    problem: str = ""
    losses: list[Loss] = field(default_factory=list)  # only those that the user has not confirmed
    link_targets: list[LinkTarget] = field(default_factory=list)
    dangling_links: int = 0
    software_links: int = 0
    unreadable_reasons: dict[bytes, str] = field(default_factory=dict)
    listings_checked: bool = False  # whether the shell could confirm that the listings left nothing out
    environments: list[bytes] = field(default_factory=list)  # the folders of conda and Python environments

    @property
    def lies_in_ssh(self) -> bool:
        return b".ssh" in self.path.split(b"/")
