"""Runs coroutines concurrently, and blocking calls on threads."""

import asyncio
import concurrent.futures
import contextlib
import hashlib
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
U = TypeVar("U")

_MOST_BYTES_TO_HASH_ON_THE_LOOP = 1 << 20


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Runs all awaitables concurrently, and returns their results.

    The first error, or a cancellation, cancels the others and waits for them to end. asyncio.TaskGroup is not used,
    because before Python 3.13 it loses a cancellation that arrives together with an error.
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


async def all_settled(work: Iterable[Awaitable[T]]) -> list[T]:
    """Works like `all_of`, but lets all awaitables finish before it raises an error."""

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
    first_result, second_result = await all_of([first, second])
    return cast(T, first_result), cast(U, second_result)


async def each_of(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item


async def for_each(
    items: AsyncIterator[T], step: Callable[[T], Awaitable[None]], at_once: int, until: Callable[[], bool] = bool
) -> None:
    """Runs `step` on each item, several at a time. It takes no more items once `until` returns true."""
    taking = asyncio.Lock()

    async def take() -> T:
        async with taking:
            if until():
                raise StopAsyncIteration
            return await anext(items)

    async with contextlib.aclosing(cast(AsyncGenerator[T, None], items)):
        await with_workers(take, step, at_once)


async def with_workers(take: Callable[[], Awaitable[T]], step: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """Runs `step` on each item that `take` returns, until `take` raises `StopAsyncIteration` or a step fails.

    Workers are started only when all others are busy, because a thousand idle tasks would slow a small job down.
    """
    workers: list[asyncio.Task[None]] = []
    must_stop = asyncio.Event()
    idle = running = 0

    def add_workers(count: int) -> None:
        nonlocal idle, running
        idle += count
        running += count
        for _ in range(count):
            workers.append(asyncio.create_task(work()))
            workers[-1].add_done_callback(worker_ended)

    def worker_ended(worker: asyncio.Task[None]) -> None:
        nonlocal running
        running -= 1
        if worker.cancelled() or worker.exception() or not running:
            must_stop.set()

    async def work() -> None:
        nonlocal idle
        while True:
            try:
                item = await take()
            except StopAsyncIteration:
                return
            idle -= 1
            if not idle:
                add_workers(min(len(workers), at_once - len(workers)))
            await step(item)
            idle += 1

    add_workers(1)
    try:
        await must_stop.wait()
        ended = [worker for worker in workers if worker.done()]
    finally:
        await _cancel_and_wait(workers)
    for worker in ended:
        worker.result()


async def first_of(work: Iterable[Awaitable[Any]]) -> None:
    """Runs all awaitables until the first of them ends, and then cancels the others."""
    await _wait_then_stop([asyncio.ensure_future(piece) for piece in work], asyncio.FIRST_COMPLETED)


async def _wait_then_stop(tasks: Sequence[asyncio.Future[T]], when: str) -> None:
    try:
        done, _ = await asyncio.wait(tasks, return_when=when)
    finally:
        await _cancel_and_wait(tasks)
    for task in tasks:
        if task in done:
            task.result()


async def _cancel_and_wait(tasks: Sequence[asyncio.Future[T]]) -> None:
    for task in tasks:
        task.add_done_callback(ignore_outcome)
    if running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running)


def ignore_outcome(future: asyncio.Future[Any]) -> None:
    """Marks a future's error as seen, so that asyncio does not log it. Use this as a done-callback."""
    if not future.cancelled():
        future.exception()


async def in_thread(call: Callable[[], T]) -> T:
    """Runs a blocking call on a daemon thread, which does not keep the program from quitting."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


async def hashed(hasher: "hashlib._Hash", data: bytes) -> bytes:
    """Adds data to a hash, and returns the digest so far. Much data is hashed on a thread, which frees the loop."""
    if len(data) > _MOST_BYTES_TO_HASH_ON_THE_LOOP:
        await in_thread(lambda: hasher.update(data))
    else:
        hasher.update(data)
    return hasher.digest()


class SharedLookup(Generic[T, U]):
    """Shares one lookup between callers that ask about the same subject in the same iteration of the event loop.

    A caller never joins a lookup that has already started, so no answer is older than the call.
    """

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
    """A task that many callers can await. Cancelling one caller does not stop the task for the others."""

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
        """Cancels the task. If the task has produced a result, or still produces one, `release` is called with it."""
        if self.task.cancel():
            self.task.add_done_callback(lambda _: self.abandon(release))
        elif not (self.task.cancelled() or self.task.exception()):
            release(self.task.result())
