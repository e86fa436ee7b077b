"""The wizard's fifth page, which sends the data, and later sends what has changed since."""

from typing import NamedTuple

from PySide6.QtGui import QIcon

from hpcferry.gui import look
from hpcferry.gui.migration import questions
from hpcferry.gui.migration.page import Page
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.tables import Column, Table
from hpcferry.gui.transfers.job_row import STATE_ICONS
from hpcferry.gui.widgets import Paragraph, row, text_button
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.migration.plan import Part, to_move
from hpcferry.model.text import size_text

# An area shows the first of these states that any of its jobs has.
_STATES_BY_PRIORITY = (
    JobState.RUNNING,
    JobState.WAITING,
    JobState.FAILED,
    JobState.PAUSED,
    JobState.INTERRUPTED,
    JobState.CANCELLED,
    JobState.INCOMPLETE,
)


class _AreaRow(NamedTuple):
    part: Part
    state: JobState | None
    text: str


class RunPage(Page):
    title = "Run"
    shows_jobs = True

    def __init__(self, guide: WizardState) -> None:
        super().__init__(
            guide,
            "Keep HPC Ferry open. If you quit, sending stops until you open it again, except for direct transfers "
            "that have begun. If you change files at the old center meanwhile, use Catch up afterwards.",
        )
        columns: list[Column[_AreaRow]] = [
            Column("Area", lambda area: area.part.name, "a-long-site-workspace", icon=_icon),
            Column("To", lambda area: str(area.part.destination)),
            Column("Size", self._size, "99.9 MB", right=True),
            Column("State", lambda area: area.text, "9,999,999 sent, 9,999 failed"),
        ]
        self.table = Table("Areas", columns)
        self._about = Paragraph()
        self.button = text_button("", guide.run)
        self.button.setObjectName("primary")
        self.column.addWidget(self.table, 1)
        self.losses_button = questions.losses_button(self, guide)
        self.column.addLayout(row(self._about, self.losses_button, self.button, grow=self._about))
        guide.jobs_changed.connect(self.refresh)

    @property
    def can_enter(self) -> bool:
        return self.guide.plan.is_placed

    def _size(self, area: _AreaRow) -> str:
        size, _ = to_move(area.part, self.guide.progress.surveys.get(area.part.name))
        return size_text(size)

    def _row_of(self, part: Part) -> _AreaRow:
        progress = self.guide.progress
        known = (self.guide.jobs.get(job) for job in progress.jobs)
        jobs_of_part = [job for job in known if job and job.request.migration == progress.owner_of(part)]
        state, text = _summary(jobs_of_part, self.guide)
        losses = [loss for name, loss in progress.losses(self.guide.plan) if name == part.name]
        if state in (JobState.DONE, None) and losses:
            is_empty = not any(loss.files for loss in losses)
            text = "Empty at the source" if is_empty else "Files gone at the source"
            return _AreaRow(part, JobState.INCOMPLETE, text)
        if state in (JobState.DONE, None) and part.name in progress.unsent:
            return _AreaRow(part, JobState.INCOMPLETE, "Not sent in full")
        return _AreaRow(part, state, text)

    def refresh(self) -> None:
        progress = self.guide.progress
        self.table.set_rows([self._row_of(part) for part in self.guide.plan.moving], lambda area: area.part.name)
        if self.guide.is_sending or progress.run_open:
            button = "&Resume"
            about = "Each area is sent as ordinary jobs, which are listed below."
        elif progress.runs:
            button = "&Catch up"
            about = "Catching up sends what has changed since. It replaces none of your own edits."
        else:
            button = "Sta&rt"
            about = "Free space is checked again before anything is copied."
        self.button.setText(button)
        self.button.setVisible(not self.guide.is_sending)
        self.losses_button.setVisible(bool(progress.losses(self.guide.plan)) and not self.guide.is_sending)
        self._about.setText(about)


def _summary(jobs: list[JobStatus], guide: WizardState) -> tuple[JobState | None, str]:
    if not jobs:
        return None, "" if guide.progress.runs or guide.progress.run_open else "Not sent yet"
    states = {job.state for job in jobs}
    state = next((state for state in _STATES_BY_PRIORITY if state in states), JobState.DONE)
    if state.stopped_midway and guide.is_sending:
        return JobState.WAITING, "Waiting for its turn"
    if state not in (JobState.DONE, JobState.INCOMPLETE):
        return state, state.value.capitalize()
    failed = sum(job.progress.files_failed for job in jobs)
    sent = sum(job.progress.files_done - job.progress.files_skipped for job in jobs) - failed
    if failed:
        return state, f"{sent:,} sent, {failed:,} failed"
    return state, f"Arrived, {sent:,} sent" if sent else "Up to date"


def _icon(area: _AreaRow) -> QIcon:
    return look.icon(*STATE_ICONS[area.state]) if area.state else look.icon("circle-outline", look.muted)
