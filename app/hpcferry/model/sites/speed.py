"""The results of a speed test, and what they mean."""

from dataclasses import dataclass, field

from hpcferry.model.text import size_text


@dataclass(frozen=True)
class Measurement:
    site: str
    upload: bool
    to_disk: bool
    streams: int
    rate: float  # bytes per second

    @property
    def label(self) -> str:
        streams = "1 stream" if self.streams == 1 else f"{self.streams} streams"
        return f"{'to' if self.upload else 'from'} {self.site}, {'disk' if self.to_disk else 'memory'}, {streams}"


@dataclass
class SpeedResults:
    sites: tuple[str, str]
    measures: list[Measurement] = field(default_factory=list)
    round_trips: dict[str, float] = field(default_factory=dict)  # seconds
    notes: list[str] = field(default_factory=list)

    def best(self, site: str, *, upload: bool, to_disk: bool = True) -> float | None:
        """Returns the highest rate that was measured for this site and direction, or None if there is none."""
        rates = (
            measure.rate
            for measure in self.measures
            if measure.site == site and measure.upload == upload and measure.to_disk == to_disk
        )
        return max(rates, default=None)

    @property
    def findings(self) -> list[str]:
        directions = dict.fromkeys((self.sites, self.sites[::-1]))
        bottlenecks = [self._bottleneck(source, destination) for source, destination in directions]
        return [*filter(None, bottlenecks), *self.notes]

    def _bottleneck(self, source: str, destination: str) -> str | None:
        down = self.best(source, upload=False)
        up = self.best(destination, upload=True)
        if not (down and up):
            return None
        rate = min(down, up)
        upload = up < down
        site, other = (destination, source) if upload else (source, destination)
        rate_without_disk = self.best(site, upload=upload, to_disk=False)
        rate_of_other_site = self.best(other, upload=upload)
        if rate_without_disk and rate < 0.7 * rate_without_disk:
            cause = f"the disk at {site}"
        elif rate_of_other_site and rate_of_other_site < 1.25 * rate:
            cause = f"most likely this computer or its {'upload' if upload else 'download'} speed"
        else:
            cause = f"the network {'to' if upload else 'from'} {site}"
        return f"From {source} to {destination}, expect {size_text(rate)}/s. The bottleneck is {cause}."
