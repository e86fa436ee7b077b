"""The progress of a migration, and the verdict of its proof."""

import dataclasses
from dataclasses import dataclass, field

from hpcferry.model.files.locations import Location
from hpcferry.model.migration.packages import PackageList
from hpcferry.model.migration.plan import MigrationPlan, Part
from hpcferry.model.migration.survey import Loss, Stamp, Survey, SurveyHistory
from hpcferry.model.sites.storage import Area, FreeSpace
from hpcferry.model.text import counted, size_text, time_text


@dataclass
class Archive:
    stamp: Stamp  # of the folder when it was packed
    sha256: bytes
    job: int = 0  # the job that sends the archive, while the run is open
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
        """Whether the copy is still as an earlier proof found it.

        Checksums are compared only if both proofs made one.
        """
        content = self.content if self.content and earlier.content else earlier.content
        return dataclasses.replace(self, content=content, confirmed=earlier.confirmed) == earlier

    @property
    def text(self) -> str:
        now = "It is empty now" if self.is_emptied else f"It has {size_text(self.size)} now"
        return f"{now}, and had {size_text(self.source_size)}. Changed on {time_text(self.mtime)}."


def changed_copies_text(count: int, emptied: int) -> str:
    text = f"{count:,} {'copy' if count == 1 else 'copies'} changed at the new center"
    return f"{text} ({emptied:,} now empty)" if emptied else text


@dataclass(frozen=True)
class Total:
    """What a proof has found in all areas together."""

    files: int  # verified at the new center, by themselves or in an archive
    size: int
    links: int
    missing: int
    left_out_files: int
    left_out_size: int
    skipped_areas: int

    @property
    def arrived_text(self) -> str:
        links = f" and {counted(self.links, 'link')}" if self.links else ""
        return f"Arrived and verified: {counted(self.files, 'file')} ({size_text(self.size)}){links}."

    @property
    def lines(self) -> list[str]:
        lines = [self.arrived_text]
        if self.missing:
            lines.append(f"Missing or different: {counted(self.missing, 'item')}.")
        left_out = [counted(self.skipped_areas, "whole area")] if self.skipped_areas else []
        if self.left_out_files:
            left_out.insert(0, f"{counted(self.left_out_files, 'file')} ({size_text(self.left_out_size)})")
        if left_out:
            lines.append(f"Left out by your plan: {' and '.join(left_out)}.")
        return lines


@dataclass
class Verdict:
    safe: bool
    when: float
    doubts: list[str]
    report: str
    manifest: Location | None
    changed_copies: int = 0
    emptied_copies: int = 0  # among the changed copies
    unconfirmed_copies: int = 0  # also among the changed copies
    gone: list[str] = field(default_factory=list)  # the folders at the source that are empty or have lost their files
    links: list[str] = field(default_factory=list)  # the places that links lead to, neither added nor dismissed
    unchecked_listings: list[str] = field(default_factory=list)  # the parts whose listings may have left files out
    notes: list[str] = field(default_factory=list)
    dismissed_links: tuple[str, ...] = ()  # the plan's dismissed links at the time of this verdict
    total: Total | None = None  # None in a verdict that an earlier release stored
    to_do: list[str] = field(default_factory=list)
    package_lists: list[PackageList] = field(default_factory=list)


@dataclass
class MigrationProgress:
    """Everything that is known about a migration besides its plan. Parts are identified by their names."""

    id: str
    page: int = 0
    surveys: dict[str, Survey] = field(default_factory=dict)
    areas: list[Area] = field(default_factory=list)  # at the new site
    rooms: dict[str, FreeSpace] = field(default_factory=dict)  # by destination
    can_allocate: bool = False
    jobs: list[int] = field(default_factory=list)  # of the latest run
    jobs_plan: str = ""  # the fingerprint of the plan that `jobs` carry out
    unsent: list[str] = field(default_factory=list)  # the parts that got no jobs, because they could not be read
    run_open: bool = False
    runs: int = 0
    archives: dict[str, Archive] = field(default_factory=dict)  # by part and path
    packed: list[Location] = field(default_factory=list)  # our folders of archives, until they are removed
    checks: list[int] = field(default_factory=list)  # the jobs of a proof that is under way
    checks_plan: str = ""  # the fingerprint of the plan that `checks` and the verdict are about
    markers: dict[str, Location] = field(default_factory=dict)  # by destination, until they are removed
    verdict: Verdict | None = None
    histories: dict[str, SurveyHistory] = field(default_factory=dict)
    expanded: dict[str, bytes] = field(default_factory=dict)  # the paths of destinations such as b:$SCRATCH
    package_lists: list[PackageList] = field(default_factory=list)  # of the environments that are left out

    def owner_of(self, part: Part) -> str:
        """Returns the key that identifies the jobs and the deliveries of a part."""
        return f"{self.id} {part.name} {part.destination}"

    def is_surveyed(self, part: Part) -> bool:
        survey = self.surveys.get(part.name)
        return bool(survey and survey.finished and survey.source == part.source)

    def has_surveyed(self, plan: MigrationPlan) -> bool:
        return all(map(self.is_surveyed, plan.moving))

    def losses(self, plan: MigrationPlan) -> list[tuple[str, Loss]]:
        """Returns the losses that the user has not confirmed, each with the name of its part."""
        surveyed = filter(self.is_surveyed, plan.moving)
        return [(part.name, loss) for part in surveyed for loss in self.surveys[part.name].losses]

    def place_of(self, name: str, loss: Loss) -> Location:
        survey = self.surveys[name]
        area = Location(survey.source.site, survey.path)
        return area.child(loss.path) if loss.path else area
