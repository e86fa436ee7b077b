"""Brings the engine's events and results to the GUI thread."""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

import shiboken6
from PySide6.QtCore import QObject, Qt, Signal

from hpcferry.engine import Engine
from hpcferry.model.errors import FerryError, as_ferry_error
from hpcferry.model.events import Event, SiteChanged, SiteState
from hpcferry.model.sites.ssh import Transport

T = TypeVar("T")


class Bridge(QObject):
    happened = Signal(object)  # an Event
    failed = Signal(object)  # a FerryError that the command's caller does not show itself
    saved_jobs_changed = Signal()
    job_started = Signal()  # asks the window to show the list of transfers, which may be hidden
    _posted = Signal(object)

    def __init__(self, ssh_config: Path | None, home: Path | None, transport: Transport = Transport.AUTO) -> None:
        super().__init__()
        self.closed = False
        self._site_states: dict[str, SiteState] = {}
        self._posted.connect(self._run, Qt.ConnectionType.QueuedConnection)
        self.engine = Engine(
            self._post_event,
            ssh_config=ssh_config,
            home=home,
            wait_forever=True,
            offers_routes=True,
            offers_logins=True,
            transport=transport,
        )

    def state_of(self, site: str) -> SiteState:
        return self._site_states.get(site, SiteState.DISCONNECTED)

    def when(
        self,
        future: Future[T],
        done: Callable[[T], object] = lambda _: None,
        failed: Callable[[FerryError], object] | None = None,
        *,
        owner: QObject | None = None,
    ) -> Future[T]:
        """Calls `done` or `failed` on the GUI thread when the future ends, and returns the same future.

        Neither callback runs if the future was cancelled, or if `owner` has been deleted.
        """

        def run_callback() -> None:
            if future.cancelled() or (owner is not None and not shiboken6.isValid(owner)):
                return
            if error := future.exception():
                (failed or self.failed.emit)(as_ferry_error(error))
            else:
                done(future.result())

        future.add_done_callback(lambda _: self._posted.emit(run_callback))
        return future

    def relayed(self, callback: Callable[[T], object]) -> Callable[[T], None]:
        """Returns a function that the engine can call from its own thread. It runs `callback` on the GUI thread."""
        return lambda value: self._posted.emit(lambda: callback(value))

    def _post_event(self, event: Event) -> None:
        self._posted.emit(lambda: self._announce(event))

    def _announce(self, event: Event) -> None:
        if isinstance(event, SiteChanged):
            self._site_states[event.site] = event.state
        self.happened.emit(event)

    def _run(self, call: Callable[[], None]) -> None:
        if not self.closed:
            call()

    def close(self, layout: dict[str, Any] | None = None) -> None:
        self.closed = True
        self.engine.close(layout)
