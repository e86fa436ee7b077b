"""Keeps only as much data under way to or from a site as the line needs.

More data would only wait in a queue on the way, and every listing would wait behind it. The method is that of TCP's
BBR: the window is the best recent rate, times the round trip and a short time in the queue.
"""

import asyncio
import math
import time
from dataclasses import dataclass

from hpcferry.model.files.segments import BLOCK

_FIRST_RATE = 5e6  # bytes per second, until the line has been measured
_SMALLEST_WINDOW = 128 << 10  # for each login, so that TCP has enough to send after a lost packet
_QUEUE_SECONDS = 0.05  # this much reserve hides the jitter of Wi-Fi and of busy computers
_RATE_SECONDS = 1.0  # the best rate is remembered for one to two such periods
_ROUND_TRIP_SECONDS = 10.0  # the round trip is measured anew this often, since other traffic can lengthen it
_OVERDUE_SECONDS = 2.0


@dataclass(frozen=True, slots=True, eq=False)
class Ticket:
    """One request that is under way, and the state of its window when it was sent."""

    size: int
    sent_at: float
    moved_before: int
    moved_before_at: float
    was_held_back: bool
    measures_round_trip: bool


class Window:
    """Limits the data under way in one direction, over all logins to a site."""

    def __init__(self) -> None:
        self.logins = 1
        self.listings = 0  # the number of listings that somebody is waiting for
        self.moved_bytes = 0
        self.one_sender = asyncio.Lock()
        self.has_been_full = asyncio.Event()  # whoever waits for this clears it
        self._shortest_round_trip = self._round_trip = 0.0
        self._round_trip_period = _period(_ROUND_TRIP_SECONDS)
        self._best_rates = [_FIRST_RATE, 0.0]  # of the previous period and of the current one
        self._rate_period: int | None = None
        self._moved_at = 0.0
        self._tickets: dict[Ticket, None] = {}  # oldest first
        self._under_way = 0
        self._latest_request = 0  # its size
        self._has_changed = asyncio.Event()
        self._full_since: float | None = None
        self._full_seconds = 0.0
        self._was_full = False

    def note_round_trip(self, seconds: float) -> None:
        """Notes the round trip of the idle line."""
        self._shortest_round_trip = self._round_trip = seconds

    @property
    def rate(self) -> float:
        return max(self._best_rates)

    @property
    def full_seconds(self) -> float:
        """For how long, in total, data has had to wait for this window."""
        return self._full_seconds + (0 if self._full_since is None else time.monotonic() - self._full_since)

    @property
    def _must_measure_round_trip(self) -> bool:
        return self._round_trip_period != _period(_ROUND_TRIP_SECONDS)

    @property
    def size(self) -> int:
        if self._must_measure_round_trip:
            seconds = self._round_trip / 2  # our own queue must be empty for the measurement
        elif self.listings:
            seconds = self._round_trip
        else:
            size = int(self.rate * (self._round_trip + max(self._round_trip, _QUEUE_SECONDS)))
            # A request counts until its last byte has arrived. So large requests need room for one more.
            return max(_SMALLEST_WINDOW * self.logins, size + min(size, self._latest_request))
        return max(_SMALLEST_WINDOW * self.logins, int(self.rate * seconds))

    async def wait_for_room(self) -> None:
        """Waits until less than the window's size is under way. The caller must hold `one_sender`."""
        if self._under_way < self.size:
            return
        self._full_since = time.monotonic()
        self.has_been_full.set()
        try:
            # Room for several requests is awaited, because sending them together takes less processor time.
            while self._under_way >= self.size - min(self.size // 8, BLOCK):
                self._has_changed.clear()
                timer = asyncio.get_running_loop().call_later(_OVERDUE_SECONDS, self._has_changed.set)
                try:
                    await self._has_changed.wait()
                finally:
                    timer.cancel()
                self._forget_overdue()
        finally:
            self._full_seconds, self._full_since = self.full_seconds, None
            self._was_full = True

    def _forget_overdue(self) -> None:
        """Stops counting requests that wait for a server's disk or tape, so that they do not hold up other files."""
        sent_before = time.monotonic() - max(_OVERDUE_SECONDS, 4 * self._under_way / self.rate)
        while (oldest := next(iter(self._tickets), None)) and oldest.sent_at < sent_before:
            self._remove(oldest)

    def _remove(self, ticket: Ticket) -> None:
        if ticket in self._tickets:
            del self._tickets[ticket]
            self._under_way -= ticket.size
            self._has_changed.set()

    def add(self, size: int) -> Ticket:
        now = time.monotonic()
        moved_at = self._moved_at if self._tickets else now
        ticket = Ticket(size, now, self.moved_bytes, moved_at, self._was_full, self._must_measure_round_trip)
        if not self._tickets:
            self._moved_at = now
        self._was_full = False
        self._tickets[ticket] = None
        self._under_way += size
        self._latest_request = size
        return ticket

    def finish(self, ticket: Ticket, moved: int) -> None:
        """Notes that a request has ended, and how many bytes it has moved over the line."""
        self._remove(ticket)
        if not moved:
            return
        self.moved_bytes += moved
        self._moved_at = now = time.monotonic()
        rate = (self.moved_bytes - ticket.moved_before) / max(now - ticket.moved_before_at, 0.001)
        # A low rate says nothing about the line if there was little to send.
        if rate > self.rate or (ticket.was_held_back and not self.listings):
            self._note_rate(rate)
        round_trip = max(self._shortest_round_trip, now - ticket.sent_at - moved / self.rate)
        if ticket.measures_round_trip and self._must_measure_round_trip:
            self._round_trip_period = _period(_ROUND_TRIP_SECONDS)
            self._round_trip = round_trip
        self._round_trip = min(self._round_trip, round_trip)

    def _note_rate(self, rate: float) -> None:
        period = _period(_RATE_SECONDS)
        if self._rate_period not in (None, period):
            self._best_rates = [self._best_rates[1], 0.0]
        self._rate_period = period
        self._best_rates[1] = max(self._best_rates[1], rate)


def _period(seconds: float) -> int:
    """Returns the number of the current period. All windows agree on it, so they empty a shared queue together."""
    return math.floor(time.monotonic() / seconds)


class Turn:
    """One sender's turn at a window. The requests for one block go out together, so that blocks arrive in order.

    The turn begins with the first wait. It ends with `end` or with the context, and a later wait begins another.
    """

    def __init__(self, window: Window) -> None:
        self.window = window
        self._has_begun = False

    def __enter__(self) -> "Turn":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    async def wait_for_room(self) -> None:
        if not self._has_begun:
            await self.window.one_sender.acquire()
            self._has_begun = True
        await self.window.wait_for_room()

    def end(self) -> None:
        if self._has_begun:
            self._has_begun = False
            self.window.one_sender.release()


@dataclass(frozen=True)
class Windows:
    """A line can be much slower in one direction than in the other, so each direction has its own window."""

    reading: Window
    writing: Window

    @property
    def both(self) -> tuple[Window, Window]:
        return self.reading, self.writing
