"""A job: what was asked for, and how far it has come."""

import dataclasses
import enum
from dataclasses import dataclass

from hpcferry.core import paths
from hpcferry.core.conflicts import OnConflict
from hpcferry.core.direct import DirectStatus, Way
from hpcferry.core.filters import BY_THE_PLAN, Filter, Rules
from hpcferry.core.hop import HopStatus, Phase, Side
from hpcferry.core.locations import THIS_COMPUTER, Location
from hpcferry.core.outcomes import Outcomes
from hpcferry.core.pace import Pace
from hpcferry.core.text import counted, duration_text, shown, size_text


class Action(enum.Enum):
    COPY = "copy"
    MOVE = "move"
    SYNC = "sync"
    COMPARE = "compare"  # the user may then make a sync of it
    VERIFY = "verify"

    @property
    def compares(self) -> bool:
        return self not in (Action.COPY, Action.MOVE)

    @property
    def writes(self) -> bool:
        return self not in (Action.COMPARE, Action.VERIFY)


class Route(enum.Enum):
    AUTO = "auto"
    STREAM = "stream"
    HOP = "hop"
    DIRECT = "direct"


class Verify(enum.Enum):
    CHECKSUM = "checksum"
    SIZE = "size"


class JobState(enum.Enum):
    RUNNING = "running"
    WAITING = "waiting"  # for the network, for room, or for its turn; goes on by itself
    PAUSED = "paused"
    INTERRUPTED = "interrupted"  # its program ended
    DONE = "done"
    INCOMPLETE = "incomplete"  # ran to its end, but some files did not arrive
    FAILED = "failed"  # refused, or could not begin
    CANCELLED = "cancelled"

    @property
    def active(self) -> bool:
        return self in (JobState.RUNNING, JobState.WAITING)

    @property
    def stopped_midway(self) -> bool:
        return self in (JobState.PAUSED, JobState.INTERRUPTED)

    @property
    def unfinished(self) -> bool:
        return self.active or self.stopped_midway


_NO_RULES, _USUAL_PACE = Rules(), Pace()


@dataclass(frozen=True)
class FollowedLink:
    """A link that the user has named, and whose data is copied under the link's name."""

    link: bytes
    real: bytes


