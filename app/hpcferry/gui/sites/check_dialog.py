"""The dialog that tests a connection. It shows each step, and advice for a step that fails."""

from collections.abc import Callable, Collection

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog, QGridLayout, QSizePolicy, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.widgets import ElidedLabel, Heading, Paragraph, Symbol, busy_bar, row, text_button
from hpcferry.model.errors import FerryError
from hpcferry.model.sites.checks import CheckResult, Finding, Step
from hpcferry.model.sites.site import Site

_TEXT_WIDTH = 480
_LOOKS = {
    CheckResult.OK: ("check-circle-outline", look.good),
    CheckResult.LIMITED: ("alert-outline", look.caution),
    CheckResult.FAILED: ("close-circle-outline", look.bad),
    CheckResult.SKIPPED: ("minus-circle-outline", look.muted),
}


class _StepRow:
    """The widgets that show one step of the test."""

    def __init__(self, step: Step) -> None:
        self.title = ElidedLabel(step.title, look.muted)
        self.title.setMinimumWidth(self.title.sizeHint().width() + 10)
        self.text = Paragraph()
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.text.setFixedWidth(_TEXT_WIDTH)
        self.symbol = Symbol(self.text.fontMetrics().height() + 2)

    def set_visible(self, visible: bool) -> None:
        for widget in (self.symbol, self.title, self.text):
            widget.setVisible(visible)


class CheckDialog(QDialog):
    def __init__(self, parent: QWidget, bridge: Bridge, site: Site, make_key: Callable[[], object]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Test connection")
        explain_with(self, "troubleshooting.md")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._bridge = bridge
        self._site = site
        self._report = ""
        self.heading = Heading()
        self._rows = {step: _StepRow(step) for step in dict.fromkeys((*site.check_steps, *Step))}
        self._busy = busy_bar()
        grid = QGridLayout()
        grid.setSpacing(10)
        grid.setColumnStretch(2, 1)
        top = Qt.AlignmentFlag.AlignTop
        for number, step_row in enumerate(self._rows.values()):
            grid.addWidget(step_row.symbol, number, 0, top)
            grid.addWidget(step_row.title, number, 1, top)
            grid.addWidget(step_row.text, number, 2)
        self._key_button = text_button("Make a new &key…", make_key)
        self._key_button.clicked.connect(self.reject)
        self._copy_button = text_button("Co&py report", lambda: QApplication.clipboard().setText(self._report))
        self._again_button = text_button("&Test again", self._run)
        close = text_button("Close", self.reject)
        buttons = row(self._key_button, self._copy_button, self._again_button, close)
        buttons.insertStretch(1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 20, 20, 16)
        layout.setSpacing(16)
        layout.setSizeConstraint(QVBoxLayout.SizeConstraint.SetFixedSize)
        layout.addLayout(row(self.heading, self._busy, grow=self.heading))
        layout.addLayout(grid)
        layout.addStretch()
        layout.addLayout(buttons)
        close.setDefault(True)
        close.setFocus()
        self.finished.connect(self._stop)
        self._run()

    def _run(self) -> None:
        for step_row in self._rows.values():
            step_row.symbol.set_icon(look.icon("circle-outline", look.muted))
            step_row.text.setText("")
        self._show_only(self._site.check_steps)
        self._finish(f"Testing {self._site.name}…", running=True)
        self._work = self._bridge.when(self._bridge.engine.check(self._site), self._show, self._failed)

    def _show_only(self, steps: Collection[Step]) -> None:
        for step, step_row in self._rows.items():
            step_row.set_visible(step in steps)

    def _stop(self) -> None:
        self._work.cancel()
        self._rows = {}  # A result may still arrive. With no rows, it is ignored.

    def _show(self, findings: list[Finding]) -> None:
        if not self._rows:
            return
        for finding in findings:
            step_row = self._rows[finding.step]
            step_row.symbol.set_icon(look.icon(*_LOOKS[finding.verdict]))
            step_row.text.setText(f"{finding.text}\n{finding.advice}".strip())
        self._show_only([finding.step for finding in findings])
        self._report = "".join(
            f"{finding.step.title}: {finding.verdict.value}. {finding.text}\n" for finding in findings
        )
        failed = next((finding.step for finding in findings if finding.verdict is CheckResult.FAILED), None)
        self._finish(
            f"{self._site.name}: the {failed.value} step failed"
            if failed
            else f"The connection to {self._site.name} works"
        )
        self._key_button.setVisible(failed is Step.LOGIN and self._site.key_file_setting() is not None)

    def _failed(self, error: FerryError) -> None:
        if self._rows:
            self._report = f"{error}\n{error.detail}"
            self._finish(str(error))

    def _finish(self, heading: str, *, running: bool = False) -> None:
        self.heading.setText(heading)
        self._busy.setVisible(running)
        self._key_button.hide()
        self._again_button.setEnabled(not running)
        self._copy_button.setEnabled(not running)
        for step_row in self._rows.values():  # Qt's grid does not measure wrapped text again when the text changes.
            text = step_row.text
            text.setMinimumHeight(0)
            text.setFixedHeight(max(0, text.heightForWidth(_TEXT_WIDTH)))
            text.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
