"""The wizard's fifth page: sending, and catching up."""

from PySide6.QtGui import QIcon

from hpcferry.gui import look
from hpcferry.gui.migration import questions
from hpcferry.gui.migration.guide import Guide
from hpcferry.gui.migration.page import Page
from hpcferry.gui.tables import Column, Table
from hpcferry.gui.transfers.job_row import LOOKS
from hpcferry.gui.widgets import Paragraph, row, text_button
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.migration.plan import Part, to_move
from hpcferry.model.text import size_text

_Row = tuple[Part, JobState | None, str]
_WORST_FIRST = (JobState.RUNNING, JobState.WAITING, JobState.FAILED, JobState.PAUSED, JobState.INTERRUPTED)


class RunPage(Page):
    title = "Run"
    shows_jobs = True

    def __init__(self, guide: Guide) -> None:
        super().__init__(guide, "You can go on working at the old center, and close this program at any time.")
        columns: list[Column[_Row]] = [
            Column("Area", lambda one: one[0].name, "a-long-site-workspace", icon=_icon),
            Column("To", lambda one: str(one[0].destination)),
            Column("Size", self._size, "99.9 MB", right=True),
            Column("State", lambda one: one[2], "9,999,999 sent, 9,999 failed"),
        ]
        self.table, self._about, self.button = Table("Areas", columns), Paragraph(), text_button("", guide.run)
        self.column.addWidget(self.table, 1)
        self.losses_button = questions.losses_button(self, guide)
        self.column.addLayout(row(self._about, self.losses_button, self.button, grow=self._about))
        guide.jobs_changed.connect(self.refresh)

    @property
    def can_enter(self) -> bool:
        return self.guide.plan.is_placed

    def _size(self, one: _Row) -> str:
        return size_text(to_move(one[0], self.guide.progress.surveys.get(one[0].name))[0])

    def _state(self, part: Part) -> _Row:
        progress = self.guide.progress
        known = (self.guide.jobs.get(job) for job in progress.jobs)
        state, text = _summary(
            [job for job in known if job and job.request.migration == progress.owner_of(part)], self.guide
        )
        losses = [loss for name, loss in progress.losses(self.guide.plan) if name == part.name]
        if state in (JobState.DONE, None) and losses:
            is_empty = not any(loss.files for loss in losses)
            return part, JobState.INCOMPLETE, "Empty at the source" if is_empty else "Files gone at the source"
        if state in (JobState.DONE, None) and part.name in progress.unsent:
            return part, JobState.INCOMPLETE, "Not sent in full"
        return part, state, text

    def refresh(self) -> None:
        progress = self.guide.progress
        self.table.set_rows(list(map(self._state, self.guide.plan.moving)), lambda one: one[0].name)
        if self.guide.is_sending or progress.run_open:
            button, about = "&Resume", "Each area is sent as ordinary jobs, which are listed below."
        elif progress.runs:
            button, about = "&Catch up", "Catching up sends what has changed since. It replaces none of your own edits."
        else:
            button, about = "Sta&rt", "The room is checked once more before anything is copied."
        self.button.setText(button)
        self.button.setVisible(not self.guide.is_sending)
        self.losses_button.setVisible(bool(progress.losses(self.guide.plan)) and not self.guide.is_sending)
        self._about.setText(about)


def _summary(jobs: list[JobStatus], guide: Guide) -> tuple[JobState | None, str]:
    if not jobs:
        return None, "" if guide.progress.runs or guide.progress.run_open else "Not sent yet"
    states = {job.state for job in jobs}
    state = next(
        (one for one in (*_WORST_FIRST, JobState.CANCELLED, JobState.INCOMPLETE) if one in states), JobState.DONE
    )
    if state.stopped_midway and guide.is_sending:
        return JobState.WAITING, "Waiting for its turn"
    if state not in (JobState.DONE, JobState.INCOMPLETE):
        return state, state.value.capitalize()
    failed = sum(job.progress.files_failed for job in jobs)
    sent = sum(job.progress.files_done - job.progress.files_skipped for job in jobs) - failed
    return state, f"{sent:,} sent, {failed:,} failed" if failed else f"Arrived, {sent:,} sent" if sent else "Up to date"


def _icon(one: _Row) -> QIcon:
    return look.icon(*LOOKS[one[1]]) if one[1] else look.icon("circle-outline", look.muted)
