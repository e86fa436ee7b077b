"""Lists all jobs in the journal, also those that another process runs. Unfinished jobs come first."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QPalette, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QFrame, QScrollArea, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.transfers.job_row import JobRow
from hpcferry.gui.widgets import ElidedLabel
from hpcferry.model.events import Event, JobChanged
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.wording.faster_route import times_text

_SPACING = 6
_EMPTY_HEIGHT = 56
_FINISHED_SHOWN = 50
_POLL_MILLISECONDS = 3000


class JobList(QScrollArea):
    states_changed = Signal()  # a job has come, gone, or changed its state
    height_changed = Signal()
    selection_changed = Signal()
    selected_job_changed = Signal(object)  # its new JobStatus
    route_offered = Signal(str, str)  # the job's title, and the two times

    def __init__(self, bridge: Bridge, color_of: Callable[[str | None], look.Color]) -> None:
        super().__init__()
        self._color_of = color_of
        self._bridge = bridge
        self.rows: dict[int, JobRow] = {}
        # The jobs that changed after the last poll was sent. For these jobs, the poll's answer is out of date.
        self._changed_since_poll: set[int] = set()
        self._polling = False
        self._selected: int | None = None  # the job whose details are open
        self._offered: set[int] = set()  # the jobs whose offer of a faster route has been announced
        self._empty = ElidedLabel("Drag files from one pane to the other to start a transfer.", look.muted)
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        content = QWidget()
        self._column = QVBoxLayout(content)
        self._column.setContentsMargins(0, _SPACING, 0, 0)
        self._column.setSpacing(_SPACING)
        self._column.addWidget(self._empty, 1)
        self._column.addStretch()
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAccessibleName("Transfers")
        bridge.happened.connect(self._happened)
        bridge.job_started.connect(self._show_new_job)
        bridge.when(bridge.engine.jobs(), self._start)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter presses the button in focus, as it does in a dialog."""
        focused = self.focusWidget()
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and isinstance(focused, QAbstractButton):
            focused.click()
        else:
            super().keyPressEvent(event)

    def take_focus(self) -> None:
        """Moves the keyboard focus to the first job, and scrolls to the top so that the job is visible."""
        first = max(self.rows.values(), key=lambda row: _sort_key(row.status), default=None)
        target = first.more_button if first else self
        target.setFocus()
        self.verticalScrollBar().setValue(0)

    def select(self, job: int | None) -> None:
        """Opens the details of this job, and closes those of any other."""
        if row := self.selected:
            row.set_selected(False)
        self._selected = job
        if row := self.selected:
            row.set_selected(True)
        self.selection_changed.emit()

    @property
    def selected(self) -> JobRow | None:
        return self.rows.get(self._selected or 0)

    def content_height(self) -> int:
        if self._column.hasHeightForWidth():  # a row has text that wraps
            return self._column.totalHeightForWidth(self.viewport().width())
        return max(self._column.sizeHint().height(), _EMPTY_HEIGHT)

    def minimumSizeHint(self) -> QSize:
        return QSize(super().minimumSizeHint().width(), _EMPTY_HEIGHT)

    def _show_new_job(self) -> None:
        """Closes open details, which in a narrow window would hide the job that the user has just started."""
        self.select(None)
        self.verticalScrollBar().setValue(0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if row := self.selected:
            QTimer.singleShot(0, row, lambda: self.ensureWidgetVisible(row, 0, 0))  # once the rows have their places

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

    def _start(self, statuses: list[JobStatus]) -> None:
        """Shows the jobs at startup, and starts polling.

        Jobs that a quit or a crash interrupted are resumed. Jobs that the user paused stay paused.
        """
        self._show_all(statuses)
        for status in statuses:
            if status.state is JobState.INTERRUPTED:
                self._bridge.when(self._bridge.engine.resume(status.id))
        timer = QTimer(self)
        timer.timeout.connect(self.poll)
        timer.start(_POLL_MILLISECONDS)

    def poll(self) -> None:
        """Reads all jobs from the journal again, because jobs that run in another process send no events here."""
        if not self._polling:
            self._polling = True
            self._changed_since_poll.clear()
            self._bridge.when(self._bridge.engine.jobs(), self._show_all, lambda _: self._show_all(self.statuses))

    def _show_all(self, statuses: list[JobStatus]) -> None:
        self._polling = False
        finished = [status for status in statuses if not status.state.unfinished][-_FINISHED_SHOWN:]
        unfinished = [status for status in statuses if status.state.unfinished]
        wanted = {status.id: status for status in finished + unfinished}
        for job in self.rows.keys() - wanted.keys() - self._changed_since_poll:
            self._remove(job)
        for job in wanted.keys() - self._changed_since_poll:
            self._show(wanted[job])

    def _happened(self, event: Event) -> None:
        if isinstance(event, JobChanged):
            self._changed_since_poll.add(event.status.id)
            self._show(event.status)

    def _show(self, status: JobStatus) -> None:
        if row := self.rows.get(status.id):
            if row.status == status and not status.state.active:
                return
            has_new_state = row.status.state is not status.state
            moved = _sort_key(row.status) != _sort_key(status)
            row.show_status(status)
        else:
            row = JobRow(self._bridge, status, lambda: self.statuses, self._color_of)
            row.chosen.connect(lambda job=status.id: self.select(None if job == self._selected else job))
            row.height_changed.connect(self.height_changed)
            has_new_state = moved = True
            self.rows[status.id] = row
            self._empty.hide()
            self.height_changed.emit()
            self.verticalScrollBar().setValue(0)
        if moved:
            self._column.removeWidget(row)
            rows_above = sum(_sort_key(other) > _sort_key(status) for other in self.statuses)
            self._column.insertWidget(rows_above, row)
        if status.faster_route and status.id not in self._offered:
            self._offered.add(status.id)
            self.route_offered.emit(status.request.title, times_text(status.faster_route))
            QTimer.singleShot(0, row, lambda: self.ensureWidgetVisible(row, 0, 0))  # once the row has grown
        if status.id == self._selected:
            self.selected_job_changed.emit(status)
        if has_new_state:
            self.states_changed.emit()

    def _remove(self, job: int) -> None:
        self._changed_since_poll.add(job)
        if job == self._selected:
            self.select(None)
        if row := self.rows.pop(job, None):
            self._column.removeWidget(row)
            row.deleteLater()
            self._empty.setVisible(not self.rows)
            self.height_changed.emit()
            self.states_changed.emit()


def _sort_key(status: JobStatus) -> tuple[bool, int, int]:
    """The highest key is on top: unfinished jobs by priority, and then the newest first."""
    priority = status.pace.priority if status.state.unfinished else 0
    return status.state.unfinished, priority, status.id
