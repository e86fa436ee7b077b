"""Runs the engine for one command, and answers its questions while waiting for it."""

import contextlib
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from hpcferry.cli import exit_status, prompts
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.json_report import JsonReport
from hpcferry.cli.text_report import TextReport, print_error
from hpcferry.core.errors import Unanswered
from hpcferry.core.events import Asked, Event, RunEnded
from hpcferry.core.sites import Transport
from hpcferry.engine import Engine

T = TypeVar("T")


class Driver:
    def __init__(self, ssh_config: Path | None, transport: Transport, *, as_json: bool, remember: bool) -> None:
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._report = JsonReport() if as_json else TextReport()
        self._ended: list[RunEnded] = []
        self._remember = remember
        self.engine = Engine(self._events.put, ssh_config=ssh_config, transport=transport)

    def close(self) -> None:
        self._report.pause()
        self.engine.close()

    def wait(self, future: Future[T]) -> T:
        future.add_done_callback(lambda _: self._events.put(None))
        while not future.done():
            self._next_event()
        return future.result()

    def follow(self, starts: Sequence[Callable[[], Future[Any]]]) -> Exit:
        """Start jobs and report on them until all have stopped. They run together, so that hops share their visits."""
        statuses, running = [Exit.OK], 0
        try:
            for start in starts:
                self.wait(start())
                running += 1
                while self._ended or (running and start is starts[-1]):
                    running -= self._next_end(statuses)
        except KeyboardInterrupt:
            self.engine.pause_all().result()
            while not self._events.empty():
                if isinstance(event := self._events.get(), RunEnded):
                    self._report.show(event)
            raise
        return max(statuses)

    def _next_end(self, statuses: list[Exit]) -> bool:
        """Whether a job has stopped for good."""
        if not self._ended:
            self._next_event()
            return False
        ended = self._ended.pop(0)
        if _user_is_back(ended):
            self.wait(self.engine.resume(ended.status.id))
            return False
        statuses.append(exit_status.for_run(ended))
        return True

    def _next_event(self) -> None:
        with contextlib.suppress(queue.Empty):
            event = self._events.get(timeout=0.5)  # on Windows, Ctrl+C does not end an endless wait
            if isinstance(event, Asked):
                self._report.before_question(event.question)
                self.engine.answer(event.number, prompts.answer(event.question, remember=self._remember))
                return
            if isinstance(event, RunEnded):
                self._ended.append(event)
                if event.error:
                    self._report.pause()
                    print_error(event.error)
                if _user_is_back(event):
                    return
            if event:
                self._report.show(event)


def _user_is_back(ended: RunEnded) -> bool:
    """A login timed out, and its prompt held us until someone typed."""
    return isinstance(ended.error, Unanswered) and prompts.has_terminal() and not ended.status.request.dry_run
