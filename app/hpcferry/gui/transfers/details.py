"""The details of one job, beside the list of jobs: its size and time, what limits it, and its files."""

import time
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import (
    QFileDialog,
    QFrame,
    QLineEdit,
    QMenu,
    QPushButton,
    QSizePolicy,
    QTabBar,
    QVBoxLayout,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.tables import Column, Table, in_order_of_paths
from hpcferry.gui.transfers.meters import RateGraph, RecentRates
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Paragraph, bold, breakable, icon_button, row
from hpcferry.model.errors import FerryError
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.details import JobDetails
from hpcferry.model.jobs.job_files import DONE, NOT_BEGUN, FileQuery, FileState, JobFile, ShortPaths
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.text import counted, shown
from hpcferry.wording.details import bottleneck_text, file_size_text, file_state_text, size_and_time_text

MOST_SHOWN = 2000
_REFRESH_SECONDS = 0.7
_REST_FOR_EACH_SECOND_OF_WORK = 8  # looking into a huge job must not slow it down
_TYPING_MILLISECONDS = 200
_TABS = {
    "Under way": frozenset({FileState.UNDER_WAY}),
    "Waiting": NOT_BEGUN,
    "Done": DONE,
    "Left out": frozenset({FileState.LEFT_OUT}),
    "Failed": frozenset({FileState.FAILED}),
}
_UNDER_WAY, _WAITING, _DONE, _LEFT_OUT, _FAILED = range(len(_TABS))
_ICONS = {
    FileState.UNDER_WAY: ("arrow-right-circle-outline", look.accent),
    FileState.WAITING: ("clock-outline", look.muted),
    FileState.NOT_SENT: ("close-circle-outline", look.muted),
    FileState.COPIED: ("check-circle-outline", look.good),
    FileState.ALREADY_THERE: ("check-circle-outline", look.muted),
    FileState.LEFT_OUT: ("filter-outline", look.caution),
    FileState.FAILED: ("alert-circle-outline", look.bad),
}


class JobDetailsPanel(QFrame):
    def __init__(self, bridge: Bridge, status: JobStatus, rates: RecentRates, close: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("details")
        self._bridge = bridge
        self._status = status
        self._short_paths = ShortPaths(status.request)
        self._latest_request = 0  # the answers to earlier requests are dropped
        self._export_note = ""
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._refresh)
        self._title = ElidedLabel(status.request.title, cut=Qt.TextElideMode.ElideMiddle)
        self._title.setFont(bold(self.font(), 1.1))
        self.graph = RateGraph(rates)
        self.close_button = icon_button("close", "Hide details", close)
        self.summary = HintLabel("")
        self.limit = Paragraph()
        self.note = HintLabel("")
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.tabs.setAccessibleName("Which files to show")
        for title in _TABS:
            self.tabs.addTab(title)
        self.tabs.setCurrentIndex(_first_tab(status))
        self.search = QLineEdit(placeholderText="Search, such as *.nc", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the files of this job")
        self.search.setFixedWidth(170)
        self.export_button = QPushButton("Export as CSV")
        self.export_menu = QMenu(self)
        self.export_menu.addAction("&All files of this job…", lambda: self._choose_file(FileQuery()))
        self.export_menu.addAction("Only &this list…", lambda: self._choose_file(self._query))
        self.export_button.setMenu(self.export_menu)
        columns: list[Column[JobFile]] = [
            Column("File", self._path_text, icon=_icon),
            Column("Size", file_size_text, "999.9 MB", right=True),
            Column("State", file_state_text),
        ]
        self.table = Table("Files of this job", columns)
        self.table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)  # it takes what is left
        self.table.horizontalHeader().hide()
        self._lay_out()
        self.show_status(status)
        self.tabs.currentChanged.connect(self._show_other_files)
        self.search.textChanged.connect(self._search_soon)
        self._refresh()

    def _lay_out(self) -> None:
        facts = QVBoxLayout()
        facts.setSpacing(2)
        facts.addWidget(self.summary)
        facts.addWidget(self.limit)
        facts_and_graph = row(self.graph)
        facts_and_graph.insertLayout(0, facts, 1)
        column = QVBoxLayout(self)
        column.setContentsMargins(look.MARGIN, look.GAP, look.GAP, look.GAP)
        column.setSpacing(6)
        column.addLayout(row(self._title, self.search, self.export_button, self.close_button, grow=self._title))
        column.addLayout(facts_and_graph)
        column.addWidget(self.tabs)
        column.addWidget(self.table, 1)
        column.addWidget(self.note)
        self.limit.hide()
        self.note.hide()

    def show_status(self, status: JobStatus) -> None:
        before, self._status = self._status, status
        self.graph.setVisible(status.state is JobState.RUNNING and not status.elsewhere)
        self.graph.update()
        if status.request.sources != before.request.sources:
            self._short_paths = ShortPaths(status.request)
        if status.state is not before.state:
            if self.tabs.currentIndex() == _UNDER_WAY and not status.state.active:
                self.tabs.setCurrentIndex(_first_tab(status))
            self._refresh()

    # Reading

    @property
    def _query(self) -> FileQuery:
        return FileQuery(list(_TABS.values())[self.tabs.currentIndex()], self.search.text())

    def _show_other_files(self) -> None:
        self.table.placeholder = ""
        self._export_note = ""
        self.table.set_rows([])
        self.note.hide()
        self._refresh()

    def _search_soon(self) -> None:
        self._export_note = ""
        self._timer.start(_TYPING_MILLISECONDS)

    def _refresh(self) -> None:
        self._timer.stop()
        self._latest_request = number = self._latest_request + 1
        began, job, query, commands = time.monotonic(), self._status.id, self._query, self._bridge.engine.details

        def show(details: JobDetails, files: list[JobFile]) -> None:
            if number == self._latest_request:
                self._show_details(details)
                self._show_files(files, query)
                refresh_later()

        def show_error(error: FerryError) -> None:
            if number == self._latest_request:
                self._show_note(str(error))
                refresh_later()

        def refresh_later() -> None:
            if self._status.state.active and not self._timer.isActive():
                seconds = max(_REFRESH_SECONDS, _REST_FOR_EACH_SECOND_OF_WORK * (time.monotonic() - began))
                self._timer.start(int(1000 * seconds))

        def read_files(details: JobDetails) -> None:
            files = commands.first_files(job, query, MOST_SHOWN + 1)
            self._bridge.when(files, lambda found: show(details, found), show_error, owner=self)

        self._bridge.when(commands.of(job), read_files, show_error, owner=self)

    # Showing

    def _show_details(self, details: JobDetails) -> None:
        status, outcomes = details.status, details.outcomes
        self.summary.setText(size_and_time_text(details))
        self.limit.setText(bottleneck_text(status) or "Nothing clearly limits the speed at the moment.")
        self.limit.setVisible(status.state is JobState.RUNNING)
        done = outcomes.copied + outcomes.already_there
        counts = details.under_way, details.waiting, done, outcomes.left_out, outcomes.failed
        for index, (title, count) in enumerate(zip(_TABS, counts, strict=True)):
            if index == _WAITING and status.state in (JobState.FAILED, JobState.CANCELLED):
                title = "Not sent"
            more = "+" if index == _WAITING and status.scanning else ""
            self.tabs.setTabText(index, f"{title} ({count:,}{more})")

    def _show_files(self, files: list[JobFile], query: FileQuery) -> None:
        self.table.placeholder = (
            "No file in this list matches the search." if query.search.strip() else "No files are in this list."
        )
        position = self.table.verticalScrollBar().value()
        rows = files[:MOST_SHOWN]
        if self.tabs.currentIndex() != _UNDER_WAY:  # that list has the largest files first
            rows = in_order_of_paths(rows, lambda file: file.path)
        self.table.set_rows(rows, key=lambda file: file.path)
        self.table.verticalScrollBar().setValue(position)
        self.table.viewport().update()
        too_many = f"The first {MOST_SHOWN:,} are shown. Search for the others, or export the list."
        self._show_note(self._export_note or (too_many if len(files) > MOST_SHOWN else ""))

    def _show_note(self, text: str) -> None:
        self.note.setText(breakable(text))
        self.note.setVisible(bool(text))

    def _path_text(self, file: JobFile) -> str:
        return self._short_paths.of(file.path) + ("/" if file.kind is Kind.FOLDER else "")

    # Exporting

    def _choose_file(self, query: FileQuery) -> None:
        dialog = QFileDialog(self.window(), "Export as CSV", str(Path.home()), "CSV files (*.csv)")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("csv")
        dialog.selectFile(f"hpcferry-job-{self._status.id}.csv")
        bridge, job = self._bridge, self._status.id

        def export(name: str) -> None:
            # The banner shows an error, because this panel may be closed before a long export ends.
            saving = bridge.when(bridge.engine.details.export(job, query, Path(name)))
            bridge.when(saving, lambda count: self._tell_of_export(count, name), lambda _: None, owner=self)

        dialog.fileSelected.connect(export)
        dialog.open()

    def _tell_of_export(self, count: int, name: str) -> None:
        self._export_note = f"Saved a list of {counted(count, 'file')} as {shown(name)}."
        self._show_note(self._export_note)


def _first_tab(status: JobStatus) -> int:
    if status.request.watch and not status.progress.files_failed:
        return _DONE  # such a job rests most of the time
    if status.state is JobState.RUNNING:
        return _UNDER_WAY
    if status.state.unfinished:
        return _WAITING
    return _FAILED if status.progress.files_failed else _DONE


def _icon(file: JobFile) -> QIcon:
    return look.icon(*_ICONS[file.state])
