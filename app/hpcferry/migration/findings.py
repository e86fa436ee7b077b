"""What a proof has found, as plain data. It is stored, so that the user can answer its questions later."""

from dataclasses import dataclass, field

from hpcferry.model.files.locations import Location
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.progress import ChangedCopy
from hpcferry.model.migration.survey import Loss


@dataclass
class LeftOutPath:
    path: str
    why: str
    size: int | None = None


@dataclass
class VerifiedArchive:
    path: bytes  # at the destination
    files: int
    size: int = 0


@dataclass
class PartFindings:
    part: Part
    verified: int = 0  # files with the same checksum at both centers
    size: int = 0
    links: int = 0
    archives: list[VerifiedArchive] = field(default_factory=list)
    changed_copies: list[ChangedCopy] = field(default_factory=list)
    missing: list[tuple[str, str]] = field(default_factory=list)
    overlaps: list[tuple[str, str]] = field(default_factory=list)  # destinations that turn out to overlap the source
    changed: list[str] = field(default_factory=list)  # at the source, since the check began
    left_out: list[LeftOutPath] = field(default_factory=list)
    uninspected: list[tuple[str, str]] = field(default_factory=list)
    dangling: list[tuple[str, str]] = field(default_factory=list)
    scripts: list[tuple[str, str, str]] = field(default_factory=list)  # path, line number and text
    # Between the proof and the outcomes that its jobs stored.
    disagreements: list[tuple[str, str]] = field(default_factory=list)
    confirmed_losses: list[Loss] = field(default_factory=list)

    @property
    def count_same(self) -> int:
        return self.verified + self.links

    @property
    def count_different(self) -> int:
        return len(self.changed_copies) + len(self.missing) + len(self.uninspected)

    @property
    def is_blank(self) -> bool:
        """True if the proof has shown nothing about this area, good or bad."""
        return not (self.count_same or self.archives or self.count_different or self.changed)


@dataclass
class Findings:
    when: float
    parts: list[PartFindings] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    uninspected: list[tuple[str, str]] = field(default_factory=list)
    manifest: Location | None = None

    @property
    def changed_copies(self) -> list[ChangedCopy]:
        """The changed copies of all parts. Copies that are now empty come first."""
        copies = (copy for part in self.parts for copy in part.changed_copies)
        return sorted(copies, key=lambda copy: (not copy.is_emptied, copy.place.path))
