"""The speed test: two sites, and a plot of each leg."""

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
from hpcferry.model.sites.speed import Speeds
from hpcferry.model.text import size_text

_ROWS = 18  # two sites, each with a heading and eight measures
_MARGIN = 10


class SpeedPlot(QFrame):
    def __init__(self) -> None:
        super().__init__(frameShape=QFrame.Shape.StyledPanel)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setAutoFillBackground(True)
        self.speeds = Speeds(("", ""))
        self.setMinimumHeight(_ROWS * (self.fontMetrics().height() + 2) + 2 * _MARGIN)

    def show_speeds(self, speeds: Speeds) -> None:
        self.speeds = speeds
        self.setAccessibleName("; ".join(f"{one.label}: {size_text(one.rate)}/s" for one in speeds.measures))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        measures, metrics, top = self.speeds.measures, self.fontMetrics(), float(_MARGIN)
        rows = max(1, len(measures) + len(self.speeds.round_trips))
        step = min(2 * metrics.height(), (self.height() - 2 * _MARGIN) / rows)
        left = min(self.width() // 2, max((metrics.horizontalAdvance(one.label) for one in measures), default=0) + 40)
        room = self.width() - left - _MARGIN - metrics.horizontalAdvance("  99.9 MB/s")
        scale = room / max((one.rate for one in measures), default=1)
        with QPainter(self) as painter:

            def write(x: float, text: str, width: float, color: look.Color) -> None:
                painter.setPen(color())
                fitted = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(width))
                painter.drawText(QRectF(x, top, width, step), Qt.AlignmentFlag.AlignVCenter, fitted)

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
                top += step
                for one in (one for one in measures if one.site == site):
                    write(_MARGIN + 12, one.label, left - _MARGIN - 16, look.muted)
                    bar = QRectF(left, top + 0.2 * step, max(1, one.rate * scale), 0.6 * step)
                    painter.fillRect(bar, look.faded(look.accent(), 1 if one.to_disk else 0.45))
                    write(bar.right() + 6, f"{size_text(one.rate)}/s", self.width(), look.ink)
                    top += step


class SpeedDialog(QDialog):
    def __init__(self, parent: QWidget, bridge: Bridge, sites: Sequence[str], shown: Sequence[Location | None]) -> None:
        """A site that a pane shows is tested in that folder."""
        super().__init__(parent)
        self.setWindowTitle("Speed test")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._bridge, self._folders = bridge, {one.site: one for one in shown if one and one.site}
        self._work: Future[Speeds] | None = None
        self.boxes, self.plot, self.findings, self._messages = (
            [QComboBox(), QComboBox()],
            SpeedPlot(),
            Paragraph(),
            MessageBar(),
        )
        first = [*filter(None, self._folders), *(site for site in sites if site not in self._folders)]
        for number, box in enumerate(self.boxes):
            box.setAccessibleName(("One site", "The other site")[number])
            box.addItems(first)
            box.setMaximumWidth(240)
            box.setCurrentIndex(min(number, len(first) - 1))
        self.button, self._busy = text_button("&Start", self._start_or_stop), busy_bar()
        self._busy.hide()
        self.button.setDefault(True)
        top, bottom = (
            row(QLabel("Between"), self.boxes[0], QLabel("and"), self.boxes[1], self._busy, self.button, spacing=8),
            row(text_button("Close", self.reject)),
        )
        top.insertStretch(4)
        bottom.insertStretch(0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 16, 20, 16)
        layout.setSpacing(10)
        layout.addLayout(top)
        layout.addWidget(
            HintLabel("It sends random data for about a minute, and removes it again. Each bar is a median of five.")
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
        one, other = (self._folders.get(box.currentText()) or Location(box.currentText(), b"~") for box in self.boxes)
        self._work = self._bridge.engine.migration.speed_test(one, other, self._bridge.relayed(self._so_far))
        self._bridge.when(self._work, self._finish, self._failed, owner=self)
        self.plot.show_speeds(Speeds(("", "")))
        self._messages.hide()
        self._show_state("Measuring…", running=True)

    def _show_state(self, text: str, *, running: bool = False) -> None:
        self._work = self._work if running else None
        self.findings.setText(text)
        self.button.setText("&Stop" if running else "&Start")
        self._busy.setVisible(running)
        for box in self.boxes:
            box.setEnabled(not running)

    def _so_far(self, speeds: Speeds) -> None:
        if shiboken6.isValid(self.plot):
            self.plot.show_speeds(speeds)

    def _finish(self, speeds: Speeds) -> None:
        self.plot.show_speeds(speeds)
        self._show_state("\n".join(speeds.findings))

    def _failed(self, error: FerryError) -> None:
        self._finish(Speeds(("", "")))
        self._messages.show_error(error)