@dataclass(frozen=True)
class Request:
    action: Action
    source_site: str | None
    sources: tuple[bytes, ...]
    destination: Location
    verify: Verify = Verify.CHECKSUM
    on_conflict: OnConflict = OnConflict.ASK
    excludes: tuple[str, ...] = ()
    dry_run: bool = False
    offer_update: bool = False  # ask once up front if a folder is already there
    route: Route = Route.AUTO
    cache_limit: int | None = None
    way: Way | None = None  # of the direct route; with none, the user chooses among those that work
    rules: Rules = _NO_RULES  # besides `excludes`
    filter_sets: tuple[str, ...] = ()
    set_rules: tuple[Rules, ...] = ()  # what those names stood for when the job began
    target_name: bytes = b""  # for the one source, if not its own
    by_checksum: bool = False  # how trees are compared
    delete_extras: bool = False
    preview: bool = False  # show the comparison, and ask
    saved_as: str = ""
    leave_out: tuple[bytes, ...] = ()  # paths below the source, taken literally
    migration: str = ""  # whose deliveries these are; only those are then replaced
    pace: Pace = _USUAL_PACE  # to begin with
    ages_from: float = 0.0  # the time that the rules' ages count back from, if not the job's start
    source_clock_ahead: float | None = None  # in seconds; measured only where a rule goes by age
    followed_links: tuple[FollowedLink, ...] = ()
    links_settled: bool = False  # the user has been asked or warned about the links among the sources
    in_place: bool = False  # write under the final names, for a destination that allows no rename or no delete
    allow_empty_source: bool = False
    max_delete: int | None = None

    @property
    def only_shows(self) -> bool:
        return self.action is Action.COMPARE

    def name_of(self, source: bytes) -> bytes:
        """The name that one of the sources gets at the destination."""
        return self.target_name or paths.basename(self._as_named(source))

    def _as_named(self, source: bytes) -> bytes:
        """The link that the user has named, if the source is what it leads to."""
        return next((one.link for one in self.followed_links if one.real == source), source)

    def target_of(self, source: bytes) -> bytes:
        return paths.join(self.destination.path, self.name_of(source))

    def filter(self, now: float) -> Filter:
        names = [BY_THE_PLAN if self.migration else "", "", *(f"by the filter {name}" for name in self.filter_sets)]
        now_at_source = (self.ages_from or now) + (self.source_clock_ahead or 0)
        return Filter([Rules(self.excludes), self.rules, *self.set_rules], now_at_source, self.leave_out, names)

    @property
    def has_nested_sources(self) -> bool:
        """Then some files get two copies, but only one outcome."""
        sources = set(self.sources)
        return any(not sources.isdisjoint(paths.lineage(path)[:-1]) for path in sources)

    @property
    def goes_by_age(self) -> bool:
        return any(rules.goes_by_age for rules in (self.rules, *self.set_rules))

    @property
    def checksums(self) -> bool:
        return self.verify is Verify.CHECKSUM or self.action is Action.MOVE

    @property
    def title(self) -> str:
        named = self._as_named(self.sources[0])
        first = shown(paths.basename(named) or named or b"~")
        return first if len(self.sources) == 1 else f"{first} and {len(self.sources) - 1:,} more"

    @property
    def description(self) -> str:
        first = Location(self.source_site, self.sources[0])
        more = f" and {len(self.sources) - 1:,} more" * (len(self.sources) > 1)
        name = f" as {shown(self.target_name)}" * (self.target_name not in (b"", paths.basename(first.path)))
        joint = "into" if self.action.writes else "with its copy in"
        return f"{self.action.value} {first}{more} {joint} {self.destination}{name}{self.remarks}"

    @property
    def remarks(self) -> str:
        filters = f", with the filter {shown(' and '.join(self.filter_sets))}" * bool(self.filter_sets)
        return filters + ", deleting extras" * self.delete_extras

    @property
    def stops(self) -> list[str]:
        """The places that the bytes pass."""
        before, after = self.source_site, self.destination.site
        if self.route is Route.DIRECT and before and after:
            return [before, after]
        return [*([before] if before else []), THIS_COMPUTER, *([after] if after else [])]


@dataclass(frozen=True)
class Progress:
    """The whole job, earlier runs included. Skipped and failed files count as dealt with."""

    bytes_done: int = 0
    bytes_total: int = 0
    files_done: int = 0
    files_total: int = 0
    files_failed: int = 0
    files_skipped: int = 0
    files_deleted: int = 0  # extras

    @property
    def fraction(self) -> float:
        # Each file weighs a little by itself, so that a tree of empty files advances too.
        total = self.bytes_total + 4096 * self.files_total
        return min(1.0, (self.bytes_done + 4096 * self.files_done) / total) if total else 0.0


