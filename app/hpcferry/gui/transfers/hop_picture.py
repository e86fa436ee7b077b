"""Draws the three stops of a hop (source, this computer, destination), and marks the stop that has the data now."""

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from hpcferry.gui import look
from hpcferry.model.events import NeedNetwork
from hpcferry.model.jobs.hop import Phase

_STOP = 96
_GAP = 18
_ICON = 24
# The index of the stop that has the data in each phase. In all other phases, the source (index 0) has the data.
_HOLDER = {Phase.DELIVER: 1, Phase.PART: 1, Phase.CLEAR: 2}


class HopPicture(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._need: NeedNetwork | None = None
        self.setFixedSize(3 * _STOP + 2 * _GAP, _ICON + self.fontMetrics().height() + 4)

    def show_need(self, need: NeedNetwork) -> None:
        self._need = need
        self.setAccessibleName(f"The data is on {self._names()[self._holder()]}")
        self.show()
        self.update()

    def _names(self) -> list[str]:
        return [self._need.stops[0], "this computer", self._need.stops[1]] if self._need else []

    def _holder(self) -> int:
        return _HOLDER.get(self._need.hop.phase, 0) if self._need and self._need.hop else 0

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for stop, name in enumerate(self._names()):
                left = stop * (_STOP + _GAP)
                holds = stop == self._holder()
                color = look.accent if holds else look.muted
                x = left + (_STOP - _ICON) // 2 - (11 if holds else 0)
                look.icon("laptop" if stop == 1 else "server", color).paint(painter, QRect(x, 0, _ICON, _ICON))
                if holds:
                    look.icon("package-variant-closed", color).paint(painter, QRect(x + _ICON + 2, 2, 20, 20))
                if stop:
                    look.icon("arrow-right", look.muted).paint(painter, QRect(left - _GAP, 3, _GAP, _GAP))
                painter.setPen(color())
                text = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, _STOP)
                painter.drawText(QRect(left, _ICON, _STOP, self.height() - _ICON), Qt.AlignmentFlag.AlignCenter, text)
