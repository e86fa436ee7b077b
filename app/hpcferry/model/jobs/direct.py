"""The direct route as plain data: the ways to log in, and how files are divided among parallel programs."""

import enum
import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpcferry.model.text import counted, duration_text

MOST_LANES = 4  # on one login; a lane is one of the copy programs that run in parallel
MOST_LOGINS = 8  # by default, sshd turns logins away when ten are under way
LOGINS_TO_PROPOSE = 4
_MOST_SLURM_TASKS = 32
_MIB = 1 << 20
_LARGEST_RANGE = 16 * _MIB
_LEAST_WORK_FOR_A_LANE = 256 << 10
_PIECES_FOR_EACH_LANE = 4  # with several pieces for each lane, all lanes end at about the same time
FILE_WEIGHT = 32 << 10  # a file costs about as much time as this many bytes


class Way(enum.Enum):
    """How one center logs in at the other center."""

    SINGLE_PURPOSE_KEY = "single-purpose key"
    OWN_KEY = "own key"
    SLURM = "slurm"


class Tool(enum.Enum):
    MOVER = "mover"  # our own small program, which sends files in ranges
    RSYNC = "rsync"
    SFTP = "sftp"
    CURL = "curl"  # between a center and a store


@dataclass(frozen=True)
class DirectOffer:
    starter: str
    other: str
    user: str  # the user name at the other center
    pushes: bool
    obstacles: Mapping[Way, str]  # the reason for each way that cannot be used
    read_back: tuple[str, ...]  # the sites whose files must be read through this computer to get their checksums
    relays_from: str = ""  # the source, if the starter is a third site; `other` is then the destination
    most_logins: int = 1
    helpful_logins: int = 1  # more than 1 if the sites are so far apart that one login cannot fill the line

    @property
    def ways(self) -> list[Way]:
        return [way for way in Way if way not in self.obstacles]

    @property
    def summary(self) -> str:
        if self.relays_from:
            return (
                f"{self.starter} passes the files from {self.relays_from} on to {self.other}, and stores none of them. "
                "For that, it logs in at both as you."
            )
        doing = "sends the files straight to" if self.pushes else "fetches the files straight from"
        return f"{self.starter} {doing} {self.other}. For that, it logs in there as {self.user}."

    @property
    def caveat(self) -> str:
        sites = " and ".join(self.read_back)
        return sites and f"There is no shell at {sites}, so verifying reads every file there through this computer."


@dataclass(frozen=True)
class DirectChoice:
    way: Way | None  # None means that the job uses the stream route instead
    approved_ahead: bool = False
    logins: int | None = None  # at each site; None means as many as the request says


@dataclass(frozen=True)
class ThirdSite:
    """The answer that the direct route should be tried again, by way of this site."""

    name: str


class RunsOn(enum.Enum):
    """Where the data of a transfer between a center and a store is moved."""

    LOGIN_NODE = "login node"
    SLURM = "slurm"
    THIS_COMPUTER = "this computer"  # the job uses the stream route instead


@dataclass(frozen=True)
class StoreOffer:
    """What a center can do with presigned URLs of a store."""

    center: str
    store: str
    uploads: bool
    valid_seconds: int  # how long each URL works
    offers_slurm: bool

    @property
    def summary(self) -> str:
        doing = "sends the files straight to" if self.uploads else "fetches the files straight from"
        return (
            f"{self.center} {doing} {self.store}. It does not get your secret key. "
            f"It gets a temporary web address for each file, which works for {_hours_text(self.valid_seconds)}."
        )


@dataclass(frozen=True)
class DirectStatus:
    starter: str
    slurm_job: str = ""
    queued: bool = False
    # With a store: how long the center's URLs work without this computer, at least. The files then get their names
    # only when this computer has verified them.
    alone_seconds: int = 0

    @property
    def can_be_waited_for(self) -> bool:
        """Whether the files have their names as soon as the Slurm job has ended."""
        return bool(self.slurm_job) and not self.alone_seconds

    @property
    def caveat(self) -> str:
        if not self.alone_seconds:
            return ""
        return (
            "If you switch off this computer, the temporary addresses work for at least "
            f"{_hours_text(self.alone_seconds)}. "
            "The files get their names only when this computer has checked them."
        )

    @property
    def where(self) -> str:
        return f"at {self.starter} as Slurm job {self.slurm_job}" if self.slurm_job else f"at {self.starter}"


def _hours_text(seconds: int) -> str:
    return duration_text(seconds) if seconds % 3600 else counted(seconds // 3600, "hour")


def share_out(sizes: Sequence[int], lanes: int) -> list[int]:
    """Returns the lane of each file. Starting with the largest, each file goes to the lane with the least work."""
    chosen = [0] * len(sizes)
    loads = [(0, lane) for lane in range(lanes)]
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        load, chosen[index] = loads[0]
        heapq.heapreplace(loads, (load + sizes[index] + FILE_WEIGHT, chosen[index]))
    return chosen


@dataclass(frozen=True, slots=True)
class Share:
    """The lanes that send one file. They take its ranges in turn."""

    lanes: tuple[int, ...]
    range_size: int


def share_out_in_ranges(sizes: Sequence[int], most_lanes: int) -> list[Share]:
    """Like `share_out`, but a file that is a large part of all the work is spread over several lanes."""
    all_work = sum(sizes) + FILE_WEIGHT * len(sizes)
    lanes = min(most_lanes, math.ceil(all_work / _LEAST_WORK_FOR_A_LANE))
    pieces = lanes * _PIECES_FOR_EACH_LANE
    loads = [(0, lane) for lane in range(lanes)]
    shares: dict[int, Share] = {}
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        size = sizes[index]
        range_size = min(_LARGEST_RANGE, max(1, size // pieces // _MIB) * _MIB)
        count = min(lanes, math.ceil(size / range_size)) if size > all_work / pieces else 1
        chosen = [heapq.heappop(loads) for _ in range(max(1, count))]
        for load, lane in chosen:
            heapq.heappush(loads, (load + size // len(chosen) + FILE_WEIGHT, lane))
        shares[index] = Share(tuple(lane for _, lane in chosen), range_size)
    return [shares[index] for index in range(len(sizes))]


def slurm_tasks(nodes: int, logins: int) -> int:
    """Each task is one lane with a login of its own. There are two for each node, or more if the user asks."""
    return min(_MOST_SLURM_TASKS, max(MOST_LANES, 2 * nodes, logins))
