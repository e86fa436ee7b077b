"""One bound on the bytes in flight, so that a fast source and a slow destination use no more memory."""

import asyncio
import collections

BYTES_IN_FLIGHT = 64 << 20


class Budget:
    """Claims are served in the order in which they come, so that small claims cannot starve a large claim."""

    def __init__(self, size: int = BYTES_IN_FLIGHT) -> None:
        self._size = size
        self._free = size
        self._waiting: collections.deque[tuple[int, asyncio.Future[None]]] = collections.deque()

    async def pay_ahead(self, size: int) -> None:
        """Waits for any limit on speed now, so that nothing that other jobs need is held during that wait."""

    def _can_grant(self, size: int) -> bool:
        """A claim that is larger than the whole budget is granted when nothing else is in flight."""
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
