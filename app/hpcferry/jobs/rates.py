"""Speed and time left, from counters that only grow."""

import collections


class RateMeter:
    """Change per second, averaged over a sliding window."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._samples: collections.deque[tuple[float, float]] = collections.deque()

    def update(self, now: float, count: float) -> float:
        samples = self._samples
        if len(samples) == 1 and samples[0][1] == count:
            samples.clear()  # the time before anything moved, a login say, is not part of the rate
        samples.append((now, count))
        while len(samples) > 2 and now - samples[1][0] >= self._seconds:
            samples.popleft()
        then, earlier = samples[0]
        return (count - earlier) / (now - then) if now > then else 0.0
