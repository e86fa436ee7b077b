"""The dialog of the speed test, which plots the speed to and from each of two sites."""

from collections.abc import Sequence
from concurrent.futures import Future

import shiboken6
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QComboBox, QDialog, QFrame, QLabel, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.widgets import HintLabel, Paragraph, bold, busy_bar, row, text_button
from hpcferry.model.errors import FerryError
from hpcferry.model.files.locations import Location
from hpcferry.model.sites.speed import SpeedResults
from hpcferry.model.text import size_text

_ROWS = 18  # two sites, each with a heading and eight measurements
_MARGIN = 10


class SpeedPlot(QFrame):
    def __init__(self) -> None:
        super().__init__(frameShape=QFrame.Shape.StyledPanel)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setAutoFillBackground(True)
        self.speeds = SpeedResults(("", ""))
        self.setMinimumHeight(_ROWS * (self.fontMetrics().height() + 2) + 2 * _MARGIN)

    def show_speeds(self, speeds: SpeedResults) -> None:
        self.speeds = speeds
        self.setAccessibleName(
            "; ".join(f"{measure.label}: {size_text(measure.rate)}/s" for measure in speeds.measures)
        )
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        measures = self.speeds.measures
        metrics = self.fontMetrics()
        top = float(_MARGIN)
        rows = max(1, len(measures) + len(self.speeds.round_trips))
        row_height = min(2 * metrics.height(), (self.height() - 2 * _MARGIN) / rows)
        widest_label = max((metrics.horizontalAdvance(measure.label) for measure in measures), default=0)
        left = min(self.width() // 2, widest_label + 40)
        longest_bar = self.width() - left - _MARGIN - metrics.horizontalAdvance("  99.9 MB/s")
        scale = longest_bar / max((measure.rate for measure in measures), default=1)
        with QPainter(self) as painter:

            def write(x: float, text: str, width: float, color: look.Color) -> None:
                painter.setPen(color())
                fitted = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(width))
                painter.drawText(QRectF(x, top, width, row_height), Qt.AlignmentFlag.AlignVCenter, fitted)

            if not self.speeds.round_trips:
                painter.setPen(look.muted())
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter, "The speed to and from each site appears here."
                )
            for site, seconds in self.speeds.round_trips.items():
                trip = f"{1000 * seconds:.0f} ms" if seconds >= 0.001 else "under 1 ms"
                painter.setFont(bold(self.font()))
                write(_MARGIN, f"{site}: a round trip takes {trip}", self.width(), look.ink)
                painter.setFont(self.font())
                top += row_height
                for measure in measures:
                    if measure.site != site:
                        continue
                    write(_MARGIN + 12, measure.label, left - _MARGIN - 16, look.muted)
                    bar = QRectF(left, top + 0.2 * row_height, max(1, measure.rate * scale), 0.6 * row_height)
                    painter.fillRect(bar, look.faded(look.accent(), 1 if measure.to_disk else 0.45))
                    write(bar.right() + 6, f"{size_text(measure.rate)}/s", self.width(), look.ink)
                    top += row_height


class SpeedDialog(QDialog):
    def __init__(self, parent: QWidget, bridge: Bridge, sites: Sequence[str], shown: Sequence[Location | None]) -> None:
        """`shown` holds the folders that are open in the panes. A site that is open in a pane is tested there."""
        super().__init__(parent)
        self.setWindowTitle("Speed test")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._bridge = bridge
        self._folders = {folder.site: folder for folder in shown if folder and folder.site}
        self._work: Future[SpeedResults] | None = None
        self.boxes = [QComboBox(), QComboBox()]
        self.plot = SpeedPlot()
        self.findings = Paragraph()
        self._messages = MessageBar()
        site_names = [*filter(None, self._folders), *(site for site in sites if site not in self._folders)]
        for number, box in enumerate(self.boxes):
            box.setAccessibleName(("One site", "The other site")[number])
            box.addItems(site_names)
            box.setMaximumWidth(240)
            box.setCurrentIndex(min(number, len(site_names) - 1))
        self.button = text_button("&Start", self._start_or_stop)
        self._busy = busy_bar()
        self._busy.hide()
        self.button.setDefault(True)
        top = row(QLabel("Between"), self.boxes[0], QLabel("and"), self.boxes[1], self._busy, self.button, spacing=8)
        bottom = row(text_button("Close", self.reject))
        top.insertStretch(4)
        bottom.insertStretch(0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 16, 20, 16)
        layout.setSpacing(10)
        layout.addLayout(top)
        layout.addWidget(
            HintLabel(
                "The test sends random data to and from both sites for about a minute, and then deletes its test "
                "files. Each bar is the median of five measurements."
            )
        )
        layout.addWidget(self.plot, 1)
        layout.addWidget(self.findings)
        layout.addWidget(self._messages)
        layout.addLayout(bottom)
        self.resize(720, 560)
        self.button.setFocus()
        self.finished.connect(lambda: self._work and self._work.cancel())

    def _start_or_stop(self) -> None:
        if self._work and self._work.cancel():
            self._show_state("Stopped.")
            return
        sites = [box.currentText() for box in self.boxes]
        first, second = (self._folders.get(site) or Location(site, b"~") for site in sites)
        self._work = self._bridge.engine.migration.speed_test(
            first, second, self._bridge.relayed(self._show_partial_result)
        )
        self._bridge.when(self._work, self._finish, self._failed, owner=self)
        self.plot.show_speeds(SpeedResults(("", "")))
        self._messages.hide()
        self._show_state("Measuring…", running=True)

    def _show_state(self, text: str, *, running: bool = False) -> None:
        if not running:
            self._work = None
        self.findings.setText(text)
        self.button.setText("&Stop" if running else "&Start")
        self._busy.setVisible(running)
        for box in self.boxes:
            box.setEnabled(not running)

    def _show_partial_result(self, speeds: SpeedResults) -> None:
        if shiboken6.isValid(self.plot):
            self.plot.show_speeds(speeds)

    def _finish(self, speeds: SpeedResults) -> None:
        self.plot.show_speeds(speeds)
        self._show_state("\n".join(speeds.findings))

    def _failed(self, error: FerryError) -> None:
        self._finish(SpeedResults(("", "")))
        self._messages.show_error(error)
