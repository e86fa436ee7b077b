"""The wizard's last page, which checks the copies and says whether it is safe to leave the old center."""

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QVBoxLayout

from hpcferry.gui import look
from hpcferry.gui.migration import questions
from hpcferry.gui.migration.page import Page, clear, heading, numbered, scrolling
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.widgets import Paragraph, Symbol, row, text_button
from hpcferry.model.errors import Refused
from hpcferry.model.jobs.third_sites import ssh_site
from hpcferry.model.text import shown, time_text


class ProofPage(Page):
    title = "Proof"
    shows_jobs = True

    def __init__(self, guide: WizardState, directory: KnownSites) -> None:
        super().__init__(guide, "Every file is compared by checksum, and the old account is then rescanned once more.")
        self._directory = directory
        self._symbol = Symbol(36)
        self.verdict = heading("", 1.25)
        self.details = Paragraph()
        self._steps = QVBoxLayout()
        self._steps.setSpacing(6)
        self._shown_steps: list[str] = []
        self.report_button = text_button("&Open the report", self._open_report)
        self.button = text_button("", guide.prove)
        buttons = row(self.button, self.report_button)
        result = QVBoxLayout()
        buttons.addStretch()
        self.losses_button = questions.losses_button(self, guide)
        self.links_button = questions.links_button(self, guide)
        self.copies_button = questions.copies_button(self, guide)
        for index, button in enumerate((self.losses_button, self.links_button, self.copies_button)):
            buttons.insertWidget(index, button)
        result.setSpacing(10)
        result.addLayout(row(self._symbol, self.verdict, grow=self.verdict, spacing=10))
        result.addWidget(self.details)
        result.addLayout(buttons)
        result.addLayout(self._steps)
        result.addStretch()
        self.column.addWidget(scrolling(result), 1)

    @property
    def can_enter(self) -> bool:
        return bool(self.guide.progress.runs) and not self.guide.progress.run_open

    def refresh(self) -> None:
        sending = self.guide.is_sending
        progress = self.guide.progress
        verdict = progress.verdict
        if verdict and not sending:
            icon = ("check-circle-outline", look.good) if verdict.safe else ("alert-circle-outline", look.bad)
            title = f"{'Safe to leave' if verdict.safe else 'Not safe to leave yet'}, as of {time_text(verdict.when)}"
            lines = [f"{doubt[0].upper()}{doubt[1:]}." for doubt in verdict.doubts]
            lines = lines or ["All that you chose to copy has arrived."]
            lines += [*(verdict.total.lines if verdict.total else ()), "", *verdict.notes]
            if (place := verdict.manifest) and ssh_site(place.site, self._directory.saved):
                lines.append(f"To check for yourself, run this at {place.site}:  sha256sum -c {shown(place.path)}")
            elif place:  # a store or a WebDAV server runs no commands
                lines.append(f"The SHA-256 checksum of each file is in {place}.")
        else:
            icon = ("circle-outline", look.muted)
            title = "Checking…" if sending else "Not checked yet"
            lines = ["Do this last, once nothing runs at the old center any more. It reads all the data at both."]
            if not self.guide.plan.is_placed:
                lines = ["An area has no destination yet. Choose one under “Where it goes”, and then catch up."]
        self._symbol.set_icon(look.icon(*icon))
        self.verdict.setText(title)
        self.details.setText("\n".join(lines))
        self._show_steps(verdict.to_do if verdict and not sending else [])
        if progress.checks:
            self.button.setText("&Resume")
        else:
            self.button.setText("&Check again" if verdict else "&Check everything")
        self.button.setVisible(not sending)
        self.report_button.setVisible(bool(verdict) and not sending)
        self.losses_button.setVisible(bool(verdict and verdict.gone) and not sending)
        self.links_button.setVisible(bool(verdict and verdict.links) and not sending)
        self.copies_button.setVisible(bool(verdict and verdict.unconfirmed_copies) and not sending)

    def _show_steps(self, steps: list[str]) -> None:
        if steps == self._shown_steps:
            return
        self._shown_steps = steps
        clear(self._steps)
        if steps:
            self._steps.addSpacing(8)
            self._steps.addWidget(heading("What is left to do"))
        for number, step in enumerate(steps, 1):
            self._steps.addLayout(numbered(number, step))

    def _open_report(self) -> None:
        verdict = self.guide.progress.verdict
        if verdict and not QDesktopServices.openUrl(QUrl.fromLocalFile(verdict.report)):
            self.guide.failed.emit(Refused("No browser could be started.", f"Open {shown(verdict.report)} in one."))
