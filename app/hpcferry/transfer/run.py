"""What the steps of a job share while both sides are connected."""

from dataclasses import dataclass, field

from hpcferry.core import paths
from hpcferry.core.entries import Entry
from hpcferry.core.events import Emit
from hpcferry.core.jobs import Action, Request
from hpcferry.core.questions import Asker
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sites import Sites
from hpcferry.state.job_log import JobLog
from hpcferry.state.journal import JobRecord, Journal
from hpcferry.transfer.budget import Budget
from hpcferry.transfer.space import SpaceCheck
from hpcferry.transfer.tally import Tally
from hpcferry.transfer.verify import Checksums

BYTES_IN_FLIGHT = 32 << 20


@dataclass
class Services:
    """Shared by all jobs."""

    sites: Sites
    asker: Asker
    emit: Emit
    patient: bool  # wait without end for the network or for room, as a window does
    budget: Budget = field(default_factory=lambda: Budget(BYTES_IN_FLIGHT))


@dataclass
class Run:
    services: Services
    journal: Journal
    record: JobRecord
    log: JobLog
    tally: Tally
    source: Endpoint
    destination: Endpoint

    def __post_init__(self) -> None:
        self.tag = self.record.tag
        self.moving = self.request.action is Action.MOVE
        self.resumed = self.record.begun
        self.space = SpaceCheck(self.destination, self.tag)
        self.source_sums = Checksums(self.source, self.services.budget)
        self.destination_sums = Checksums(self.destination, self.services.budget)
        # Whether each side's shell is proven to see its files; only a move needs to know.
        self.source_shell_proven = self.destination_shell_proven = False

    @property
    def request(self) -> Request:
        return self.record.request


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
    final_mode: int = 0
    final_mtime: int = 0


@dataclass(eq=False, slots=True)
class Item:
    folder: Folder
    entry: Entry
    name: bytes  # at the destination
    existing: Entry | None
    replace: bool = False
    credited: int = 0  # its bytes that the tally counts as done

    @property
    def source(self) -> bytes:
        return paths.join(self.folder.source, self.entry.name)

    @property
    def target(self) -> bytes:
        return paths.join(self.folder.target, self.name)

    @property
    def bytes_left(self) -> int:
        return self.entry.data_size - self.credited
