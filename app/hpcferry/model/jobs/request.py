"""What a job was asked to do."""

import dataclasses
import enum
import functools
from dataclasses import dataclass

from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import THIS_COMPUTER, Location
from hpcferry.model.files.permissions import LIKE_DESTINATION, CopyModes, SomeEntry
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.direct import Way
from hpcferry.model.jobs.file_lists import below_one_folder
from hpcferry.model.jobs.filters import BY_THE_PLAN, Filter, Rules
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.wanted import Wanted
from hpcferry.model.jobs.watching import USUAL_QUIET_SECONDS, is_log_name
from hpcferry.model.text import counted, shown


class Action(enum.Enum):
    COPY = "copy"
    MOVE = "move"
    SYNC = "sync"
    COMPARE = "compare"  # the user may then turn the comparison into a sync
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


_NO_RULES = Rules()
_USUAL_PACE = Pace()


def how_checked(*, checksums: bool) -> str:
    """Returns the word that is stored in a file's outcome to say how its copy was checked."""
    return "checksum" if checksums else "size"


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
    way: Way | None = None  # how the direct route logs in; if None, the user chooses among the ways that work
    rules: Rules = _NO_RULES  # in addition to `excludes`
    filter_sets: tuple[str, ...] = ()
    set_rules: tuple[Rules, ...] = ()  # the rules that the names in `filter_sets` had when the job began
    target_name: bytes = b""  # a new name for the copy of a single source
    by_checksum: bool = False  # how trees are compared
    delete_extras: bool = False
    preview: bool = False  # show the comparison and ask the user before syncing
    saved_as: str = ""
    leave_out: tuple[bytes, ...] = ()  # paths below the source, taken literally
    # The owner of the job's deliveries in a migration; the job replaces only copies that this owner delivered.
    migration: str = ""
    pace: Pace = _USUAL_PACE  # the pace that the job starts with
    ages_from: float = 0.0  # the time that the rules' ages count back from, if not the job's start
    source_clock_ahead: float | None = None  # in seconds; measured only if a rule depends on age
    followed_links: tuple[FollowedLink, ...] = ()
    links_settled: bool = False  # the user has been asked or warned about the links among the sources
    in_place: bool = False  # write under the final names, for a destination that allows no rename or no delete
    allow_empty_source: bool = False
    max_delete: int | None = None
    logins: int = 1  # how many logins the direct route may make at each site, for one approval
    via: str = ""  # a third site that the direct route sends through
    offer_route: bool = False  # offer the direct route once, if streaming turns out to take long
    includes: tuple[str, ...] = ()  # if there are any, only what matches one of these patterns is taken
    listed: tuple[bytes, ...] = ()  # if there are any, only these paths below the one source are taken
    list_file: str = ""  # the file on this computer that `listed` is read from when a job is started
    has_wildcards: bool = False  # the sources have wildcards that are still to be expanded
    typed_sources: tuple[bytes, ...] = ()  # the sources as they were before their wildcards were expanded
    follow_links: bool = False  # copy what the links in the sources lead to
    leave_out_links: bool = False  # links that the destination cannot keep are left out, and do not fail
    substitute_names: bool = False  # names that the destination cannot hold are stored under substitutes
    chmod: str = ""  # how the permissions of the copies differ from those of their sources; see `CopyModes`
    folder_mode: int | None = None  # of the destination folder; read only if the copies take its permissions
    watch: bool = False  # a sync goes on sending what changes, until it is stopped
    quiet_seconds: int = USUAL_QUIET_SECONDS  # how long a watched file must stay unchanged before it is sent
    unattended: bool = False  # the user has not started this run, so it asks only what it cannot do without

    @property
    def only_shows(self) -> bool:
        return self.action is Action.COMPARE

    @property
    def is_move(self) -> bool:
        return self.action is Action.MOVE

    def site_of(self, side: Side) -> str | None:
        return self.source_site if side is Side.SOURCE else self.destination.site

    def with_destination(self, folder: bytes) -> "Request":
        return dataclasses.replace(self, destination=Location(self.destination.site, folder))

    def name_of(self, source: bytes) -> bytes:
        """Returns the name that a source gets at the destination."""
        return self.target_name or paths.basename(self._as_named(source))

    def _as_named(self, source: bytes) -> bytes:
        """If the user named a link that points to `source`, returns that link. Otherwise returns `source`."""
        return self._links_by_real_path.get(source, source)

    @functools.cached_property
    def _links_by_real_path(self) -> dict[bytes, bytes]:
        return {followed.real: followed.link for followed in self.followed_links}

    def target_of(self, source: bytes) -> bytes:
        return paths.join(self.destination.path, self.name_of(source))

    def filter(self, now: float) -> Filter:
        names = [BY_THE_PLAN if self.migration else "", "", *(f"by the filter {name}" for name in self.filter_sets)]
        now_at_source = (self.ages_from or now) + (self.source_clock_ahead or 0)
        sets = [Rules(self.excludes), self.rules, *self.set_rules]
        return Filter(sets, now_at_source, self.leave_out, names, Wanted(self.includes, self.listed))

    @functools.cached_property
    def copy_modes(self) -> CopyModes | None:
        return CopyModes.parse(self.chmod, self.folder_mode) if self.chmod else None

    @property
    def takes_destination_modes(self) -> bool:
        return self.chmod.strip().lower() == LIKE_DESTINATION

    def with_mode_of_copy(self, entry: SomeEntry) -> SomeEntry:
        return self.copy_modes.applied_to(entry) if self.copy_modes else entry

    def is_growing_log(self, entry: Entry) -> bool:
        """Whether the file is sent as far as it has been written, although it may grow meanwhile."""
        return self.watch and entry.kind is Kind.FILE and is_log_name(entry.name)

    def require_valid(self) -> None:
        """Raises `BadInput` if a setting cannot be read, or does not fit the others."""
        self.require_one_source_for_list()
        self.filter(0)
        if self.chmod:
            CopyModes.parse(self.chmod, None)
        if self.watch and self.action is not Action.SYNC:
            raise BadInput("Only a sync can watch its source.", "Make it a sync, or remove “watch”.")
        if self.watch and self.delete_extras:
            raise BadInput(
                "A sync that watches never deletes, "
                "because your copies would be lost when the center deletes old files.",
                "To delete extra files, run a sync without watching, and look at its preview.",
            )

    @property
    def takes_only_some(self) -> bool:
        return bool(self.includes or self.listed)

    def require_one_source_for_list(self) -> None:
        if (self.listed or self.list_file) and len(self.sources) > 1:
            raise BadInput(
                "A list of files needs exactly one source folder.", "Name the folder that its paths start in."
            )

    def nothing_matches(self) -> Refused:
        """Returns the error for a job whose include patterns or list have left no file."""
        if self.includes:
            advice = "Check the pattern. It is matched below the source folder, and upper and lower case must match."
        else:
            advice = "The source must be the folder that the list's paths start in, and no filter may leave them out."
        return Refused(f"No file in {self.title} matches {self._what_is_wanted}, so nothing was done.", advice)

    @property
    def _what_is_wanted(self) -> str:
        parts = [shown(" or ".join(self.includes))] if self.includes else []
        if self.list_file:
            parts.append(f"the list {shown(self.list_file)}")
        elif self.listed:
            parts.append(f"a list of {counted(len(self.listed), 'path')}")
        return " and ".join(parts)

    def as_typed(self) -> "Request":
        """Returns the request with its wildcards back in place, so that a new job finds what matches by then."""
        if not self.typed_sources:
            return self
        return dataclasses.replace(
            self, sources=self.typed_sources, typed_sources=(), has_wildcards=True, links_settled=False
        )

    def with_folders_if_names_clash(self) -> "Request":
        """If several absolute sources have one name, returns a request that keeps the folders around them."""
        if len(set(map(paths.basename, self.sources))) == len(self.sources):
            return self
        folder, listed = below_one_folder(self.sources)
        return dataclasses.replace(self, sources=(folder,), listed=listed) if paths.basename(folder) else self

    @property
    def has_nested_sources(self) -> bool:
        """Whether a source lies inside another source. Some files then get two copies, but only one outcome."""
        sources = set(self.sources)
        return any(not sources.isdisjoint(paths.lineage(path)[:-1]) for path in sources)

    @property
    def goes_by_age(self) -> bool:
        return any(rules.goes_by_age for rules in (self.rules, *self.set_rules))

    @property
    def checksums(self) -> bool:
        return self.verify is Verify.CHECKSUM or self.action is Action.MOVE

    @property
    def how_checked(self) -> str:
        return how_checked(checksums=self.checksums)

    @property
    def may_offer_in_place(self) -> bool:
        """Whether the user may be asked to write in place. Nobody watches a saved job or a migration."""
        return not (self.saved_as or self.migration or self.route is Route.DIRECT)

    @property
    def title(self) -> str:
        named = self._as_named(self.sources[0])
        first = shown(paths.basename(named) or named or b"~")
        return first if len(self.sources) == 1 else f"{first} and {len(self.sources) - 1:,} more"

    @property
    def description(self) -> str:
        first = Location(self.source_site, self.sources[0])
        more = f" and {len(self.sources) - 1:,} more" if len(self.sources) > 1 else ""
        is_renamed = self.target_name not in (b"", paths.basename(first.path))
        name = f" as {shown(self.target_name)}" if is_renamed else ""
        preposition = "into" if self.action.writes else "with its copy in"
        verb = "watch and sync" if self.watch else self.action.value
        return f"{verb} {first}{more} {preposition} {self.destination}{name}{self.remarks}"

    @property
    def remarks(self) -> str:
        filters = f", with the filter {shown(' and '.join(self.filter_sets))}" if self.filter_sets else ""
        only = f", only what matches {self._what_is_wanted}" if self._what_is_wanted else ""
        deleting = ", deleting extras" if self.delete_extras else ""
        links = ", following links" if self.follow_links else ""
        modes = f", with the permissions {shown(self.chmod)}" if self.chmod else ""
        if self.takes_destination_modes:
            modes = ", with the destination's permissions"
        return f"{only}{filters}{links}{modes}{deleting}"

    @property
    def stops(self) -> list[str]:
        """The places that the data passes through, in order."""
        before = self.source_site
        after = self.destination.site
        if self.route is Route.DIRECT and before and after:
            return [before, self.via, after] if self.via else [before, after]
        return [*([before] if before else []), THIS_COMPUTER, *([after] if after else [])]
