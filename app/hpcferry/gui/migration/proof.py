"""The wizard's last page, which checks the copies and says whether it is safe to leave the old center."""

import shlex

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QFontDatabase
from PySide6.QtWidgets import QApplication, QGridLayout, QLineEdit

from hpcferry.gui import look
from hpcferry.gui.migration import questions
from hpcferry.gui.migration.cards import Card, SiteLabel, StateCard, Tips, figure
from hpcferry.gui.migration.page import Page, clear, heading, numbered, remark, set_primary, stacked
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Symbol, breakable, row, text_button
from hpcferry.model.errors import Refused
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.third_sites import ssh_site
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.progress import Total, Verdict
from hpcferry.model.text import counted, shown, size_text, time_text

_METHOD = (
    (
        "file-compare",
        "Every file is compared",
        "HPC Ferry reads each original and its copy, and compares their checksums. This can take hours.",
    ),
    (
        "folder-search-outline",
        "New files are noticed",
        "The old account is listed once more. This finds files that are new, have changed, or cannot be read.",
    ),
    (
        "file-document-check-outline",
        "You get a report",
        "The report says what has arrived, what was left out, and what is left for you to do.",
    ),
)


class ProofPage(Page):
    title = "Proof"
    edits_plan = False

    def __init__(self, guide: WizardState) -> None:
        super().__init__(
            guide,
            "Has everything arrived?",
            "The proof compares each copy with its original. It tells you whether you can give up the old account.",
        )
        self._shown: object = None
        self.report_button = text_button("&Open the report", self._open_report)
        self.button = text_button("", guide.prove)
        self.overview = StateCard(self.button, self.report_button)
        self.losses_button = questions.losses_button(self, guide)
        self.links_button = questions.links_button(self, guide)
        self.copies_button = questions.copies_button(self, guide)
        self._doubts = stacked(spacing=6)
        self._reviews = row(self.losses_button, self.links_button, self.copies_button)
        self._reviews.addStretch()
        self._doubts_card = Card(heading("What is wrong"), self._doubts, self._reviews)
        self._figures = row(spacing=look.MARGIN)
        self._results = stacked(spacing=look.MARGIN)
        self._method = Tips("What the proof does", *_METHOD)
        self.add_body(self.overview, self._figures, self._doubts_card, self._results, self._method)

    @property
    def can_enter(self) -> bool:
        return bool(self.guide.progress.runs) and not self.guide.progress.run_open

    @property
    def shows_jobs(self) -> bool:
        return self.guide.is_sending or bool(self.guide.progress.checks)

    def refresh(self) -> None:
        guide = self.guide
        verdict = None if guide.is_sending else guide.progress.verdict
        self.overview.show_state(*self._overview(verdict))
        if guide.progress.checks:
            self.button.setText("&Resume")
        else:
            self.button.setText("&Check again" if verdict else "&Check everything")
        self.button.setVisible(not guide.is_sending)
        self.report_button.setVisible(bool(verdict))
        set_primary(self.button, primary=not verdict)
        set_primary(self.report_button, primary=bool(verdict))
        self.losses_button.setVisible(bool(verdict and verdict.gone))
        self.links_button.setVisible(bool(verdict and verdict.links))
        self.copies_button.setVisible(bool(verdict and verdict.unconfirmed_copies))
        self._doubts_card.setVisible(bool(verdict and verdict.doubts))
        self._method.setHidden(bool(verdict))
        if self._shown != (verdict, guide.plan.moving):
            self._shown = verdict, guide.plan.moving
            for layout in (self._figures, self._doubts, self._results):
                clear(layout)
            if verdict:
                self._show_verdict(verdict)
            else:
                self._results.addWidget(self._areas_card(guide.plan.moving))

    def _overview(self, verdict: Verdict | None) -> tuple[str, look.Color, str, str]:
        """Returns an icon, its color, a title and a text for the state of the proof."""
        guide = self.guide
        if verdict and verdict.safe:
            text = f"All that you chose to copy has arrived. Checked on {time_text(verdict.when)}."
            if verdict.notes or verdict.to_do:
                text += " Read the rest of this page before you give up the old account."
            return "shield-check", look.good, "Safe to leave the old center", text
        if verdict:
            text = f"Keep the old account until the problems below are solved. Checked on {time_text(verdict.when)}."
            return "shield-alert", look.bad, "Not safe to leave yet", text
        if guide.is_copying:
            text = "You can start the proof when the copying has ended."
        elif guide.is_sending:
            return "shield-sync-outline", look.accent, "Checking…", "Keep HPC Ferry open until the result appears here."
        elif not guide.plan.is_placed:
            text = "An area has no destination yet. Choose one under “Where it goes”, and then copy the changes."
        elif guide.progress.checks:
            return "pause-circle-outline", look.muted, "The proof is paused", "Click Resume to check the rest."
        else:
            text = "Do this last, when none of your programs write files at the old center any more."
        return "shield-outline", look.accent, "Not checked yet", text

    def _areas_card(self, parts: list[Part]) -> Card:
        grid = QGridLayout()
        grid.setSpacing(look.GAP)
        for column, title in ((0, "Originals"), (2, "Copies")):
            grid.addWidget(ElidedLabel(title, look.muted), 0, column)
            grid.setColumnStretch(column, 1)
        for number, part in enumerate(parts, 1):
            grid.addWidget(Symbol(look.ICON, look.icon("arrow-left-right", look.muted)), number, 1)
            for column, place in ((0, part.source), (2, part.destination)):
                if place:
                    grid.addWidget(SiteLabel(self.guide.sites, place.site, shown(place.path)), number, column)
        return Card(heading("What is compared"), grid)

    def _show_verdict(self, verdict: Verdict) -> None:
        if verdict.total:
            self._show_total(verdict.total, safe=verdict.safe)
        for doubt in verdict.doubts:
            text = f"{doubt[0].upper()}{doubt[1:]}."
            self._doubts.addLayout(remark(look.icon("alert-circle-outline", look.bad), text))
        if verdict.notes:
            notes = (remark(look.icon("information-outline", look.muted), note) for note in verdict.notes)
            self._results.addWidget(Card(heading("Please note"), *notes))
        if verdict.to_do:
            steps = (numbered(number, step) for number, step in enumerate(verdict.to_do, 1))
            self._results.addWidget(Card(heading("What is left to do"), *steps))
        if verdict.manifest:
            self._results.addWidget(self._manifest_card(verdict.manifest))

    def _show_total(self, total: Total, *, safe: bool) -> None:
        links = f", and {counted(total.links, 'link')}" if total.links else ""
        areas = f", and {counted(total.skipped_areas, 'whole area')}" if total.skipped_areas else ""
        for card in (
            figure(
                counted(total.files, "file"),
                "Arrived and verified",
                size_text(total.size) + links,
                look.good if safe else look.ink,
            ),
            figure(
                counted(total.missing, "item"),
                "Missing or different",
                "The report lists them" if total.missing else "None was found",
                look.bad if total.missing else look.ink,
            ),
            figure(
                counted(total.left_out_files, "file"), "Left out by your plan", size_text(total.left_out_size) + areas
            ),
        ):
            self._figures.addWidget(card, 1)

    def _manifest_card(self, manifest: Location) -> Card:
        title = heading("If you want to check it yourself")
        if not ssh_site(manifest.site, self.guide.sites.saved):  # a store or a WebDAV server runs no commands
            return Card(title, HintLabel(breakable(f"The SHA-256 checksum of each file is in {manifest}.")))
        command = QLineEdit(f"sha256sum -c {shlex.quote(shown(manifest.path))}", readOnly=True, cursorPosition=0)
        command.setAccessibleName("Command that checks the copies")
        command.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        copy = text_button("Copy to the clipboard", lambda: QApplication.clipboard().setText(command.text()))
        hint = HintLabel(breakable(f"Run this command at {manifest.site}. It compares each copy with its checksum."))
        return Card(title, hint, row(command, copy, grow=command))

    def _open_report(self) -> None:
        verdict = self.guide.progress.verdict
        if verdict and not QDesktopServices.openUrl(QUrl.fromLocalFile(verdict.report)):
            advice = f"Open {shown(verdict.report)} in a web browser yourself."
            self.guide.failed.emit(Refused("No web browser could be started.", advice))
