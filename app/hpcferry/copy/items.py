"""What the steps of a job share while both sides are connected."""

import functools
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol

from hpcferry.config.presets import Presets
from hpcferry.copy.budget import Budget
from hpcferry.copy.checksums import Checksums, shell_sees_home
from hpcferry.copy.destination.known_folder import DestinationFolder
from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.copy.gate.receipts import CopyInspector, Receipt
from hpcferry.copy.gate.replacing import Replacer
from hpcferry.copy.gate.sources import SourceGate
from hpcferry.copy.scope import Scope
from hpcferry.copy.source.known_folders import SourceFolders
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint, Source
from hpcferry.endpoints.sites import Sites
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.database import Database
from hpcferry.journal.destination_times import DestinationTimes, Retimed, is_retimed_copy
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.jobs import JobRecord, Journal
from hpcferry.journal.outcome_log import EarlierOutcome
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.events import Emit
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Clock, Manners
from hpcferry.model.files.segments import Digests, Segment
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.questions import Asker
from hpcferry.system.tasks import SharedTask

BYTES_IN_FLIGHT = 64 << 20


@dataclass
class Services:
    """Shared by all jobs."""

    sites: Sites
    asker: Asker
    emit: Emit
    presets: Presets
    lasting_database: Database  # a dry run has a journal of its own, but may read what earlier jobs have learned
    wait_forever: bool  # wait without end for the network or for room, as a window does
    budget: Budget = field(default_factory=lambda: Budget(BYTES_IN_FLIGHT))


@dataclass
class Run:
    services: Services
    journal: Journal
    record: JobRecord
    log: JobLog
    tally: Tally
    scope: Scope
    source: Source
    destination: Endpoint
    relay: "Relay | None" = None
    carrier: "Carrier | None" = None

    def __post_init__(self) -> None:
        self.tag, self._began = self.record.tag, time.monotonic()
        self.moving = self.request.action is Action.MOVE
        self.resumed = self.record.begun
        self.space = SpaceCheck(self.destination, self.tag)
        self.source_sums = Checksums(self.source, self.services.budget)
        self.destination_sums = Checksums(self.destination, self.services.budget)
        # Whether each side's shell is proven to see its files; only a move and the direct route need to know.
        self.source_shell_proven = self.destination_shell_proven = False
        self._source_proof: SharedTask[bool] | None = None
        self.manners, self.source_clock = Manners(), Clock()  # until they are found out
        self.destination_folder = DestinationFolder(self.destination, self.log)
        self.times = DestinationTimes(self.services.lasting_database, self.request.destination.site)
        self._link_free = LinkCheck(self.destination)

    # These are first used once the request is resolved, and the destination has been tried out.

    @functools.cached_property
    def source_folders(self) -> SourceFolders:
        return SourceFolders(self.live_source, self.log, self.tally, self.request.sources)

    @functools.cached_property
    def gate(self) -> SourceGate:
        return SourceGate(self.live_source, self.source_sums, self.log, self.request.sources)

    @functools.cached_property
    def copies(self) -> CopyInspector:
        proven, require_marker = self.destination_shell_proven, self.destination_folder.require_marker
        return CopyInspector(self.destination, self.services.budget, shell_proven=proven, require_folder=require_marker)

    @functools.cached_property
    def replacer(self) -> Replacer:
        return Replacer(self.destination, self.manners, self.tag, self.log)

    @property
    def how_checked(self) -> str:
        return "checksum" if self.request.checksums else "size"

    def note_arrival(self, item: "Item", copy_mtime: int, checked: str = "") -> None:
        self.log.note_arrival(item.folder.source, item.entry, copy_mtime, checked or self.how_checked)
        if item.entry.kind is Kind.FILE and not self.manners.keeps_time(item.entry.mtime, copy_mtime):
            self.times.note_retimed(item.target, item.entry, copy_mtime)

    def looks_alike(self, item: "Item", there: Entry) -> bool:
        """Whether size and time say that `there` is a copy of the item."""
        return self.manners.looks_alike(item.entry, there) or is_retimed_copy(item.folder.retimed, item.entry, there)

    async def require_folder(self, folder: "Folder") -> None:
        """Raises `FileError` if the folder at the destination, or one above it, has become a link."""
        try:
            if not folder.problem:
                await self._link_free.require(folder.target)
        except NotFound:
            raise
        except FileError as error:
            folder.problem = error
        if folder.problem:
            raise folder.problem.with_traceback(None)

    async def require_disks(self) -> None:
        """Call it when something is not found. It pauses the job if the cause is a disk that has gone."""
        await self.destination_folder.require_marker()
        if not self.relay:
            await self.source_folders.require_named()

    async def source_shell_is_sound(self) -> bool:
        self._source_proof = self._source_proof or SharedTask(shell_sees_home(self.live_source))
        return await self._source_proof.result()

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    @property
    def request(self) -> Request:
        return self.record.request

    @property
    def live_source(self) -> Endpoint:
        """Only where there is no relay."""
        assert isinstance(self.source, Endpoint)
        return self.source


