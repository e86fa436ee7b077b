"""Shows a job's route, with each site in its color."""

from collections.abc import Sequence

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel

from hpcferry.gui import look
from hpcferry.gui.painting import chip_width, paint_chip
from hpcferry.gui.widgets import tooltip

_ARROW = 22


class RouteLabel(QLabel):
    """Its text is the whole route in words, for the tooltip and for screen readers."""

    def __init__(self) -> None:
        super().__init__()
        self._sites: Sequence[tuple[str, look.Color]] = ()
        self._remark = ""
        self.setTextFormat(Qt.TextFormat.PlainText)

    def show_route(self, text: str, sites: Sequence[tuple[str, look.Color]], remark: str) -> None:
        if (text, sites, remark) != (self.text(), self._sites, self._remark):
            self._sites, self._remark = sites, remark
            self.setText(text)
            self.setToolTip(tooltip(text))
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(super().sizeHint().width(), self.fontMetrics().height() + 4)

    def minimumSizeHint(self) -> QSize:
        return QSize(40, self.sizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics, left, height = self.fontMetrics(), 0, self.sizeHint().height()
        top = (self.height() - height) // 2
        with QPainter(self) as painter:
            for name, color in self._sites:
                if left:
                    look.icon("arrow-right", look.muted).paint(painter, QRect(left + 4, top, _ARROW - 8, height))
                    left += _ARROW
                width = chip_width(metrics, name)
                paint_chip(painter, QRect(left, top, width, height), name, color())
                left += width
            rest = self.rect().adjusted(left + look.MARGIN, 0, 0, 0)
            painter.setPen(look.muted())
            fitted = metrics.elidedText(self._remark, Qt.TextElideMode.ElideMiddle, rest.width())
            painter.drawText(rest, Qt.AlignmentFlag.AlignVCenter, fitted)
