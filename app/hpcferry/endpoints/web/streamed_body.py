"""Sends blocks that arrive in any order as the body of one request, without holding the whole body in memory."""

import asyncio
import collections
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Generic, TypeVar

from hpcferry.model.files.segments import Segment
from hpcferry.system.tasks import SharedTask

T = TypeVar("T")


class StreamedBody(Generic[T]):
    """`send` gets the body, makes the request, and returns a result or raises. It must read the whole body to succeed.

    Call `close` at the end, which stops a request that is still under way.
    """

    def __init__(self, part: Segment, send: Callable[[AsyncIterator[bytes]], Awaitable[T]]) -> None:
        self._part = part
        loop = asyncio.get_running_loop()
        # By offset. Each future is resolved with a block, and with a future that says when the block has been sent.
        self._blocks: dict[int, asyncio.Future[tuple[bytes, asyncio.Future[None]]]] = collections.defaultdict(
            loop.create_future
        )
        self._request = SharedTask(send(self._in_order()))

    async def put(self, offset: int, data: bytes) -> T | None:
        """Returns when the block has been sent. For the last block, it waits for the reply and returns the result."""
        is_sent: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if not (block := self._blocks[offset]).done():
            block.set_result((data, is_sent))
        either: list[asyncio.Future[Any]] = [is_sent, self._request.task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if is_sent.done() and offset + len(data) < self._part.end:
            return None
        return await self._request.result()

    async def _in_order(self) -> AsyncIterator[bytes]:
        offset = self._part.start
        while offset < self._part.end:
            data, is_sent = await self._blocks[offset]
            del self._blocks[offset]
            if not data:  # this ends a body whose size was not known
                return
            yield data
            is_sent.set_result(None)
            offset += len(data)

    def close(self) -> None:
        self._request.task.cancel()