@dataclass(eq=False)
class Folder:
    source: bytes
    target: bytes
    item: "Item | None"  # None for the folder that holds the named sources, which is not itself copied
    relative: bytes = b""  # below the named source
    names: set[bytes] = field(default_factory=set)  # at the source, and given out for conflicts
    present: dict[bytes, Entry] = field(default_factory=dict)  # at the destination
    unfinished: int = 1  # its items, and its own scan
    keeps_something: bool = False  # a move leaves something in it
    waits: bool = False  # something in it comes with a later load
    made: bool = False  # by this job
    problem: FileError | None = None  # why nothing more may be written into it
    retimed: Retimed = field(default_factory=dict)
    final_mode: int = 0
    final_mtime: int = 0


@dataclass(eq=False, slots=True)
class Twins:
    """The names of one file."""

    entry: Entry
    unseen: int
    copy: bytes = b""  # where the first has arrived
    sending: "Item | None" = None
    waiting: "list[Item]" = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Item:
    folder: Folder
    entry: Entry
    name: bytes  # at the destination
    existing: Entry | None
    replace: bool = False
    handed_over: bool = False  # a center was to send it, and nobody has looked whether it did
    earlier: EarlierOutcome | None = None
    may_be_ours: bool = False  # an earlier pass may have copied it, and have been cut off before it recorded that
    has_case_twin: bool = False  # the destination takes another name for the same
    twins: Twins | None = None
    first_name: bytes = field(init=False)  # before any conflict
    credited: int = 0  # its bytes that the tally counts as done

    def __post_init__(self) -> None:
        self.first_name = self.name

    @property
    def source(self) -> bytes:
        return paths.join(self.folder.source, self.entry.name)

    @property
    def target(self) -> bytes:
        return paths.join(self.folder.target, self.name)

    @property
    def bytes_left(self) -> int:
        return self.entry.data_size - self.credited


class Declined(Exception):
    """The user chose not to go ahead."""


class Postponed(Exception):
    """A file's data, or the rest of it, comes with a later load, or from a center."""


class Relay(Protocol):
    """What a pass does differently when its source is out of reach, and a load stands in for it."""

    def earlier_failure(self, item: Item) -> FileError | None:
        """Each load makes a new pass, and a file that has failed is not carried again for each."""

    def failed(self, item: Item, error: FileError) -> None: ...

    def check_ready(self, item: Item) -> None:
        """Raises `Postponed` or `FileError`."""

    async def at_hand(self, item: Item, missing: list[Segment]) -> list[Segment]: ...

    def set_back(self, item: Item) -> bool:
        """Data of an earlier load was lost at the destination. False if that has happened too often."""

    def postpone(self, item: Item) -> None: ...

    def known_to_differ(self, item: Item) -> bool: ...

    def has_data_of(self, item: Item) -> bool: ...

    def hand_over(self, receipt: Receipt, *, look_alike: bool) -> None:
        """A move may delete the source at its next visit, if the receipt is still current then."""

    def hand_over_folder(self, folder: Folder) -> None: ...

    def shows_source(self, names: Collection[bytes]) -> bool:
        """Whether a folder at the destination that holds these names is one of the source's."""


class Carrier(Protocol):
    """What a pass does differently when a center sends the files' data."""

    async def prepare(self) -> None: ...

    def owns(self, name: bytes) -> bool:
        """Its own folder at a center may lie inside the source."""

    async def enter(self, folder: Folder, entries: list[Entry], present: dict[bytes, Entry]) -> dict[bytes, bytes]:
        """The files in it that were handed to a center, with their names at the destination."""

    async def adopt(self, item: Item) -> tuple[Digests, int] | None:
        """The copy's digests and time, if it is checked and has its final name. Keeps `item.folder.present` true."""

    async def send(self, item: Item) -> None:
        """Raises `Postponed` or `FileError`, unless the file is to go through this computer."""
