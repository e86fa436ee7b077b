"""The direct route as plain data: the ways to log in, and how files are divided among parallel programs."""

import enum
import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

MOST_LANES = 4  # a lane is one of the copy programs that run in parallel
FILE_WEIGHT = 32 << 10  # a file costs about as much time as this many bytes


class Way(enum.Enum):
    """How one center logs in at the other center."""

    SINGLE_PURPOSE_KEY = "single-purpose key"
    OWN_KEY = "own key"
    SLURM = "slurm"


class Tool(enum.Enum):
    RSYNC = "rsync"
    SFTP = "sftp"


@dataclass(frozen=True)
class DirectOffer:
    starter: str
    other: str
    user: str  # the user name at the other center
    pushes: bool
    obstacles: Mapping[Way, str]  # the reason for each way that cannot be used
    read_back: tuple[str, ...]  # the sites whose files must be read through this computer to get their checksums

    @property
    def ways(self) -> list[Way]:
        return [way for way in Way if way not in self.obstacles]

    @property
    def summary(self) -> str:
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


@dataclass(frozen=True)
class DirectStatus:
    starter: str
    slurm_job: str = ""
    queued: bool = False

    @property
    def where(self) -> str:
        return f"at {self.starter} as Slurm job {self.slurm_job}" if self.slurm_job else f"at {self.starter}"


def share_out(sizes: Sequence[int], lanes: int) -> list[int]:
    """Returns the lane of each file. Starting with the largest, each file goes to the lane with the least work."""
    chosen = [0] * len(sizes)
    loads = [(0, lane) for lane in range(lanes)]
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        load, chosen[index] = loads[0]
        heapq.heapreplace(loads, (load + sizes[index] + FILE_WEIGHT, chosen[index]))
    return chosen
