"""Test connection: each step of the way to a site, and what to try where one fails."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog, QGridLayout, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.widgets import ElidedLabel, Paragraph, Symbol, bold, busy_bar, row, text_button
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


class CheckDialog(QDialog):
    def __init__(self, parent: QWidget, bridge: Bridge, site: Site, make_key: Callable[[], object]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Test connection")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._bridge, self._site, self._report = bridge, site, ""
        self.heading = Paragraph()
        self.heading.setFont(bold(self.font(), 1.15))
        self._rows = {step: (Symbol(18), Paragraph()) for step in Step}
        self._busy, grid = busy_bar(), QGridLayout()
        grid.setSpacing(10)
        grid.setColumnStretch(2, 1)
        top = Qt.AlignmentFlag.AlignTop
        for number, (step, (symbol, text)) in enumerate(self._rows.items()):
            text.setAlignment(top)
            text.setFixedWidth(_TEXT_WIDTH)
            grid.addWidget(symbol, number, 0, top)
            title = ElidedLabel(step.title, look.muted)
            title.setMinimumWidth(title.sizeHint().width() + 10)
            grid.addWidget(title, number, 1, top)
            grid.addWidget(text, number, 2)
        self._key_button = text_button("Make a new &key…", make_key)
        self._key_button.clicked.connect(self.reject)
        self._copy_button = text_button("Co&py report", lambda: QApplication.clipboard().setText(self._report))
        self._again_button, close = text_button("&Test again", self._run), text_button("Close", self.reject)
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
        for symbol, text in self._rows.values():
            symbol.set_icon(look.icon("circle-outline", look.muted))
            text.setText("")
        self._finish(f"Testing {self._site.name}…", running=True)
        self._work = self._bridge.when(self._bridge.engine.check(self._site), self._show, self._failed)

    def _stop(self) -> None:
        self._work.cancel()
        self._rows = {}  # a result may be on its way already

    def _show(self, findings: list[Finding]) -> None:
        if not self._rows:
            return
        for finding in findings:
            symbol, text = self._rows[finding.step]
            symbol.set_icon(look.icon(*_LOOKS[finding.verdict]))
            text.setText(f"{finding.text}\n{finding.advice}".strip())
        self._report = "".join(f"{one.step.title}: {one.verdict.value}. {one.text}\n" for one in findings)
        failed = next((one.step for one in findings if one.verdict is CheckResult.FAILED), None)
        self._finish(f"{self._site.name}: the {failed.value} step failed" if failed else f"{self._site.name} works")
        self._key_button.setVisible(failed is Step.LOGIN)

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
        for _, text in self._rows.values():  # a grid does not ask wrapped text for its height again
            text.setMinimumHeight(0)
            text.setMinimumHeight(max(0, text.heightForWidth(_TEXT_WIDTH)))
