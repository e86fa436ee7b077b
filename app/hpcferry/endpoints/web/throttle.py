"""Limits how many requests run at once, and lowers the limit while a server asks for a lower rate."""

import asyncio
import collections
import contextlib
import time
from collections.abc import AsyncIterator

_SECONDS_BETWEEN_CUTS = 1.0  # requests that were refused together count as one refusal


class Throttle:
    def __init__(self, most: int) -> None:
        self._most = most
        self._allowed = float(most)
        self._running = 0
        self._waiting: collections.deque[asyncio.Future[None]] = collections.deque()
        self._last_cut = -_SECONDS_BETWEEN_CUTS

    def slow_down(self) -> None:
        if time.monotonic() - self._last_cut >= _SECONDS_BETWEEN_CUTS:
            self._last_cut = time.monotonic()
            self._allowed = max(1.0, min(self._allowed, self._running + 1) / 2)

    def speed_up(self) -> None:
        self._allowed = min(self._most, self._allowed + 1 / self._allowed)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append(granted)
        self._grant()
        try:
            await granted
            yield
        finally:
            if not granted.cancelled():
                self._running -= 1
            self._grant()

    def _grant(self) -> None:
        while self._waiting and self._running + 1 <= self._allowed:
            if not (granted := self._waiting.popleft()).cancelled():
                self._running += 1
                granted.set_result(None)
