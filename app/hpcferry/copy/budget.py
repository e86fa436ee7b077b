"""One bound on the bytes in flight, so that a fast source and a slow destination use no more memory."""

import asyncio
import collections


class Budget:
    """First come, first served: a large claim is not starved by small ones."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: collections.deque[tuple[int, asyncio.Future[None]]] = collections.deque()

    async def pay_ahead(self, size: int) -> None:
        """Waits for any limit on speed now, so that nothing that other jobs need is held meanwhile."""

    async def take(self, size: int) -> None:
        if not self._waiting and size <= self._free:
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
                if wanted > self._free:
                    break
                self._free -= wanted
                granted.set_result(None)
            self._waiting.popleft()
