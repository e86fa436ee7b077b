"""Runs the engine for one command, and answers its questions while waiting for it."""

import contextlib
import queue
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
        self._ended: RunEnded | None = None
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

    def follow(self, started: Future[Any]) -> Exit:
        """Report on a job until it stops."""
        self._ended = None
        try:
            self.wait(started)
            while not self._ended:
                self._next_event()
        except KeyboardInterrupt:
            self.engine.pause_all().result()
            while not self._events.empty():
                if isinstance(event := self._events.get(), RunEnded):
                    self._report.show(event)
            raise
        ended: RunEnded = self._ended
        if isinstance(ended.error, Unanswered) and prompts.has_terminal() and not ended.status.request.dry_run:
            return self.follow(self.engine.resume(ended.status.id))  # the prompt held us until now, so someone is back
        return exit_status.for_run(ended)

    def _next_event(self) -> None:
        with contextlib.suppress(queue.Empty):
            event = self._events.get(timeout=0.5)  # on Windows, Ctrl+C does not end an endless wait
            if isinstance(event, Asked):
                self._report.pause()
                self.engine.answer(event.number, prompts.answer(event.question, remember=self._remember))
                return
            if isinstance(event, RunEnded):
                self._ended = event
                if isinstance(event.error, Unanswered) and prompts.has_terminal():
                    prompts.say(event.error.message)
                    return
                if event.error:
                    self._report.pause()
                    print_error(event.error)
            if event:
                self._report.show(event)
