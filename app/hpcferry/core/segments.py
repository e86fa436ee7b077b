"""How a file is cut into segments, the unit of checkpoints and checksums."""

from dataclasses import dataclass

BLOCK = 1 << 20  # the unit of reading and writing; segments are whole blocks


@dataclass(frozen=True, slots=True)
class Segment:
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


Digests = dict[Segment, bytes]  # SHA-256


def segments_of(size: int) -> list[Segment]:
    """About 64 segments of 1 to 64 MiB each. An empty file has one empty segment."""
    step = BLOCK * min(64, max(1, size // (64 * BLOCK)))
    return [Segment(start, min(step, size - start)) for start in range(0, max(size, 1), step)]
