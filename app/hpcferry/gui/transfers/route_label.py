"""Shows a job's route, with each site in its color."""

from collections.abc import Sequence

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel

from hpcferry.gui import look
from hpcferry.gui.painting import chip_width, paint_chip
from hpcferry.gui.widgets import tooltip

_ARROW = 22
_NARROWEST = 230
_NARROWEST_REMARK = 200


class RouteLabel(QLabel):
    """Its text is the whole route in words, for the tooltip and for screen readers."""

    def __init__(self) -> None:
        super().__init__()
        self._sites: Sequence[tuple[str, look.Color]] = ()
        self._remark = ""
        self._verb = ""
        self.setTextFormat(Qt.TextFormat.PlainText)

    def show_route(self, text: str, sites: Sequence[tuple[str, look.Color]], verb: str, rest: str) -> None:
        """The verb and the rest follow the sites, as far as there is room."""
        remark = f"{verb} {rest}" if verb else rest
        self._verb = verb
        if (text, sites, remark) != (self.text(), self._sites, self._remark):
            self._sites, self._remark = sites, remark
            self.setText(text)
            self.setToolTip(tooltip(text))
            self.update()

    def sizeHint(self) -> QSize:
        chips = sum(chip_width(self.fontMetrics(), name) + _ARROW for name, _ in self._sites)
        return QSize(chips, self.fontMetrics().height() + 4)

    def minimumSizeHint(self) -> QSize:
        return QSize(min(self.sizeHint().width(), _NARROWEST), self.sizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics, left, height = self.fontMetrics(), 0, self.sizeHint().height()
        top = (self.height() - height) // 2
        count = max(1, len(self._sites))
        widest = (self.width() - _ARROW * (count - 1)) // count
        with QPainter(self) as painter:
            for name, color in self._sites:
                if left:
                    look.icon("arrow-right", look.muted).paint(painter, QRect(left + 4, top, _ARROW - 8, height))
                    left += _ARROW
                width = min(chip_width(metrics, name), widest)
                paint_chip(painter, QRect(left, top, width, height), name, color())
                left += width
            rest = self.rect().adjusted(left + look.MARGIN, 0, 0, 0)
            painter.setPen(look.muted())
            fitted = metrics.elidedText(self._remark, Qt.TextElideMode.ElideMiddle, rest.width())
            if self._verb and rest.width() < _NARROWEST_REMARK and fitted != self._remark:
                fitted = self._verb if metrics.horizontalAdvance(self._verb) <= rest.width() else ""
            painter.drawText(rest, Qt.AlignmentFlag.AlignVCenter, fitted)
