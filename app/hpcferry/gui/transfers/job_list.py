"""All jobs in the journal, by priority and then newest first, whichever program runs them."""

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QPalette
from PySide6.QtWidgets import QAbstractButton, QFrame, QScrollArea, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.transfers.job_row import JobRow
from hpcferry.gui.widgets import ElidedLabel
from hpcferry.model.events import Event, JobChanged
from hpcferry.model.jobs.status import JobState, JobStatus

_FINISHED_SHOWN = 50
_POLL_MILLISECONDS = 3000


class JobList(QScrollArea):
    changed = Signal()

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self.rows: dict[int, JobRow] = {}
        self._told: set[int] = set()  # by an event since the last poll was sent, so that poll is out of date
        self._polling = False
        self._empty = ElidedLabel("Drag files from one pane to the other to start a transfer.", look.muted)
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        content = QWidget()
        self._column = QVBoxLayout(content)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(0)
        self._column.addWidget(self._empty, 1)
        self._column.addStretch()
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAccessibleName("Transfers")
        bridge.happened.connect(self._happened)
        bridge.when(bridge.engine.jobs(), self._take_up)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter presses the button in focus, as it does in a dialog."""
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and isinstance(
            button := self.focusWidget(), QAbstractButton
        ):
            button.click()
        else:
            super().keyPressEvent(event)

    def take_focus(self) -> None:
        """On the first job, where it can be seen."""
        first = max(self.rows.values(), key=lambda row: _place(row.status), default=None)
        (first.more_button if first else self).setFocus()
        self.verticalScrollBar().setValue(0)

    @property
    def statuses(self) -> list[JobStatus]:
        return [row.status for row in self.rows.values()]

    def clear_finished(self) -> None:
        def forget(job: int) -> None:
            self._bridge.when(self._bridge.engine.forget(job), lambda _: self._remove(job))

        def clear(statuses: list[JobStatus]) -> None:
            for status in statuses:
                if not status.state.unfinished:
                    forget(status.id)

        self._bridge.when(self._bridge.engine.jobs(), clear)

    def _take_up(self, statuses: list[JobStatus]) -> None:
        """What a quit or a crash cut short goes on. What the user paused stays paused."""
        self._show_all(statuses)
        for status in statuses:
            if status.state is JobState.INTERRUPTED:
                self._bridge.when(self._bridge.engine.resume(status.id))
        timer = QTimer(self)
        timer.timeout.connect(self.poll)
        timer.start(_POLL_MILLISECONDS)

    def poll(self) -> None:
        """Other programs send no events."""
        if not self._polling:
            self._polling = True
            self._told.clear()
            self._bridge.when(self._bridge.engine.jobs(), self._show_all, lambda _: self._show_all(self.statuses))

    def _show_all(self, statuses: list[JobStatus]) -> None:
        self._polling = False
        finished = [status for status in statuses if not status.state.unfinished][-_FINISHED_SHOWN:]
        wanted = {status.id: status for status in (*finished, *(one for one in statuses if one.state.unfinished))}
        for job in self.rows.keys() - wanted.keys() - self._told:
            self._remove(job)
        for job in wanted.keys() - self._told:
            self._show(wanted[job])

    def _happened(self, event: Event) -> None:
        if isinstance(event, JobChanged):
            self._told.add(event.status.id)
            self._show(event.status)

    def _show(self, status: JobStatus) -> None:
        if row := self.rows.get(status.id):
            if row.status == status and not status.state.active:
                return
            moved = _place(row.status) != _place(status)
            row.show_status(status)
        else:
            row, moved = JobRow(self._bridge, status, lambda: self.statuses), True
            self.rows[status.id] = row
            self._empty.hide()
            self.verticalScrollBar().setValue(0)
        if moved:
            self._column.removeWidget(row)
            self._column.insertWidget(sum(_place(one) > _place(status) for one in self.statuses), row)
        self.changed.emit()

    def _remove(self, job: int) -> None:
        self._told.add(job)
        if row := self.rows.pop(job, None):
            self._column.removeWidget(row)
            row.deleteLater()
            self._empty.setVisible(not self.rows)
            self.changed.emit()


def _place(status: JobStatus) -> tuple[int, int]:
    return status.pace.priority * status.state.unfinished, status.id
