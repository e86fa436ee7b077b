"""Decides when a site gets another login.

One TCP connection is slow if packets get lost, or if the site is so far away that TCP's window limits it. More logins
then help. They do not help if the line or the disk is the limit. Only a trial tells these cases apart.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hpcferry.endpoints.sftp.window import Windows
from hpcferry.system.tasks import first_of

# With a shorter round trip than this, a usual TCP window of 4 MiB nearly fills a gigabit link.
FAR_SECONDS = 0.045
FULL_TCP_WINDOW = 2_500_000  # bytes in each round trip
MEASURING_SECONDS = 1.0
_LEAST_GAIN = 1.2
_SLUMP = 0.6  # below this share of the line's known rate, the line is not the limit
_MOSTLY = 0.7


@dataclass(frozen=True)
class Traffic:
    """What a site's logins have carried in one period."""

    rate: float  # bytes per second
    best_rate: float  # the best of the shorter moments
    is_held_back: bool  # data has mostly waited for the site, and not for the other side or for this processor


class LoginPolicy:
    def __init__(self, most_logins: int) -> None:
        self.logins = 1
        self._most_logins = most_logins
        self._rate_before_trial: float | None = None
        self._line_rate = math.inf  # what the line was seen to carry when another login last gained nothing

    @property
    def may_add(self) -> bool:
        return self.logins < self._most_logins

    def logins_to_add(self, traffic: Traffic, round_trip: float) -> int:
        """Judges the last trial by the traffic since, and returns how many logins to add now."""
        before, self._rate_before_trial = self._rate_before_trial, None
        if self.logins == 1 and fills_tcp_window(traffic.rate, round_trip):
            return self._add(self._most_logins, traffic)  # the gain is certain
        if not traffic.is_held_back or not traffic.rate:
            return 0
        if before is not None:
            # A new connection is fast until its first packet is lost. A lower rate than before is a sign of that.
            has_gained = traffic.rate >= _LEAST_GAIN * before
            self._line_rate = math.inf if has_gained else max(before, traffic.best_rate)
        # The number of logins is doubled, because a smaller gain would be lost in the noise.
        return self._add(self.logins, traffic) if traffic.rate < _SLUMP * self._line_rate else 0

    def _add(self, wanted: int, traffic: Traffic) -> int:
        count = min(wanted, self._most_logins - self.logins)
        self.logins += count
        self._rate_before_trial = traffic.rate
        return count


def fills_tcp_window(rate: float, round_trip: float) -> bool:
    return round_trip > FAR_SECONDS and rate * round_trip >= FULL_TCP_WINDOW


async def add_logins_that_gain(
    windows: Windows, most_logins: int, round_trip: Callable[[], float], add_logins: Callable[[int], Awaitable[None]]
) -> None:
    """Watches a site's traffic and adds logins, until there are `most_logins`."""
    policy = LoginPolicy(most_logins)
    while policy.may_add:
        await first_of(window.has_been_full.wait() for window in windows.both)
        for window in windows.both:
            window.has_been_full.clear()
        traffic = await _measure(windows, round_trip(), is_first_login=policy.logins == 1)
        if count := policy.logins_to_add(traffic, round_trip()):
            await add_logins(count)


async def _measure(windows: Windows, round_trip: float, *, is_first_login: bool) -> Traffic:
    """Measures the traffic for one period. The period ends early if the first login fills its TCP window."""
    began, processor_before = time.monotonic(), time.process_time()
    full_before = {window: window.full_seconds for window in windows.both}
    moved_before = _moved_bytes(windows)
    step = max(round_trip, FAR_SECONDS, MEASURING_SECONDS / 10)
    while time.monotonic() - began < max(MEASURING_SECONDS, 5 * round_trip):
        step_began, moved = time.monotonic(), _moved_bytes(windows)
        await asyncio.sleep(step)
        rate = (_moved_bytes(windows) - moved) / (time.monotonic() - step_began)
        if is_first_login and fills_tcp_window(rate, round_trip):
            return Traffic(rate, rate, is_held_back=True)
    seconds = time.monotonic() - began
    fullest = max(windows.both, key=lambda window: window.full_seconds - full_before[window])
    is_processor_busy = time.process_time() - processor_before > _MOSTLY * seconds
    return Traffic(
        rate=(_moved_bytes(windows) - moved_before) / seconds,
        best_rate=fullest.rate,
        is_held_back=fullest.full_seconds - full_before[fullest] > _MOSTLY * seconds and not is_processor_busy,
    )


def _moved_bytes(windows: Windows) -> int:
    return windows.reading.moved_bytes + windows.writing.moved_bytes