@dataclass(frozen=True)
class JobStatus:
    id: int
    request: Request
    state: JobState
    created: float
    progress: Progress
    message: str = ""  # why it waits, paused or failed
    scanning: bool = False  # the totals are still growing
    verifying: bool = False  # all bytes are sent; checks are still running
    rate: float = 0.0  # bytes a second
    seconds_left: float | None = None
    elsewhere: bool = False  # another window or command is running it
    hop: HopStatus | None = None
    direct: DirectStatus | None = None  # while it runs at a center
    files_checked: int | None = None  # of those that a center has sent
    stage: str = ""  # of a comparison or a sync, while it is not sending
    pace: Pace = _USUAL_PACE
    stands_back: bool = False  # for a job with a higher priority
    outcomes: Outcomes | None = None  # None while it runs, and if a release that stored none ran it last

    @property
    def dated_request(self) -> Request:
        """It leaves out the same files whenever it is used."""
        return dataclasses.replace(self.request, ages_from=self.request.ages_from or self.created)

    @property
    def amounts(self) -> str:
        progress, more = self.progress, "+" if self.scanning else ""
        return (
            f"{size_text(progress.bytes_done)} of {size_text(progress.bytes_total)}{more} · "
            f"{progress.files_done:,} of {progress.files_total:,}{more} file{'' if progress.files_total == 1 else 's'}"
        )

    @property
    def activity(self) -> str:
        """One line on a job that is running."""
        if self.stands_back:
            return f"Lets another job go first · {self.amounts}"
        if self.stage:
            progress = self.progress
            if self.scanning:
                return f"{self.stage}… {counted(progress.files_total, 'file')}"
            sizes = f" · {size_text(progress.bytes_done)} of {size_text(progress.bytes_total)}"
            return self.stage + sizes * (progress.bytes_done < progress.bytes_total)
        if self.scanning and not self.progress.files_total:
            return "Getting ready…"
        if self.files_checked is not None:
            doing = "Verifying" if self.request.checksums else "Checking"
            return f"{doing} · {self.files_checked:,} of {counted(self.progress.files_total, 'file')}"
        if self.direct and self.direct.queued:
            return f"Queued {self.direct.where}"
        parts = [self.amounts]
        if hop := self.hop:
            if self.scanning and hop.phase in (Phase.NEW, Phase.FETCH):
                return f"Looking at what there is… {counted(self.progress.files_total, 'file')}"
            doing = "fetching" if hop.working_at is Side.SOURCE else "delivering"
            parts.insert(
                0, "Deleting the originals" if hop.phase is Phase.CLEAR else f"{doing.capitalize()} {hop.load_text}"
            )
            parts[1] = f"{size_text(self.progress.bytes_done)} of {size_text(self.progress.bytes_total)} arrived"
            parts += [f"{size_text(self.rate)}/s"] * bool(self.rate)
            if hop.needed_in is not None:
                last = (
                    hop.working_at is Side.DESTINATION
                    and hop.load == hop.loads
                    and self.request.action is not Action.MOVE
                )
                parts.append(f"{'done' if last else 'next switch'} in {duration_text(hop.needed_in)}")
            return " · ".join(parts)
        if self.verifying and not self.direct:
            parts.append("verifying" if self.request.checksums else "finishing")
        elif self.rate:
            parts.append(f"{size_text(self.rate)}/s")
        if self.seconds_left is not None:
            parts.append(f"{duration_text(self.seconds_left)} left")
        if self.direct:
            parts.append(f"runs {self.direct.where}")
        return " · ".join(parts)

    @property
    def outcome(self) -> str:
        """One sentence on a job that ran to its end."""
        progress = self.progress
        if not self.request.action.writes and self.message:
            return self.message
        if self.outcomes:
            return _outcome_text(self.request, self.outcomes, "already there", progress.files_deleted)
        copied = progress.files_done - progress.files_failed - progress.files_skipped
        outcomes = Outcomes(copied, progress.files_skipped, progress.files_failed)
        return _outcome_text(self.request, outcomes, "already there or skipped", progress.files_deleted)


def _outcome_text(request: Request, outcomes: Outcomes, already_there: str, deleted: int) -> str:
    verb = "moved" if request.action is Action.MOVE else "copied"
    if request.dry_run:
        parts = [f"{counted(outcomes.copied, 'file')} would be {verb}"]
    elif outcomes.copied:
        check = "verified" if request.checksums else "size-checked"
        parts = [f"{counted(outcomes.copied, 'file')} {verb} and {check}"]
    else:
        parts = [f"No files {verb}"]
    if outcomes.already_there:
        parts.append(f"{outcomes.already_there:,} {already_there}")
    parts += outcomes.left_out_texts
    if deleted:
        parts.append(f"{deleted:,} deleted")
    if outcomes.failed:
        parts.append(f"{outcomes.failed:,} {'would fail' if request.dry_run else 'failed'}")
    return ", ".join(parts)


@dataclass(frozen=True)
class Failure:
    path: bytes  # at the source
    reason: str
