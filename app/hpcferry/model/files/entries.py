"""What a folder holds."""

import enum
import stat
from dataclasses import dataclass, field
from typing import NamedTuple

UNKNOWN_TIME = -1  # the time of a folder at a site where folders are only the beginnings of paths


class Kind(enum.Enum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    SPECIAL = "special"

    @staticmethod
    def of(st_mode: int) -> "Kind":
        return _KINDS.get(st_mode & 0o170000, Kind.SPECIAL)


_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK}


class Group(NamedTuple):
    name: str  # its number as text, where the site tells no name
    number: int


class Owners(NamedTuple):
    user: str
    user_number: int
    group: Group


@dataclass(frozen=True, slots=True)
class Entry:
    name: bytes
    kind: Kind
    size: int
    mtime: int
    mode: int
    nanoseconds: int = 0  # the fraction of a second after `mtime`; always 0 over SFTP, which does not report it
    links: int = field(default=1, compare=False, kw_only=True)  # the number of hard links, if the site reports it
    version: bytes = field(default=b"", compare=False, kw_only=True)  # such as an ETag, where the site has versions
    owners: Owners | None = field(default=None, compare=False, kw_only=True)

    @property
    def real_path(self) -> bytes:
        """Empty, unless the name is a link and the entry describes what that link leads to."""
        return b""

    @property
    def data_size(self) -> int:
        """The number of bytes that a copy must transfer."""
        return self.size if self.kind is Kind.FILE else 0

    @property
    def has_time(self) -> bool:
        """False for a folder that is only the beginning of paths, and for an entry that could not be examined."""
        return (self.kind, self.mtime) not in ((Kind.FOLDER, UNKNOWN_TIME), (Kind.SPECIAL, 0))

    def matches(self, other: "Entry") -> bool:
        """Whether kind, size and time (in whole seconds) are equal. Copies on different sides are compared this way."""
        return self.kind is other.kind and self.size == other.size and self.mtime == other.mtime

    def unchanged_since(self, earlier: "Entry") -> bool:
        """Whether this entry shows no change from an earlier entry for the same file.

        The journal does not always store a version, so versions are compared only if both entries have one.
        """
        same_version = self.version == earlier.version or not (self.version and earlier.version)
        return same_version and self.matches(earlier) and self.nanoseconds == earlier.nanoseconds


@dataclass(frozen=True, slots=True)
class Unreadable(Entry):
    """A name in a folder about which nothing else can be learned."""

    reason: str = ""

    @staticmethod
    def named(name: bytes, reason: str) -> "Unreadable":
        return Unreadable(name, Kind.SPECIAL, 0, 0, 0, reason=reason)


@dataclass(frozen=True, slots=True)
class Followed(Entry):
    """The file or folder that a link leads to, under the name of the link."""

    leads_to: bytes = b""

    @property
    def real_path(self) -> bytes:
        return self.leads_to


@dataclass(frozen=True)
class LinkTarget:
    text: bytes  # as the link holds it; empty if the link cannot be read
    kind: Kind | None  # of what it leads to; None if that is missing or out of reach
