"""The wizard's fifth page, which copies the data, and later copies what has changed since."""

from typing import NamedTuple

from hpcferry.gui import look
from hpcferry.gui.migration import questions
from hpcferry.gui.migration.cards import PADDING, Card, SiteLabel, StateCard, Tips
from hpcferry.gui.migration.page import Page, clear, heading, remark, set_primary, stacked
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.transfers.job_row import STATE_ICONS
from hpcferry.gui.transfers.meters import ProgressBar
from hpcferry.gui.widgets import ElidedLabel, Symbol, row, text_button
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.migration.plan import Part, to_move
from hpcferry.model.text import counted, shown
from hpcferry.wording.migration import amount_text

# An area shows the first of these states that any of its jobs has.
_STATE_TEXTS = {
    JobState.RUNNING: "Copying…",
    JobState.WAITING: "Waiting",
    JobState.FAILED: "Failed",
    JobState.PAUSED: "Paused",
    JobState.INTERRUPTED: "Paused",
    JobState.CANCELLED: "Cancelled",
}
_KEEP_OPEN = (
    "During the copying, keep this computer awake. Sending stops when you close the program. "
    "Only a direct transfer between two centers continues without this computer."
)
_TIPS = (
    (
        "pause-circle-outline",
        "You can stop at any time",
        "Your plan and the progress are saved. What has arrived is not sent again when you continue.",
    ),
    (
        "sync",
        "You can keep working",
        "Click Copy changes after you have worked at the old center. "
        "It replaces no file that you edited at the new one.",
    ),
    (
        "shield-check-outline",
        "The proof comes last",
        "The next page compares every copy with its original, and says whether it is safe to leave.",
    ),
)


class _AreaState(NamedTuple):
    state: JobState | None  # None if no job says how the area stands now
    text: str
    fraction: float = 0.0


class AreaCard(Card):
    def __init__(self, guide: WizardState, part: Part) -> None:
        super().__init__()
        self._symbol = Symbol(22)
        self._amount = ElidedLabel(color=look.muted)
        self.state = ElidedLabel()
        self._bar = ProgressBar()
        place = part.destination
        destination = SiteLabel(guide.sites, place.site, shown(place.path)) if place else ElidedLabel("No destination")
        first_line = row(self._symbol, heading(part.name), self.state, spacing=look.GAP)
        first_line.insertStretch(2, 1)
        to = ElidedLabel("To", look.muted)
        below = stacked(
            self._bar, row(to, destination, self._amount, grow=destination, spacing=look.GAP), spacing=look.GAP
        )
        below.setContentsMargins(self._symbol.width() + look.GAP, 0, 0, 0)
        self.column.addLayout(first_line)
        self.column.addLayout(below)

    def show_state(self, area: _AreaState, amount: str) -> None:
        icon, color = STATE_ICONS[area.state] if area.state else ("harddisk", look.muted)
        self._symbol.set_icon(look.icon(icon, color))
        self.state.color = self._bar.color = color
        self.state.setText(area.text)
        self._amount.setText(amount)
        self._bar.setValue(int(self._bar.maximum() * area.fraction))
        self._bar.setVisible(bool(area.state and area.state.unfinished))
        self.update()


