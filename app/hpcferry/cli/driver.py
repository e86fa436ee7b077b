"""Runs the engine for one command, and answers its questions while waiting for it."""

import contextlib
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from hpcferry.cli import agent_prompts, exit_status, prompts
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.json_report import JsonReport
from hpcferry.cli.text_report import TextReport, print_error
from hpcferry.engine import Engine
from hpcferry.model.errors import Unanswered
from hpcferry.model.events import AgentUsed, Asked, Detached, Event, Notice, RunEnded, Withdrawn
from hpcferry.model.files.search import Found
from hpcferry.model.questions import AllowLogin, ConfirmDirect, ConfirmDirectWithStore, ReviewComparison
from hpcferry.model.sites.ssh import Transport
from hpcferry.system.programs import has_terminal

T = TypeVar("T")


class Driver:
    def __init__(self, ssh_config: Path | None, transport: Transport, *, as_json: bool, remember: bool) -> None:
        self._events: queue.SimpleQueue[Event | Callable[[], None]] = queue.SimpleQueue()
        self._report = JsonReport() if as_json else TextReport()
        self._ended: list[RunEnded] = []
        self._remember = remember
        self.allow_login = False
        self._detach = False
        self.on_approval: Callable[[], None] | None = None  # called when the user approves the preview of a sync
        self._withdrawn: set[int] = set()
        self._warned_of: set[str] = set()
        self.engine = Engine(self._queue_event, ssh_config=ssh_config, transport=transport)

    def _queue_event(self, event: Event) -> None:
        """Queues an event for the main thread. This method runs on the engine's thread.

        A withdrawn question is noted here, because the main thread may be waiting at the prompt for that question.
        """
        if isinstance(event, Withdrawn):
            self._withdrawn.add(event.number)
        self._events.put(event)

    def list_same_files(self, wanted: bool) -> None:
        self._report.lists_same = wanted

    def close(self) -> None:
        self._report.pause()
        self.engine.close()
        while not self._events.empty():
            if isinstance(event := self._events.get(), AgentUsed | Notice):
                self._report.show(event)

    def wait(self, future: Future[T]) -> T:
        """Returns the future's result, after handling all events that came before the future finished."""
        ended: list[None] = []
        future.add_done_callback(lambda _: self._events.put(lambda: ended.append(None)))
        while not ended:
            self._next_event()
        return future.result()

    def relayed(self, take: Callable[[list[Found]], None]) -> Callable[[list[Found]], None]:
        """Returns a callback that the engine may call on its own thread. `take` then runs on the main thread."""
        return lambda value: self._events.put(lambda: take(value))

    def follow(
        self, starts: Sequence[Callable[[], Future[Any]]], *, allow_login: bool = False, detach: bool = False
    ) -> Exit:
        """Starts jobs and reports on them until all have stopped. Returns the highest exit status.

        The jobs run at the same time, so that jobs on the hop route share their VPN switches.
        """
        self.allow_login = allow_login
        self._detach = detach
        try:
            for start in starts:
                self.wait(start())
            status = max((self._next_end() for _ in starts), default=Exit.OK)
            self.wait(self.engine.routine.hooks_finished())
            return status
        except KeyboardInterrupt:
            self.engine.pause_all().result()
            while not self._events.empty():
                if isinstance(event := self._events.get(), RunEnded | AgentUsed):
                    self._report.show(event)
            raise

    def _next_end(self) -> Exit:
        while True:
            while not self._ended:
                self._next_event()
            ended = self._ended.pop(0)
            if not _user_is_back(ended):
                return exit_status.for_run(ended)
            self.wait(self.engine.resume(ended.status.id))

    def _answer(self, asked: Asked) -> object:
        question = asked.question
        if isinstance(question, AllowLogin):
            return agent_prompts.allow_login(question, lambda: asked.number in self._withdrawn)
        if isinstance(question, ConfirmDirect):
            return agent_prompts.choose_way(question, allow_login=self.allow_login)
        if isinstance(question, ConfirmDirectWithStore):
            return agent_prompts.choose_place(question)
        answer = prompts.answer(question, remember=self._remember)
        if answer and isinstance(question, ReviewComparison) and self.on_approval:
            self.on_approval()
        return answer

    def _offer_cut(self, site: str) -> None:
        if site and site not in self._warned_of:
            self._warned_of.add(site)
            if agent_prompts.wants_cut(site):
                self.engine.disconnect_site(site)

    def _next_event(self) -> None:
        with contextlib.suppress(queue.Empty):
            event = self._events.get(timeout=0.5)  # On Windows, Ctrl+C cannot interrupt a wait that has no timeout.
            if callable(event):
                event()
                return
            if isinstance(event, Asked):
                self._report.before_question(event.question)
                self.engine.answer(event.number, self._answer(event))
                return
            if isinstance(event, RunEnded):
                self._ended.append(event)
                if event.error:
                    self._report.pause()
                    print_error(event.error)
                if _user_is_back(event):
                    return
            self._report.show(event)
            if isinstance(event, AgentUsed) and event.record.warning:
                self._offer_cut(event.record.site)
            elif isinstance(event, Detached) and self._detach:
                self.engine.leave(event.job)


def _user_is_back(ended: RunEnded) -> bool:
    """Returns whether the run ended because a login on a terminal timed out, so that the job should be resumed.

    The login prompt blocks this thread until someone types. So by now the user is at the terminal again.
    """
    return isinstance(ended.error, Unanswered) and has_terminal() and not ended.status.request.dry_run
