"""The results of a speed test, and what they mean."""

import itertools
from dataclasses import dataclass, field

from hpcferry.model.text import size_text


@dataclass(frozen=True)
class Measure:
    site: str
    upload: bool
    to_disk: bool
    streams: int
    rate: float  # bytes a second

    @property
    def label(self) -> str:
        streams = "1 stream" if self.streams == 1 else f"{self.streams} streams"
        return f"{'to' if self.upload else 'from'} {self.site}, {'disk' if self.to_disk else 'memory'}, {streams}"


@dataclass
class Speeds:
    sites: tuple[str, str]
    measures: list[Measure] = field(default_factory=list)
    round_trips: dict[str, float] = field(default_factory=dict)  # seconds
    notes: list[str] = field(default_factory=list)

    def best(self, site: str, *, upload: bool, to_disk: bool = True) -> float | None:
        alike = (one for one in self.measures if (one.site, one.upload, one.to_disk) == (site, upload, to_disk))
        return max((one.rate for one in alike), default=None)

    @property
    def findings(self) -> list[str]:
        ways = dict.fromkeys((self.sites, self.sites[::-1]))
        return [*filter(None, itertools.starmap(self._bottleneck, ways)), *self.notes]

    def _bottleneck(self, source: str, destination: str) -> str | None:
        down, up = self.best(source, upload=False), self.best(destination, upload=True)
        if not (down and up):
            return None
        rate, upload = min(down, up), up < down
        site, other = (destination, source) if upload else (source, destination)
        if rate < 0.7 * (self.best(site, upload=upload, to_disk=False) or 0):
            cause = f"the disk at {site}"
        elif (self.best(other, upload=upload) or 2 * rate) < 1.25 * rate:
            cause = f"most likely this computer or its line, {'up' if upload else 'down'}wards"
        else:
            cause = f"the way {'to' if upload else 'from'} {site}"
        return f"From {source} to {destination}, expect {size_text(rate)}/s. The bottleneck is {cause}."
