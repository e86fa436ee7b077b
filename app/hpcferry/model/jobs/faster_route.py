"""The offer to send the rest of a long copy directly: how its time is estimated, and when it is worth making."""

import enum
from dataclasses import dataclass

LONG_SECONDS = 30 * 60  # a shorter copy is not worth a question
ASSUMED_RATE = 50e6  # in bytes per second; just below the slowest rate in the 2023 NHR data transfer report
FILES_A_SECOND = 500
START_SECONDS = 60  # for the user's answers, the logins, and a new scan
_BYTES_IN_FLIGHT = 4 << 20  # what one login carries in each round trip
_CLEARLY_FASTER = 2  # an estimate can easily be wrong by this factor


class Basis(enum.Enum):
    """What an estimate of the direct rate rests on."""

    EARLIER_TRANSFER = enum.auto()
    PRESET = enum.auto()
    ASSUMPTION = enum.auto()


@dataclass(frozen=True)
class DirectRate:
    bytes_per_second: float
    basis: Basis
    logins: int = 1  # how many logins that rate needs

    def seconds_for(self, size: int, files: int, limit: float) -> float:
        """`limit` is the job's speed limit, or 0. It holds on the direct route too."""
        rate = min(self.bytes_per_second, limit or self.bytes_per_second)
        return START_SECONDS + size / rate + files / FILES_A_SECOND


@dataclass(frozen=True)
class DirectPath:
    """A center has been seen to reach the other side."""

    starter: str
    other: str
    is_with_store: bool = False
    round_trip: float | None = None  # in seconds; an upper limit, since it includes the work of both hosts
    helpful_logins: int = 1
    needs_new_login: bool = False  # the user must log in to the starter once more, with a password or code
    continues_files: bool = False  # a file that is partly sent does not start again


@dataclass(frozen=True)
class FasterRoute:
    """The offer. Both times are for what is left of the job."""

    path: DirectPath
    rate: DirectRate
    stream_seconds: float
    direct_seconds: float
    is_scanning: bool = False  # more files may be found, so both times may grow


def rate_along(path: DirectPath, known: DirectRate) -> DirectRate:
    """Returns the rate to expect, once the distance is known. A rate that was really reached needs no correction."""
    if known.basis is Basis.EARLIER_TRANSFER:
        return known
    rate, logins = known.bytes_per_second, path.helpful_logins
    if known.basis is Basis.ASSUMPTION and path.round_trip:
        rate = min(rate, logins * _BYTES_IN_FLIGHT / path.round_trip)
    return DirectRate(rate, known.basis, logins)


def is_worth_offering(stream_seconds: float, direct_seconds: float) -> bool:
    return stream_seconds > LONG_SECONDS and is_clearly_faster(stream_seconds, direct_seconds)


def is_clearly_faster(stream_seconds: float, direct_seconds: float) -> bool:
    return direct_seconds * _CLEARLY_FASTER <= stream_seconds
