"""The state that the wizard's pages share: the current plan, and the background work that is running.

Only one piece of background work runs at a time.
"""

import enum
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.model.errors import FerryError
from hpcferry.model.events import Event, JobChanged, MigrationChanged
from hpcferry.model.jobs.status import JobStatus
from hpcferry.model.migration.advice import Fit
from hpcferry.model.migration.plan import MigrationPlan, Part, to_move
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.wording.migration import amount_text

T = TypeVar("T")


class _Task(enum.Enum):
    """The background work that continues when the user leaves its page."""

    RUN = enum.auto()
    PROOF = enum.auto()


class WizardState(QObject):
    changed = Signal()
    jobs_changed = Signal()
    started = Signal()
    failed = Signal(object)  # a FerryError

    def __init__(self, bridge: Bridge, sites: KnownSites) -> None:
        super().__init__()
        self.bridge = bridge
        self.sites = sites
        self.engine = bridge.engine.migration
        self.file = Path()
        self.plan = MigrationPlan()
        self.progress = MigrationProgress("")
        self.fits: dict[str, Fit] = {}
        self.jobs: dict[int, JobStatus] = {}
        self._work: Future[Any] | None = None
        self._task: _Task | None = None
        bridge.happened.connect(self._happened)

    @property
    def busy(self) -> bool:
        return self._work is not None

    @property
    def is_sending(self) -> bool:
        """True during a run or a proof."""
        return self._task is not None

    @property
    def is_copying(self) -> bool:
        return self._task is _Task.RUN

    @property
    def amount_text(self) -> str:
        amounts = [to_move(part, self.progress.surveys.get(part.name)) for part in self.plan.moving]
        return amount_text(sum(size for size, _ in amounts), sum(files for _, files in amounts))

    def _happened(self, event: Event) -> None:
        if isinstance(event, MigrationChanged):
            if event.progress.jobs != self.progress.jobs:
                self._load_jobs(self.changed.emit)
            self.file = event.file
            self.plan = event.plan
            self.progress = event.progress
            self.fits = event.fits
            self.changed.emit()
        elif isinstance(event, JobChanged) and event.status.request.migration:
            status = event.status
            before = self.jobs.get(status.id)
            self.jobs[status.id] = status
            was_active = before and before.state.active
            if status.state.active and not was_active and not self.is_sending:
                self.open(lambda: self._continue_with(status.id))
            self.jobs_changed.emit()

    def _continue_with(self, job: int) -> None:
        """Continues the run or the proof that `job` belongs to.

        This job was resumed, by the user or after a restart, so the other jobs must be resumed too.
        """
        if self.progress.run_open and job in self.progress.jobs:
            self.run()
        elif job in self.progress.checks:
            self.prove()

    def open(self, then: Callable[[], object], *, afresh: bool = False) -> None:
        self.bridge.when(self.engine.open(afresh=afresh), lambda _: self._load_jobs(then), self.failed.emit)

    def _load_jobs(self, then: Callable[[], object]) -> None:
        """Loads the jobs that send no events, because they have ended or have not begun."""

        def take(statuses: list[JobStatus]) -> None:
            inactive = {job.id: job for job in statuses if job.request.migration and not job.state.active}
            self.jobs = inactive | self.jobs
            then()

        self.bridge.when(self.bridge.engine.jobs(), take)

    def change(self, edit: Callable[[MigrationPlan], MigrationPlan], then: Callable[[], object] = lambda: None) -> None:
        self.bridge.when(self.engine.change(edit), lambda _: then(), self._refused)

    def change_part(self, name: str, edit: Callable[[Part], Part], then: Callable[[], object] = lambda: None) -> None:
        self.change(lambda plan: plan.with_part(name, edit), then)

    def _refused(self, error: FerryError) -> None:
        self.changed.emit()
        self.failed.emit(error)

    def work(
        self, begin: Callable[[], Future[T]], done: Callable[[T], object] = lambda _: None, *, task: _Task | None = None
    ) -> None:
        """Cancels the current background work, and starts new work with `begin`. `done` gets the result.

        While a run or a proof is in progress, this does nothing.
        """

        def ended(then: Callable[[], object]) -> None:
            if self._work is work:
                self._work = None
                self._task = None
                self.changed.emit()
                then()

        if not self.is_sending:
            self.stop()
            self._work = work = begin()
            self._task = task
            self.bridge.when(
                work, lambda result: ended(lambda: done(result)), lambda error: ended(lambda: self.failed.emit(error))
            )
            self.started.emit()
            self.changed.emit()

    def run(self, *, regardless: bool = False) -> None:
        self.work(lambda: self.engine.run(regardless=regardless), task=_Task.RUN)

    def prove(self) -> None:
        self.work(self.engine.prove, task=_Task.PROOF)

    def stop(self) -> None:
        if self._work:
            self._work.cancel()
            if self.is_sending:
                for job in (*self.progress.jobs, *self.progress.checks):
                    self.bridge.when(self.bridge.engine.pause(job))
            self._work = None
            self._task = None
            self.changed.emit()
