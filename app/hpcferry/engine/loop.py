"""The engine's thread."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from hpcferry.model.errors import ConnectError, FerryError, as_ferry_error
from hpcferry.system.tasks import in_thread

T = TypeVar("T")


class Loop:
    def __init__(self, log: Callable[[FerryError], None]) -> None:
        self._log = log
        self._loop = asyncio.new_event_loop()
        self._commands: set[asyncio.Task[Any] | None] = set()
        self._thread = threading.Thread(target=self._loop.run_forever, name="engine", daemon=True)
        self._thread.start()

    @property
    def closed(self) -> bool:
        return self._loop.is_closed()

    def command(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        async def run() -> T:
            self._commands.add(asyncio.current_task())
            try:
                return await work()
            except Exception as error:
                failure = as_ferry_error(error)
                is_unexpected = failure is not error
                if is_unexpected or isinstance(error, ConnectError):
                    self._log(failure)
                raise failure from None
            finally:
                self._commands.discard(asyncio.current_task())

        return asyncio.run_coroutine_threadsafe(run(), self._loop)

    def blocking(self, call: Callable[[], T]) -> Future[T]:
        return self.command(lambda: in_thread(call))

    def cancel_commands(self) -> list[asyncio.Task[Any]]:
        """Cancels all running commands except the calling command, and returns the cancelled tasks."""
        return [task for task in self._commands - {asyncio.current_task()} if task and task.cancel()]

    def soon(self, call: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(call)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.set_exception_handler(_report_unless_expected)
        self._loop.close()


def _report_unless_expected(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Reports an unhandled error, unless it is a `FerryError`.

    Work can fail in the loop's last iteration, such as a commit to a full disk, when no caller is left to be told.
    """
    if not isinstance(context.get("exception"), FerryError):
        loop.default_exception_handler(context)
