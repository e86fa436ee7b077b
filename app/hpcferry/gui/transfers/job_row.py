"""One row in the list of transfers. It shows a job's route, its progress, and the buttons that control it."""

from collections.abc import Callable

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QApplication, QMenu, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.outcomes import OutcomesDialog
from hpcferry.gui.routine.job_menu import fill_menu
from hpcferry.gui.transfers.details import JobDetailsPanel
from hpcferry.gui.transfers.meters import ProgressBar, RateGraph
from hpcferry.gui.transfers.offer_bar import OfferBar
from hpcferry.gui.transfers.pace import fill_pace_menu
from hpcferry.gui.transfers.route_label import RouteLabel
from hpcferry.gui.widgets import ElidedLabel, Paragraph, Symbol, bold, icon_button, row, text_button
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.outcomes import FileOutcome, Outcome
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.text import counted, shown
from hpcferry.wording.progress import LOADS_HINT, activity_text, amounts_text

STATE_ICONS = {
    JobState.RUNNING: ("arrow-right-circle-outline", look.accent),
    JobState.WAITING: ("clock-outline", look.caution),
    JobState.PAUSED: ("pause-circle-outline", look.muted),
    JobState.INTERRUPTED: ("pause-circle-outline", look.muted),
    JobState.DONE: ("check-circle-outline", look.good),
    JobState.INCOMPLETE: ("alert-outline", look.caution),
    JobState.FAILED: ("alert-circle-outline", look.bad),
    JobState.CANCELLED: ("close-circle-outline", look.muted),
}
_PARTLY_DONE = ("filter-check-outline", look.caution)


