"""Limits the bytes that were read but not yet written, so that a slow destination does not fill the memory."""

import asyncio
import collections

BYTES_IN_FLIGHT = 64 << 20


class Budget:
    """Grants claims for memory in their order of arrival, so that small claims cannot delay a large claim forever."""

    def __init__(self, size: int = BYTES_IN_FLIGHT) -> None:
        self._size = size
        self._free = size
        self._waiting: collections.deque[tuple[int, asyncio.Future[None]]] = collections.deque()

    @property
    def speed_limit(self) -> float:
        """The bytes per second that the speed limits allow now, or 0 if there is no limit."""
        return 0

    async def pay_ahead(self, size: int) -> None:
        """Waits until the speed limits allow `size` more bytes. The base class has no limits.

        Call this before taking resources that other jobs need, so that those jobs are not blocked during the wait.
        """

    def _can_grant(self, size: int) -> bool:
        """Returns whether the claim fits now. A claim larger than the whole budget fits when the budget is unused."""
        return min(size, self._size) <= self._free

    async def take(self, size: int) -> None:
        if not self._waiting and self._can_grant(size):
            self._free -= size
            return
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((size, granted))
        try:
            await granted
        except asyncio.CancelledError:
            self.give(0 if granted.cancelled() else size)
            raise

    def give(self, size: int) -> None:
        self._free += size
        while self._waiting:
            wanted, granted = self._waiting[0]
            if not granted.cancelled():
                if not self._can_grant(wanted):
                    break
                self._free -= wanted
                granted.set_result(None)
            self._waiting.popleft()
