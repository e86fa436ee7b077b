"""Measures the speed of a counter that only grows, for showing the transfer rate and the time left."""

import collections


class RateMeter:
    """Computes a counter's change per second, averaged over a sliding window."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._samples: collections.deque[tuple[float, float]] = collections.deque()

    def restart(self) -> None:
        self._samples.clear()

    def update(self, now: float, count: float) -> float:
        samples = self._samples
        if len(samples) == 1 and samples[0][1] == count:
            samples.clear()  # the time before the first progress, such as a login, does not count
        samples.append((now, count))
        while len(samples) > 2 and now - samples[1][0] >= self._seconds:
            samples.popleft()
        then, earlier = samples[0]
        return (count - earlier) / (now - then) if now > then else 0.0
