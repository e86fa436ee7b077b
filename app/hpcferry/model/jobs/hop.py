"""The hop route as plain data: its states and their transitions, and what a hop will cost."""

import enum
import math
from dataclasses import dataclass

from hpcferry.model.text import counted, duration_text, size_text


class Side(enum.Enum):
    SOURCE = "source"
    DESTINATION = "destination"


class Phase(enum.Enum):
    NEW = "new"
    FETCH = "fetch"  # the cache holds no data of this job
    PART = "part"  # the cache holds part of a load, which can be filled up or delivered
    DELIVER = "deliver"
    CLEAR = "clear"  # everything has arrived, and a move still has sources to delete
    DONE = "done"


class HopEvent(enum.Enum):
    SURVEYED = "surveyed"  # the destination was listed, before anything is known about the source
    FILLING = "filling"
    LOADED = "loaded"
    DELIVERING = "delivering"
    MORE_WANTED = "more wanted"
    ALL_ARRIVED = "all arrived"
    SOURCES_LEFT = "sources left"
    CLEARED = "cleared"
    CACHE_LOST = "cache lost"
    LOOK_TOO_OLD = "look too old"  # the copies were last seen before an interruption, or long ago


# The sides at which each phase can be worked on. The preferred side comes first.
SIDES: dict[Phase, tuple[Side, ...]] = {
    Phase.NEW: (Side.DESTINATION, Side.SOURCE),
    Phase.FETCH: (Side.SOURCE,),
    Phase.PART: (Side.SOURCE, Side.DESTINATION),
    Phase.DELIVER: (Side.DESTINATION,),
    Phase.CLEAR: (Side.SOURCE,),
    Phase.DONE: (),
}

TRANSITIONS: dict[tuple[Phase, HopEvent], Phase] = {
    (Phase.NEW, HopEvent.SURVEYED): Phase.FETCH,
    (Phase.NEW, HopEvent.FILLING): Phase.PART,
    (Phase.NEW, HopEvent.LOADED): Phase.DELIVER,
    (Phase.FETCH, HopEvent.FILLING): Phase.PART,
    (Phase.FETCH, HopEvent.LOADED): Phase.DELIVER,
    (Phase.PART, HopEvent.FILLING): Phase.PART,
    (Phase.PART, HopEvent.LOADED): Phase.DELIVER,
    (Phase.PART, HopEvent.DELIVERING): Phase.DELIVER,
    (Phase.PART, HopEvent.CACHE_LOST): Phase.FETCH,
    (Phase.DELIVER, HopEvent.DELIVERING): Phase.DELIVER,
    (Phase.DELIVER, HopEvent.MORE_WANTED): Phase.FETCH,
    (Phase.DELIVER, HopEvent.ALL_ARRIVED): Phase.DONE,
    (Phase.DELIVER, HopEvent.SOURCES_LEFT): Phase.CLEAR,
    (Phase.DELIVER, HopEvent.CACHE_LOST): Phase.FETCH,
    (Phase.CLEAR, HopEvent.CLEARED): Phase.DONE,
    (Phase.CLEAR, HopEvent.MORE_WANTED): Phase.FETCH,
    (Phase.CLEAR, HopEvent.LOOK_TOO_OLD): Phase.DELIVER,
}

# The rates that are assumed until a site has been measured: a home connection with 100 Mbit/s down and 20 Mbit/s up.
HOME_LINE = {Side.SOURCE: 12e6, Side.DESTINATION: 2.4e6}


def loads_for(size: int, cache: int) -> int:
    return max(1, math.ceil(size / max(1, cache)))


@dataclass(frozen=True)
class HopPlan:
    """An estimate of what a hop will cost.

    The figures are upper bounds. Compression, and files that are already at the destination, can only lower them.
    """

    size: int
    files: int
    cache: int
    loads: int
    switches: int
    codes: int
    seconds: float
    measured: bool  # if False, `seconds` assumes the rates in HOME_LINE

    @staticmethod
    def of(
        size: int, files: int, cache: int, *, moving: bool, asks: dict[Side, bool], rates: dict[Side, float]
    ) -> "HopPlan":
        """Makes the estimate, counting from the current visit to the source."""
        loads = loads_for(size, cache)
        visits = {Side.SOURCE: loads if moving else loads - 1, Side.DESTINATION: loads}
        codes = sum(count for side, count in visits.items() if asks[side])
        seconds = sum(size / rates.get(side, HOME_LINE[side]) for side in Side)
        return HopPlan(size, files, cache, loads, sum(visits.values()), codes, seconds, len(rates) == len(Side))

    @property
    def rows(self) -> list[tuple[str, str]]:
        basis = "at the speeds measured last time" if self.measured else "with a typical home internet connection"
        return [
            ("To carry", f"{size_text(self.size)} in {counted(self.files, 'file')}"),
            ("Cache", f"{size_text(self.cache)}, so up to {counted(self.loads, 'load')}"),
            ("VPN switches", f"up to {self.switches:,}"),
            ("Login codes", f"up to {self.codes:,}" if self.codes else "none"),
            ("Time", f"about {duration_text(self.seconds)} {basis}"),
        ]


class HopStage(enum.Enum):
    """What a hop is doing during a visit to a side."""

    PREPARING = "preparing"
    LOOKING = "looking"
    DELETING = "deleting"
    FETCHING = "fetching"
    DELIVERING = "delivering"


@dataclass(frozen=True)
class HopStatus:
    phase: Phase
    load: int
    loads: int
    cached: int  # this job's bytes in the cache, as stored
    working_at: Side | None = None
    needed_in: float | None = None  # seconds until this visit ends
    asks_for_switch: bool = False
    stage: HopStage = HopStage.PREPARING
    load_size: int = 0  # before compression; an estimate while the load is being fetched
    load_done: int = 0  # how much of it this visit's leg has carried

    @property
    def load_text(self) -> str:
        return f"load {self.load} of {self.loads}"
