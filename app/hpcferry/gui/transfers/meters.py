"""A job's progress bar and the graph of its rate."""

import collections
import time

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QProgressBar, QWidget

from hpcferry.gui import look
from hpcferry.gui.painting import paint_bar

_SAMPLES = 40
_SAMPLE_SECONDS = 0.5


class ProgressBar(QProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self.color: look.Color = look.accent
        self.setRange(0, 1000)
        self.setFixedHeight(6)
        self.setAccessibleName("Progress")

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_bar(painter, self.rect(), self.value() / self.maximum(), self.color())


class RecentRates:
    def __init__(self) -> None:
        self.samples: collections.deque[float] = collections.deque(maxlen=_SAMPLES)
        self._last = 0.0

    def add(self, rate: float) -> None:
        if (now := time.monotonic()) - self._last >= _SAMPLE_SECONDS:
            self._last = now
            self.samples.append(rate)


class RateGraph(QWidget):
    def __init__(self, rates: RecentRates) -> None:
        super().__init__()
        self._rates = rates.samples
        self.setFixedSize(110, 32)
        self.setAccessibleName("Speed over the last 20 seconds")
        self.setToolTip(self.accessibleName())

    def paintEvent(self, event: QPaintEvent) -> None:
        if len(self._rates) < 2:
            return
        floor = self.height() - 1
        peak = max(self._rates) or 1
        step = self.width() / max(8, len(self._rates) - 1)
        line = [QPointF(index * step, floor - (floor - 2) * rate / peak) for index, rate in enumerate(self._rates)]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(look.faded(look.accent(), 0.18))
            painter.drawPolygon([QPointF(0, floor), *line, QPointF(line[-1].x(), floor)])
            painter.setPen(QPen(look.accent(), 1.4))
            painter.drawPolyline(line)
