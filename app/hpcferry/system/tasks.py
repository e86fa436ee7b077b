"""The ways in which coroutines here run side by side, or beside a thread."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
U = TypeVar("U")


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Run everything at once. The first error, or a cancel, stops the rest and waits for them.

    asyncio.TaskGroup before Python 3.13 drops a cancel that arrives together with an error.
    """
    pieces = list(work)
    if len(pieces) <= 1:
        return [await piece for piece in pieces]
    tasks = [asyncio.ensure_future(piece) for piece in pieces]
    await _wait_then_stop(tasks, asyncio.FIRST_EXCEPTION)
    return [task.result() for task in tasks]


async def in_batches(step: Callable[[T], Awaitable[object]], items: Sequence[T], size: int = 256) -> None:
    for first in range(0, len(items), size):
        await all_of(map(step, items[first : first + size]))


async def all_to_their_end(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `all_of`, but an error is raised only when the rest has ended too."""

    async def outcome(piece: Awaitable[T]) -> T | Exception:
        try:
            return await piece
        except Exception as error:
            return error

    outcomes = await all_of(map(outcome, work))
    if errors := [result for result in outcomes if isinstance(result, Exception)]:
        raise errors[0]
    return cast(list[T], outcomes)


async def both(first: Awaitable[T], second: Awaitable[U]) -> tuple[T, U]:
    one, other = await all_of([first, second])
    return cast(T, one), cast(U, other)


async def for_each(
    items: AsyncIterator[T], step: Callable[[T], Awaitable[None]], at_once: int, until: Callable[[], bool] = bool
) -> None:
    """Run `step` on each item, several at a time, and take no more once `until` holds."""
    taking = asyncio.Lock()

    async def work() -> None:
        while not until():
            async with taking:
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    return
            await step(item)

    async with contextlib.aclosing(cast(AsyncGenerator[T, None], items)):
        await all_of(work() for _ in range(at_once))


async def first_of(work: Iterable[Awaitable[Any]]) -> None:
    """Run everything until one ends, then stop the rest."""
    await _wait_then_stop([asyncio.ensure_future(piece) for piece in work], asyncio.FIRST_COMPLETED)


async def _wait_then_stop(tasks: Sequence[asyncio.Future[T]], when: str) -> None:
    try:
        done, _ = await asyncio.wait(tasks, return_when=when)
    finally:
        for task in tasks:
            task.add_done_callback(ignore_outcome)
        if running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running)
    for task in tasks:
        if task in done:
            task.result()


def ignore_outcome(future: asyncio.Future[Any]) -> None:
    """A done-callback for a future whose error nobody needs to hear of."""
    if not future.cancelled():
        future.exception()


async def in_thread(call: Callable[[], T]) -> T:
    """Run a call that may block for long on a thread that does not keep the program from quitting."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


class SharedLookup(Generic[T, U]):
    """Asks a question once for all who put it in the same turn of the loop. No answer is older than its question."""

    def __init__(self, ask: Callable[[T], Awaitable[U]]) -> None:
        self._ask = ask
        self._not_begun: dict[T, SharedTask[U]] = {}

    async def __call__(self, subject: T) -> U:
        if subject not in self._not_begun:
            self._not_begun[subject] = SharedTask(self._begin(subject))
        return await self._not_begun[subject].result()

    async def _begin(self, subject: T) -> U:
        del self._not_begun[subject]
        return await self._ask(subject)


class SharedTask(Generic[T]):
    """One task that many await. A waiter's cancel does not stop it for the others."""

    def __init__(self, work: Awaitable[T]) -> None:
        self.task = asyncio.ensure_future(work)
        self.task.add_done_callback(ignore_outcome)
        self.waiters = 0

    async def result(self) -> T:
        if not self.task.done():
            self.waiters += 1
            try:
                await asyncio.wait([self.task])
            finally:
                self.waiters -= 1
        return self.task.result()

    def abandon(self, release: Callable[[T], object]) -> None:
        """Stop it. What it has made, or still makes, goes to `release`."""
        if self.task.cancel():
            self.task.add_done_callback(lambda _: self.abandon(release))
        elif not (self.task.cancelled() or self.task.exception()):
            release(self.task.result())
