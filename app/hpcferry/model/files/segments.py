"""How a file is cut into segments, the unit of checkpoints and checksums."""

from collections.abc import Iterable
from dataclasses import dataclass

BLOCK = 1 << 20  # the unit of reading and writing
GRAIN = 16 << 10  # a segment consists of whole blocks; where a hop's load or an old file ends, of whole grains


@dataclass(frozen=True, slots=True)
class Segment:
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


Digests = dict[Segment, bytes]  # SHA-256


def segments_of(size: int) -> list[Segment]:
    """Cuts a file into segments of 1 to 64 MiB, if possible about 64. An empty file has one empty segment."""
    step = BLOCK * min(64, max(1, size // (64 * BLOCK)))
    return [Segment(start, min(step, size - start)) for start in range(0, max(size, 1), step)]


def without(segments: Iterable[Segment], taken: Iterable[Segment]) -> list[Segment]:
    """Returns what is left of `segments`, in order, when the bytes of `taken` are cut out."""
    cuts = sorted(taken, key=lambda cut: cut.start)
    left = []
    first = 0
    for segment in segments:
        at = segment.start
        while first < len(cuts) and cuts[first].end <= at:
            first += 1
        for place in range(first, len(cuts)):
            if cuts[place].start >= segment.end:
                break
            if cuts[place].start > at:
                left.append(Segment(at, cuts[place].start - at))
            at = max(at, cuts[place].end)
        if at < segment.end or not (segment.size or cuts):
            left.append(Segment(at, segment.end - at))
    return left


def blocks_within(segments: Iterable[Segment], most: int) -> list[Segment]:
    """Returns the first `most` bytes of `segments`, cut at block boundaries."""
    blocks = []
    for segment in segments:
        at = segment.start
        while at < segment.end and most:
            size = min(BLOCK - at % BLOCK, segment.end - at, most)
            blocks.append(Segment(at, size))
            at += size
            most -= size
    return blocks


def total(segments: Iterable[Segment]) -> int:
    return sum(segment.size for segment in segments)
