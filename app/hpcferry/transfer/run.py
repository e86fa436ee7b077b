"""What the steps of a job share while both sides are connected."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol

from hpcferry.core import paths
from hpcferry.core.entries import Entry
from hpcferry.core.errors import FileError
from hpcferry.core.events import Emit
from hpcferry.core.jobs import Action, Request
from hpcferry.core.questions import Asker
from hpcferry.core.segments import Digests, Segment
from hpcferry.core.tasks import Shared
from hpcferry.endpoints.base import Endpoint, Source
from hpcferry.endpoints.sites import Sites
from hpcferry.state.job_log import Arrival, JobLog
from hpcferry.state.journal import JobRecord, Journal
from hpcferry.state.presets import Presets
from hpcferry.transfer.budget import Budget
from hpcferry.transfer.scope import Scope
from hpcferry.transfer.space import SpaceCheck
from hpcferry.transfer.tally import Tally
from hpcferry.transfer.verify import Checksums, shell_sees_home

BYTES_IN_FLIGHT = 64 << 20


@dataclass
class Services:
    """Shared by all jobs."""

    sites: Sites
    asker: Asker
    emit: Emit
    presets: Presets
    patient: bool  # wait without end for the network or for room, as a window does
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
        self._source_proof: Shared[bool] | None = None

    async def source_shell_is_sound(self) -> bool:
        self._source_proof = self._source_proof or Shared(shell_sees_home(self.live_source, self.tag))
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
    arrival: Arrival | None = None  # of an earlier pass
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

    def hand_over(self, item: Item, digests: Digests, *, look_alike: bool) -> None:
        """A move may delete the source at its next visit, if that still has these digests."""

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

    async def adopt(self, item: Item) -> Digests | None:
        """None unless the copy is there, checked, and under its final name. Keeps `item.folder.present` true."""

    async def send(self, item: Item) -> None:
        """Raises `Postponed` or `FileError`, unless the file is to go through this computer."""
