"""How much is under way on a line, and when a site gets more logins. The line and its clock are simulated."""

import asyncio
import collections
from types import SimpleNamespace

import pytest

from hpcferry.endpoints.sftp.more_logins import LoginPolicy, Traffic
from hpcferry.endpoints.sftp.window import Window

REQUEST = 32 << 10


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr("hpcferry.endpoints.sftp.window.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


class Line:
    """A line with a queue that never overflows, and a sender that always has more to send."""

    def __init__(self, clock, rate, round_trip):
        self.clock, self.rate, self.round_trip = clock, rate, round_trip
        self.window = Window()
        self.window.note_round_trip(round_trip)
        self._under_way = collections.deque()
        self._free_at = 0

    def run(self, seconds):
        """Returns the share of the line that was used, and the median time that a request took."""
        return asyncio.run(self._run(seconds))

    async def _run(self, seconds):
        self.window._has_changed = asyncio.Event()
        end, times = self.clock.now + seconds, []
        waiting = None
        while self.clock.now < end:
            waiting = waiting or asyncio.create_task(self.window.wait_for_room())
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if waiting.done():
                waiting = None
                self._free_at = max(self._free_at, self.clock.now) + REQUEST / self.rate
                self._under_way.append((self._free_at + self.round_trip, self.window.add(REQUEST)))
            else:
                arrival, ticket = self._under_way.popleft()
                self.clock.now = max(self.clock.now, arrival)
                self.window.finish(ticket, REQUEST)
                times.append(self.clock.now - ticket.sent_at)
        return len(times) * REQUEST / seconds / self.rate, sorted(times)[len(times) // 2]


@pytest.mark.parametrize(("rate", "round_trip"), [(6e6, 0.04), (30e6, 0.1), (2.5e6, 0.02), (30e6, 0.001)])
def test_the_line_is_full_and_its_queue_is_short(clock, rate, round_trip):
    line = Line(clock, rate, round_trip)
    line.run(3)
    used, seconds = line.run(11)
    assert used > 0.97
    assert seconds < 1.4 * (round_trip + max(round_trip, 0.05))


def test_the_queue_is_empty_while_someone_waits_for_a_folder(clock):
    line = Line(clock, 6e6, 0.04)
    line.run(2)
    line.window.listings = 1
    assert line.run(2)[1] < 0.06


def test_the_window_follows_a_line_that_gets_slower(clock):
    line = Line(clock, 30e6, 0.03)
    line.run(2)
    line.rate = 3e6
    line.run(4)
    assert line.run(2)[1] < 0.12


def test_a_queue_of_other_traffic_does_not_starve_the_transfer(clock):
    line = Line(clock, 6e6, 0.02)
    line.run(2)
    line.round_trip = 0.3
    line.run(14)
    assert line.run(3)[0] > 0.95


def test_a_file_that_waits_for_tape_does_not_hold_up_others(clock, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.sftp.window._OVERDUE_SECONDS", 0.01)

    async def work():
        window = Window()
        window.add(8 << 20)
        waiting = asyncio.create_task(window.wait_for_room())
        _, still_waiting = await asyncio.wait([waiting], timeout=0.05)
        clock.now += 60
        await waiting
        return len(still_waiting)

    assert asyncio.run(work()) == 1


def logins_after(rates, *, most=4, round_trip=0.03, held_back=True):
    """`rates` has the rate of each period in MB/s."""
    policy = LoginPolicy(most)
    for rate in rates:
        policy.logins_to_add(Traffic(rate * 1e6, rate * 1.2e6, held_back), round_trip)
    return policy.logins


@pytest.mark.parametrize(
    ("rates", "options", "logins"),
    [
        ([6.2, 6.3, 6.1, 6.2, 5.5], {}, 2),
        ([1.7, 3.3], {}, 4),
        ([5.4, 2.4], {}, 4),
        ([6.2, 6.2, 6.2, 2.0], {}, 4),
        ([1.7, 3.3, 6.5, 13], {"most": 3}, 3),
        ([1.7, 3.3, 6.5, 6.6], {"most": 8}, 8),
        ([1.7, 1.7, 1.7], {"held_back": False}, 1),
        ([38], {"round_trip": 0.1, "held_back": False}, 4),
        ([0, 0], {}, 1),
    ],
    ids=[
        "a full line costs one trial",
        "lost packets",
        "lost packets after a fast start",
        "the line gets worse",
        "the site's limit",
        "a high limit",
        "the other side is slower",
        "far away",
        "a disk that hangs",
    ],
)
def test_logins_are_added_as_long_as_they_gain(rates, options, logins):
    assert logins_after(rates, **options) == logins
