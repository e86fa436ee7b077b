"""The tabs for saved jobs and for past runs."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices, QIcon, QShowEvent
from PySide6.QtWidgets import QPushButton, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.routine import job_menu
from hpcferry.gui.routine.save_dialog import ask_to_save
from hpcferry.gui.tables import Column, Table
from hpcferry.gui.transfers.job_row import STATE_ICONS
from hpcferry.gui.widgets import row, text_button
from hpcferry.model.events import RunEnded
from hpcferry.model.files.locations import site_label
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.saved import PastRun, SavedStatus
from hpcferry.model.text import shown, time_text
from hpcferry.wording.progress import is_copy_to_open

_REFRESH_MILLISECONDS = 10_000
_SAMPLE_TIME = "2000-00-00 00:00"
_SAMPLE_SITES = "this computer → this computer"
_MOST_RUNS = 1000


def _state_icon(run: PastRun | None) -> QIcon:
    return look.icon(*STATE_ICONS[run.state]) if run else look.icon("calendar-blank-outline", look.muted)


def _job_text(request: Request) -> str:
    verb = "Keep up to date:" if request.watch else request.action.value.capitalize()
    return f"{verb} {request.title}"


def _sites_text(request: Request) -> str:
    return f"{site_label(request.source_site)} → {site_label(request.destination.site)}"


def _job_tip(request: Request) -> str:
    return _job_text(request) if is_copy_to_open(request) else request.description


class _ListTab(QWidget):
    def __init__(self, bridge: Bridge, table: Table[Any], fetch: Callable[[], None], *buttons: QPushButton) -> None:
        super().__init__()
        self._fetch = fetch
        self.setFocusProxy(table)
        below = row(*buttons)
        below.addStretch()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(table, 1)
        column.addLayout(below)
        bridge.happened.connect(lambda event: self.refresh() if isinstance(event, RunEnded) else None)
        timer = QTimer(self)  # no event reports the changes that other programs make
        timer.timeout.connect(self.refresh)
        timer.start(_REFRESH_MILLISECONDS)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        if self.isVisible():
            self._fetch()


class SavedTab(_ListTab):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._routine = bridge.engine.routine
        self.table = Table[SavedStatus](
            "Saved jobs",
            [
                Column(
                    "Name",
                    lambda saved: shown(saved.job.name),
                    "a name of this length",
                    icon=lambda saved: _state_icon(saved.last_run),
                ),
                Column(
                    "Job", lambda saved: _job_text(saved.job.request), tip=lambda saved: _job_tip(saved.job.request)
                ),
                Column("Sites", lambda saved: _sites_text(saved.job.request), _SAMPLE_SITES),
                Column("Schedule", lambda saved: shown(saved.job.schedule) or "none", "weekdays 18:30"),
                Column("Next run", lambda saved: time_text(saved.next_run) if saved.next_run else "", _SAMPLE_TIME),
                Column(
                    "Last success",
                    lambda saved: time_text(saved.last_success) if saved.last_success else "none yet",
                    _SAMPLE_TIME,
                ),
            ],
            "A saved job runs again with a click, or on a schedule.\nTo save one, click ⋮ beside a finished transfer.",
        )
        buttons = (
            text_button("Run now", self._run),
            text_button("Change…", self._change),
            text_button("Remove", self._remove),
        )
        super().__init__(bridge, self.table, self._list, *buttons, text_button("Open the jobs file", self._open_file))
        self._buttons = buttons
        self.table.on_choice(self._enable_buttons)
        bridge.saved_jobs_changed.connect(self.refresh)
        bridge.when(self._routine.keep_schedule())

    def _list(self) -> None:
        def unreadable(error: Exception) -> None:
            self.table.placeholder = str(error)
            self.table.set_rows([])
            self.table.viewport().update()

        self._bridge.when(
            self._routine.saved_jobs(), lambda rows: self.table.set_rows(rows, lambda saved: saved.job.name), unreadable
        )

    def _enable_buttons(self) -> None:
        for button in self._buttons:
            button.setEnabled(bool(self.table.chosen))

    def _run(self) -> None:
        if chosen := self.table.chosen:
            self._bridge.when(self._routine.run(chosen.job.name), lambda _: self._bridge.job_started.emit())

    def _change(self) -> None:
        if chosen := self.table.chosen:
            ask_to_save(self.window(), self._bridge, chosen.job, is_new=False)

    def _remove(self) -> None:
        if chosen := self.table.chosen:
            dialog = DecisionDialog(
                self.window(), "Remove", f"Remove the saved job {shown(chosen.job.name)}?", "delete-outline"
            )
            dialog.say("No file is touched.")
            dialog.add_choice("&Remove", lambda: True)
            dialog.add_cancel(default=True)
            dialog.ask(lambda _: self._bridge.when(self._routine.remove_job(chosen.job.name), lambda _: self.refresh()))

    def _open_file(self) -> None:
        self._bridge.when(
            self._routine.saved_jobs_file(), lambda file: QDesktopServices.openUrl(QUrl.fromLocalFile(file))
        )


class HistoryTab(_ListTab):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self.table = Table[PastRun](
            "History",
            [
                Column("Ended", lambda run: time_text(run.ended), _SAMPLE_TIME, icon=_state_icon),
                Column(
                    "Job",
                    lambda run: _job_text(run.request),
                    "Compare a folder with a long name",
                    tip=lambda run: _job_tip(run.request),
                ),
                Column("Sites", lambda run: _sites_text(run.request), _SAMPLE_SITES),
                Column("Result", lambda run: run.result),
            ],
            "Jobs are listed here once they have ended.",
        )
        self._buttons = (
            text_button(
                "Run again", lambda: self._start_with_chosen(lambda run: job_menu.run_again(bridge, run.request))
            ),
            text_button(
                "Verify the copy",
                lambda: self._start_with_chosen(lambda run: bridge.when(bridge.engine.verify(run.job))),
            ),
            text_button("Save as a job…", self._save),
        )
        super().__init__(bridge, self.table, self._list, *self._buttons)
        self.table.on_choice(self._enable_buttons)

    def _list(self) -> None:
        def show(runs: list[PastRun]) -> None:
            self.table.set_rows(runs[::-1], lambda run: run.ended)

        self._bridge.when(self._bridge.engine.routine.history(_MOST_RUNS), show, lambda _: None)

    def _enable_buttons(self) -> None:
        run = self.table.chosen
        save_button = self._buttons[-1]
        for button in self._buttons:
            button.setEnabled(bool(run and (button is save_button or job_menu.can_repeat(run.request))))

    def _start_with_chosen(self, start: Callable[[PastRun], object]) -> None:
        if run := self.table.chosen:
            start(run)
            self._bridge.job_started.emit()

    def _save(self) -> None:
        if run := self.table.chosen:
            job_menu.save(self, self._bridge, run.request)