class JobRow(QWidget):
    chosen = Signal()  # the user wants to open or close the details

    def __init__(
        self,
        bridge: Bridge,
        status: JobStatus,
        all_jobs: Callable[[], list[JobStatus]],
        color_of: Callable[[str | None], look.Color],
    ) -> None:
        super().__init__()
        self._color_of = color_of
        self._all_jobs = all_jobs
        self._bridge = bridge
        engine = bridge.engine
        job = status.id
        self.details: JobDetailsPanel | None = None
        self.details_button = icon_button("chevron-right", "Show details", self.chosen.emit)
        self._symbol = Symbol(24)
        self.title = ElidedLabel(cut=Qt.TextElideMode.ElideMiddle)  # it may end in "and 4 more"
        self.percent = ElidedLabel()
        self.detail = ElidedLabel(color=look.muted)
        self.route = RouteLabel()
        self.title.setFont(bold(self.font()))
        self.title.setMaximumWidth(320)
        self.percent.setFixedWidth(self.fontMetrics().horizontalAdvance("100% "))
        # A message that ends in advice must not be cut off, so it goes in this wrapping label instead of `detail`.
        self.reason = Paragraph()
        self.bar = ProgressBar()
        self.graph = RateGraph()
        self.failures_button = text_button("", lambda: bridge.when(engine.failures(job), self._show_failures))
        self.left_out_button = text_button(
            "Show what was left out", lambda: bridge.when(engine.outcomes(job, Outcome.LEFT_OUT), self._show_left_out)
        )
        self.slurm_button = text_button("Copy job id", self._copy_slurm_id)
        self.slurm_button.setToolTip("As an option for sbatch, so that a job of yours waits for this transfer")
        self.look_button = text_button("Look now", self._resume)
        self.loads_button = text_button("Carry in loads", lambda: bridge.when(engine.resume(job, in_loads=True)))
        self.loads_button.setToolTip(LOADS_HINT)
        self.pause_button = icon_button("pause", "Pause", self._pause)
        self.resume_button = icon_button("play", "Resume", self._resume)
        self.try_button = text_button("Try now", self._resume)
        self.retry_button = icon_button("reload", "Retry", self._resume)
        cancel = "Stop keeping up to date" if status.request.watch else "Cancel"
        self.cancel_button = icon_button("close", cancel, lambda: bridge.when(engine.cancel(job)))
        self.more_button = icon_button("dots-vertical", "More", self._show_menu)
        self.menu = QMenu(self)
        self.offer = OfferBar(
            lambda: bridge.when(engine.accept_faster_route(job)), lambda: bridge.when(engine.decline_faster_route(job))
        )
        text = QVBoxLayout()
        text.setSpacing(5)
        text.addLayout(row(self.title, self.route, grow=self.route, spacing=12))
        text.addWidget(self.bar)
        text.addLayout(row(self.percent, self.detail, grow=self.detail, spacing=8))
        text.addWidget(self.reason)
        buttons = self.failures_button, self.pause_button, self.resume_button, self.retry_button, self.cancel_button
        offers = self.slurm_button, self.left_out_button, self.look_button, self.loads_button, self.try_button
        layout = row(self._symbol, self.graph, *offers, *buttons, self.more_button, spacing=8)
        layout.insertLayout(1, text, 1)
        layout.insertWidget(0, self.details_button)
        self._whole = whole = QVBoxLayout(self)
        whole.setContentsMargins(look.GAP, look.GAP, look.GAP, look.GAP)
        whole.addLayout(layout)
        whole.addWidget(self.offer)
        self.show_status(status)

    def show_status(self, status: JobStatus) -> None:
        self.status = status
        request = status.request
        state = status.state
        focus = self.window().focusWidget()
        left_out = bool(status.outcomes and status.outcomes.left_out) and not state.unfinished
        # A migration's jobs leave out the files that the plan excludes. The user expects that, so no warning is shown.
        use_normal_icon = not left_out or state is not JobState.DONE or bool(request.migration)
        icon, self.bar.color = STATE_ICONS[state] if use_normal_icon else _PARTLY_DONE
        if status.is_watching:
            icon, self.bar.color = "sync", look.caution if status.progress.files_failed else look.accent
        self.left_out_button.setVisible(left_out)
        self._symbol.set_icon(look.icon(icon, self.bar.color))
        self.title.setText(request.title)
        self.setAccessibleName(f"{request.title}, {state.value}")
        verb = "Keep up to date" if request.watch else request.action.value.capitalize()
        if not status.stage:
            if status.hop:
                verb += " in loads"
            elif request.route is Route.DIRECT:
                verb += f" by way of {request.via}" if request.via else " directly"
        into = f"into {shown(request.destination.path)}"
        way = f"{' → '.join(request.stops)}, {into}"
        if request.action.compares:
            copy = Location(request.destination.site, request.target_of(request.sources[0]))
            source = Location(request.source_site, request.sources[0])
            between = f"→ {request.via} →" if request.via in request.stops else "→"
            way = f"{source} {between if request.action.writes else 'with'} {copy}"
        pace = f" · {status.pace}" if state.unfinished and str(status.pace) else ""
        sites = request.source_site, *([request.via] if request.via in request.stops else []), request.destination.site
        self.route.show_route(
            f"{verb}: {way}{request.remarks}{pace}",
            [(site or "This computer", self._color_of(site)) for site in sites],
            f"{verb} {way if request.action.compares else into}{request.remarks}{pace}",
        )
        fraction = 1 if state is JobState.DONE else status.progress.fraction
        self.bar.setValue(int(1000 * fraction))
        self.bar.update()
        self.percent.setText(f"{int(100 * fraction)}%")
        self.detail.color = look.caution if state is JobState.WAITING and not status.is_watching else look.muted
        self.detail.setText(status_text(status))
        has_advice = state is JobState.FAILED or (state is JobState.PAUSED and bool(status.message))
        self.reason.setText(self.detail.text() if has_advice else "")
        self.reason.setVisible(has_advice)
        self.detail.setHidden(state is JobState.FAILED)
        if has_advice and state is JobState.PAUSED:
            self.detail.setText(f"Paused · {amounts_text(status)}" if status.progress.files_total else "Paused")
        for meter in (self.bar, self.percent):
            meter.setVisible(state.unfinished and not status.is_watching)
        self.offer.show_offer(status.faster_route)
        if self.details:
            self.details.show_status(status)
        ours = not status.elsewhere
        self.graph.setVisible(state is JobState.RUNNING and ours)
        if state.active:
            self.graph.add(status.rate)
        self.failures_button.setText(f"Show {counted(status.progress.files_failed, 'failed file')}")
        self.failures_button.setVisible(bool(status.progress.files_failed))
        self.slurm_button.setVisible(bool(status.direct and status.direct.can_be_waited_for))
        self.pause_button.setVisible(state.active)
        self.resume_button.setVisible(state.stopped_midway)
        self.try_button.setVisible(state is JobState.WAITING and ours and not status.is_watching)
        self.look_button.setVisible(status.is_watching)
        self.loads_button.setVisible(status.may_need_loads)
        self.retry_button.setVisible(self._can_retry)
        self.cancel_button.setVisible(state.unfinished and ours)
        # If the focused button was just hidden, Qt would move the focus to Cancel, and the next key could press that.
        if focus and self.isAncestorOf(focus) and not focus.isWindow() and not focus.isVisibleTo(self):
            swapped = {self.pause_button: self.resume_button, self.resume_button: self.pause_button}
            successors = (new for old, new in swapped.items() if old is focus and not new.isHidden())
            next(successors, self.more_button).setFocus()

    def show_details(self, *, wanted: bool) -> None:
        if wanted and not self.details:
            self.details = JobDetailsPanel(self._bridge, self.status)
            self._whole.addWidget(self.details, 1)
        elif self.details and not wanted:
            if (focus := self.window().focusWidget()) and self.details.isAncestorOf(focus):
                self.details_button.setFocus()
            self.details.hide()
            self.details.deleteLater()
            self.details = None
        name = "Hide details" if wanted else "Show details"
        self.details_button.setIcon(look.icon("chevron-down" if wanted else "chevron-right"))
        self.details_button.setToolTip(name)
        self.details_button.setAccessibleName(name)
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_above_details = not self.details or event.position().y() < self.details.y()
        if event.button() == Qt.MouseButton.LeftButton and is_above_details:
            self.chosen.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Does nothing, so that a double click does not close the details that its first click has opened."""

    @property
    def _can_retry(self) -> bool:
        return self.status.state in (JobState.INCOMPLETE, JobState.FAILED)

    def _copy_slurm_id(self) -> None:
        if direct := self.status.direct:
            QApplication.clipboard().setText(f"--dependency=afterok:{direct.slurm_job}")

    def _show_menu(self) -> None:
        if self.status.state.unfinished:
            fill_pace_menu(self.menu, self._bridge, self.status, self._all_jobs())
        else:
            fill_menu(self.menu, self._bridge, self.status.id, self.status.request)
        self.menu.popup(self.more_button.mapToGlobal(self.more_button.rect().bottomLeft()))

    def _pause(self) -> None:
        engine, job = self._bridge.engine, self.status.id
        if self.status.elsewhere:
            self._bridge.when(engine.pause_anywhere(job))
        else:
            self._bridge.when(engine.pause(job))

    def _resume(self) -> None:
        self._bridge.when(self._bridge.engine.resume(self.status.id))

    def _show_left_out(self, entries: list[FileOutcome]) -> None:
        OutcomesDialog(self.window(), self.status.request.title, Outcome.LEFT_OUT, entries).show()

    def _show_failures(self, failures: list[FileOutcome]) -> None:
        # The retry callback must not use `self`, because this row may be removed while the dialog is open.
        bridge = self._bridge
        job = self.status.id
        retry = (lambda: bridge.when(bridge.engine.resume(job))) if self._can_retry else None
        OutcomesDialog(self.window(), self.status.request.title, Outcome.FAILED, failures, retry).show()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(look.accent() if self.details else look.line())
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), look.GAP, look.GAP)


def status_text(status: JobStatus) -> str:
    if status.elsewhere:
        return f"Running in another window or command · {amounts_text(status)}"
    if status.state is JobState.RUNNING:
        return status.message or activity_text(status)
    if status.state in (JobState.DONE, JobState.INCOMPLETE):
        return status.outcome
    if status.state is JobState.CANCELLED and status.request.watch:
        return f"No longer kept up to date. {status.message or 'The copies stay.'}"
    if status.state is JobState.CANCELLED:
        return f"Cancelled. {status.message or 'Files that had arrived are kept.'}"
    if status.request.migration and status.state is JobState.PAUSED and not status.progress.files_total:
        return status.message or "Waits for its turn in the migration"
    amounts = f" · {amounts_text(status)}" if status.progress.files_total else ""
    return status.message or f"{status.state.value.capitalize()}{amounts}"
