"""One row in the list of transfers. It shows a job's route, its progress, and the buttons that control it."""

from collections.abc import Callable

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QHBoxLayout, QMenu, QPushButton, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.outcomes import OutcomesDialog
from hpcferry.gui.routine.job_menu import fill_menu
from hpcferry.gui.transfers.meters import ProgressBar, RecentRates
from hpcferry.gui.transfers.offer_bar import OfferBar
from hpcferry.gui.transfers.pace import fill_pace_menu
from hpcferry.gui.transfers.route_label import RouteLabel
from hpcferry.gui.widgets import (
    ElidedLabel,
    HintLabel,
    Paragraph,
    Symbol,
    bold,
    breakable,
    icon_button,
    link_button,
    row,
)
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.outcomes import FileOutcome, Outcome
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.text import counted, shown
from hpcferry.wording.progress import LOADS_HINT, activity_text, amounts_text, is_copy_to_open, result_text
from hpcferry.wording.sites import site_title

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
_ROOM_FOR_THE_STATE = 360
_PARTLY_DONE = ("filter-check-outline", look.caution)


class JobRow(QWidget):
    chosen = Signal()  # the user wants to open or close the details
    height_changed = Signal()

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
        self._is_selected = False
        self.details_button = icon_button("chevron-right", "Show details", self.chosen.emit)
        self._symbol = Symbol(24)
        self.title = ElidedLabel(cut=Qt.TextElideMode.ElideMiddle)  # it may end in "and 4 more"
        self.percent = ElidedLabel()
        self.detail = HintLabel("")
        self.detail.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)  # a click opens the details
        self.route = RouteLabel()
        self.title.setFont(bold(self.font()))
        self.title.setMaximumWidth(320)
        self.percent.setFixedWidth(self.fontMetrics().horizontalAdvance("100% "))
        self.reason = Paragraph()  # why the job has stopped, in text that can be copied
        self.bar = ProgressBar()
        self.rates = RecentRates()
        self.failures_button = link_button("", lambda: bridge.when(engine.failures(job), self._show_failures))
        self.left_out_button = link_button(
            "Show what was left out", lambda: bridge.when(engine.outcomes(job, Outcome.LEFT_OUT), self._show_left_out)
        )
        self.slurm_button = link_button("Copy Slurm job ID", self._copy_slurm_id)
        self.slurm_button.setToolTip(
            "Copies an option for sbatch, which makes your own Slurm job wait for this transfer"
        )
        self.look_button = link_button("Look now", self._resume)
        self.look_button.setToolTip("Look for new and changed files now")
        self.loads_button = link_button("Carry in loads", lambda: bridge.when(engine.resume(job, in_loads=True)))
        self.loads_button.setToolTip(LOADS_HINT)
        self.pause_button = icon_button("pause", "Pause", self._pause)
        self.resume_button = icon_button("play", "Resume", self._resume)
        self.try_button = link_button("Try now", self._resume)
        self.retry_button = link_button("Retry", self._resume)
        self.cancel_button = link_button(
            "Stop" if status.request.watch else "Cancel", lambda: bridge.when(engine.cancel(job))
        )
        effect = "Stop keeping up to date" if status.request.watch else "End this job, so that it cannot be resumed"
        self.cancel_button.setToolTip(f"{effect}. Files that have arrived are kept.")
        self.more_button = icon_button("dots-vertical", "More", self._show_menu)
        self.menu = QMenu(self)
        self.offer = OfferBar(
            lambda: bridge.when(engine.accept_faster_route(job)), lambda: bridge.when(engine.decline_faster_route(job))
        )
        self._lay_out()
        self.show_status(status)

    def _lay_out(self) -> None:
        offers = self.slurm_button, self.failures_button, self.left_out_button, self.look_button, self.loads_button
        self._commands = QWidget()
        self._commands.setLayout(row(*offers, self.try_button, self.retry_button, self.cancel_button, spacing=2))
        self._are_commands_below = False
        buttons = self.pause_button, self.resume_button, self.more_button, self.details_button
        top = row(self.title, self.route, *buttons, grow=self.route, spacing=0)
        top.insertSpacing(1, look.GAP)
        words = QVBoxLayout()
        words.addWidget(self.detail)
        words.addWidget(self.reason)
        self._status_line = row(self.percent, self._commands)
        self._status_line.insertLayout(1, words, 1)
        self._text = QVBoxLayout()
        self._text.setSpacing(3)
        self._text.addLayout(top)
        self._text.addWidget(self.bar)
        self._text.addLayout(self._status_line)
        self._text.addWidget(self.offer)
        whole = QHBoxLayout(self)
        whole.setContentsMargins(look.MARGIN, 6, look.MARGIN, 6)
        whole.setSpacing(10)
        whole.addWidget(self._symbol, 0, Qt.AlignmentFlag.AlignTop)
        whole.addLayout(self._text, 1)

    def _place_commands(self) -> None:
        """The commands stand beside the job's state, or below it if they would leave it too little room."""
        self._commands.setHidden(all(button.isHidden() for button in self._commands.findChildren(QPushButton)))
        are_below = self.width() - self._commands.sizeHint().width() < _ROOM_FOR_THE_STATE
        if are_below != self._are_commands_below:
            self._are_commands_below = are_below
            (self._status_line if are_below else self._text).removeWidget(self._commands)
            (self._text if are_below else self._status_line).addWidget(self._commands, 0, Qt.AlignmentFlag.AlignRight)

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
        if is_copy_to_open(request):
            verb, into = "Download", "to open it"
            way = f"{' → '.join(request.stops)}, {into}"
        pace = f" · {status.pace}" if state.unfinished and str(status.pace) else ""
        sites = request.source_site, *([request.via] if request.via in request.stops else []), request.destination.site
        self.route.show_route(
            f"{verb}: {way}{request.remarks}{pace}",
            [(site_title(site), self._color_of(site)) for site in sites],
            verb,
            f"{way if request.action.compares else into}{request.remarks}{pace}",
        )
        fraction = 1 if state is JobState.DONE else status.progress.fraction
        self.bar.setValue(int(1000 * fraction))
        self.bar.update()
        self.percent.setText(f"{int(100 * fraction)}%")
        self.detail.set_color(look.caution if state is JobState.WAITING and not status.is_watching else look.muted)
        text = breakable(status_text(status))
        has_advice = state is JobState.FAILED or (state is JobState.PAUSED and bool(status.message))
        self.reason.setText(text if has_advice else "")
        self.reason.setVisible(has_advice)
        self.detail.setHidden(state is JobState.FAILED)
        if has_advice and state is JobState.PAUSED:
            text = f"Paused · {amounts_text(status)}" if status.progress.files_total else "Paused"
        self.detail.setText(text)
        for meter in (self.bar, self.percent):
            meter.setVisible(state.unfinished and not status.is_watching)
        self.offer.show_offer(status.faster_route)
        ours = not status.elsewhere
        if state.active:
            self.rates.add(status.rate)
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
        self._place_commands()
        # If the focused button was just hidden, Qt would move the focus to Cancel, and the next key could press that.
        if focus and self.isAncestorOf(focus) and not focus.isWindow() and not focus.isVisibleTo(self):
            swapped = {self.pause_button: self.resume_button, self.resume_button: self.pause_button}
            successors = (new for old, new in swapped.items() if old is focus and not new.isHidden())
            next(successors, self.more_button).setFocus()

    def set_selected(self, is_selected: bool) -> None:
        self._is_selected = is_selected
        name = "Hide details" if is_selected else "Show details"
        self.details_button.setIcon(look.icon("chevron-left" if is_selected else "chevron-right"))
        self.details_button.setToolTip(name)
        self.details_button.setAccessibleName(name)
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place_commands()
        if self.height() != event.oldSize().height():
            self.height_changed.emit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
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
            painter.setPen(look.accent() if self._is_selected else look.line())
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), look.GAP, look.GAP)


def status_text(status: JobStatus) -> str:
    if status.elsewhere:
        return f"Running in another window or command · {amounts_text(status)}"
    if status.state is JobState.RUNNING:
        return status.message or activity_text(status)
    if status.state in (JobState.DONE, JobState.INCOMPLETE):
        return result_text(status)
    if status.state is JobState.CANCELLED and status.request.watch:
        return f"No longer kept up to date. {status.message or 'The copies stay.'}"
    if status.state is JobState.CANCELLED:
        return f"Cancelled. {status.message or 'Files that had arrived are kept.'}"
    if status.request.migration and status.state is JobState.PAUSED and not status.progress.files_total:
        return status.message or "Waits for its turn in the migration"
    amounts = f" · {amounts_text(status)}" if status.progress.files_total else ""
    return status.message or f"{status.state.value.capitalize()}{amounts}"