class RunPage(Page):
    title = "Run"
    edits_plan = False

    def __init__(self, guide: WizardState) -> None:
        super().__init__(guide, "Copy your data", "Your files at the old center stay as they are.")
        self.button = text_button("", guide.run)
        self.losses_button = questions.losses_button(self, guide)
        self.overview = StateCard(self.losses_button, self.button)
        self.cards: dict[str, AreaCard] = {}
        self._shown_parts: list[Part] = []
        self._list = stacked(spacing=look.GAP)
        keep_open = remark(look.icon("laptop", look.accent), _KEEP_OPEN)
        keep_open.setContentsMargins(PADDING, 0, PADDING, 0)
        self.add_body(self.overview, keep_open, self._list, Tips("Good to know", *_TIPS))
        guide.jobs_changed.connect(self.refresh)

    @property
    def can_enter(self) -> bool:
        return self.guide.plan.is_placed

    @property
    def shows_jobs(self) -> bool:
        return self.guide.is_sending or any(job.state is not JobState.DONE for job in self._jobs)

    @property
    def is_finished(self) -> bool:
        return not self.guide.is_copying and all(self._state_of(part).state is JobState.DONE for part in self._parts)

    @property
    def _parts(self) -> list[Part]:
        return self.guide.plan.moving

    @property
    def _jobs(self) -> list[JobStatus]:
        """The jobs of the latest run, except those that the user has removed from the list of transfers."""
        return [self.guide.jobs[job] for job in self.guide.progress.jobs if job in self.guide.jobs]

    @property
    def _plan_has_changed(self) -> bool:
        return self.guide.progress.jobs_plan != self.guide.plan.fingerprint

    def _state_of(self, part: Part) -> _AreaState:
        guide = self.guide
        progress = guide.progress
        if guide.is_copying and not progress.run_open:
            return _AreaState(None, "Preparing…")
        if not (progress.runs or progress.run_open):
            return _AreaState(None, "Not copied yet")
        jobs = [job for job in self._jobs if job.request.migration == progress.owner_of(part)]
        size = 0 if progress.runs else to_move(part, progress.surveys.get(part.name))[0]
        area = _summary(jobs, size, is_copying=guide.is_copying)
        if area.state not in (JobState.DONE, None):
            return area
        if losses := [loss for name, loss in progress.losses(guide.plan) if name == part.name]:
            has_lost_files = any(loss.files for loss in losses)
            text = "Files are gone at the old center" if has_lost_files else "Empty at the old center"
            return _AreaState(JobState.INCOMPLETE, text)
        if part.name in progress.unsent:
            return _AreaState(JobState.INCOMPLETE, "Not copied completely")
        if self._plan_has_changed:
            return _AreaState(None, "Has changes to copy")
        is_in_doubt = len(self._jobs) < len(progress.jobs) or (progress.verdict and not progress.verdict.safe)
        return area._replace(state=None) if is_in_doubt else area

    def _amount_of(self, part: Part) -> str:
        survey = self.guide.progress.surveys.get(part.name)
        amount = amount_text(*to_move(part, survey))
        left_out = len({*part.leave_out, *(survey.never if survey else ())})
        return f"{amount} · {counted(left_out, 'item')} left out" if left_out else amount

    def refresh(self) -> None:
        guide = self.guide
        progress = guide.progress
        if self._shown_parts != self._parts:
            self._shown_parts = self._parts
            clear(self._list)
            self.cards = {part.name: AreaCard(guide, part) for part in self._parts}
            for card in self.cards.values():
                self._list.addWidget(card)
        areas = [self._state_of(part) for part in self._parts]
        for part, area in zip(self._parts, areas, strict=True):
            self.cards[part.name].show_state(area, self._amount_of(part))
        self.overview.show_state(*self._overview({area.state for area in areas}))
        if progress.run_open:
            self.button.setText("&Resume")
        else:
            self.button.setText("&Copy changes" if progress.runs else "Sta&rt copying")
        set_primary(self.button, primary=not self.is_finished)
        self.button.setVisible(not guide.is_sending)
        self.losses_button.setVisible(bool(progress.losses(guide.plan)) and not guide.is_sending)

    def _overview(self, states: set[JobState | None]) -> tuple[str, look.Color, str, str]:
        """Returns an icon, its color, a title and a text for the state of the whole run."""
        guide = self.guide
        progress = guide.progress
        if guide.is_copying and JobState.WAITING in states and JobState.RUNNING not in states:
            return "clock-outline", look.caution, "Copying has to wait", "The list of transfers below says why."
        if guide.is_copying and progress.run_open:
            return "truck-fast-outline", look.accent, "Copying…", "The list of transfers below shows the details."
        if guide.is_copying:
            return "magnify", look.accent, "Preparing…", "HPC Ferry lists your files again, and checks the free space."
        if progress.run_open:
            return "pause-circle-outline", look.muted, "Copying is paused", "Click Resume to copy the rest."
        if not progress.runs:
            text = "HPC Ferry first checks the free space again. Then it copies the areas that are listed below."
            return "truck-outline", look.accent, f"Ready to copy {guide.amount_text}", text
        if states - {JobState.DONE, None}:
            text = "The areas below show what went wrong. Solve that, and then click Copy changes."
            return "alert-outline", look.caution, "Some data may not have arrived", text
        if self._plan_has_changed:
            return "sync", look.accent, "The plan has changed", "Click Copy changes to copy what the new plan adds."
        if progress.verdict and not progress.verdict.safe:
            text = "The page Proof lists what is left to do. Click Copy changes to send new or missing files."
            return "alert-outline", look.caution, "The proof has found problems", text
        next_step = "If you have changed files at the old center meanwhile, click Copy changes. If not, click Next."
        if states == {JobState.DONE}:
            return "check-circle-outline", look.good, "Everything that you chose has been copied", next_step
        return "information-outline", look.muted, "The last run has ended", next_step


def _summary(jobs: list[JobStatus], expected_size: int, *, is_copying: bool) -> _AreaState:
    """`expected_size` keeps the progress from running ahead while the jobs are still counting their files."""
    if not jobs:
        return _AreaState(None, "")
    states = {job.state for job in jobs}
    if state := next((state for state in _STATE_TEXTS if state in states), None):
        size = max(expected_size, sum(job.progress.bytes_total for job in jobs))
        fraction = sum(job.progress.fraction * job.progress.bytes_total for job in jobs) / size if size else 0.0
        is_queued = state.stopped_midway and is_copying
        return _AreaState(state, "Waiting for its turn" if is_queued else _STATE_TEXTS[state], fraction)
    failed = sum(job.progress.files_failed for job in jobs)
    copied = counted(sum(job.progress.files_done - job.progress.files_skipped for job in jobs) - failed, "file")
    if JobState.INCOMPLETE in states:
        return _AreaState(JobState.INCOMPLETE, f"{copied} copied, {failed:,} failed")
    has_copied = any(job.progress.files_done > job.progress.files_skipped for job in jobs)
    return _AreaState(JobState.DONE, f"{copied} copied" if has_copied else "Nothing had changed")
