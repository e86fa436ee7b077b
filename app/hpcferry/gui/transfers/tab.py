"""The Transfers tab: the list of jobs, and beside it the details of the selected job."""

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.transfers.details import JobDetailsPanel
from hpcferry.gui.transfers.job_list import JobList
from hpcferry.gui.widgets import row
from hpcferry.model.jobs.status import JobStatus

_NARROWEST_FOR_BOTH = 920


class TransfersTab(QWidget):
    def __init__(self, bridge: Bridge, jobs: JobList) -> None:
        super().__init__()
        self._bridge = bridge
        self._jobs = jobs
        self.details: JobDetailsPanel | None = None
        self._sides = row(spacing=look.GAP)
        self._sides.addWidget(jobs, 12)
        self.setLayout(self._sides)
        jobs.selection_changed.connect(self._show_selected_job)
        jobs.selected_job_changed.connect(self._show_status)

    def _show_selected_job(self) -> None:
        before, self.details = self.details, None
        if selected := self._jobs.selected:
            self.details = JobDetailsPanel(self._bridge, selected.status, selected.rates, self._close_details)
            self.details.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            self._sides.addWidget(self.details, 13)
        self._make_room()
        if before:
            before.hide()
            before.deleteLater()

    def _close_details(self) -> None:
        if selected := self._jobs.selected:
            self._jobs.show()
            selected.details_button.setFocus()
            self._jobs.select(None)

    def _show_status(self, status: JobStatus) -> None:
        if self.details:
            self.details.show_status(status)

    def _make_room(self) -> None:
        """In a narrow window, the details take the place of the list."""
        is_too_narrow = self.width() < _NARROWEST_FOR_BOTH
        if self.details and is_too_narrow and (focus := self.window().focusWidget()) and self._jobs.isAncestorOf(focus):
            self.details.close_button.setFocus()
        self._jobs.setHidden(bool(self.details) and is_too_narrow)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._make_room()
