"""The shapes that several widgets paint: rounded areas, bars, and the colored label of a site."""

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter

from hpcferry.gui import look

CHIP_PADDING = 9
WIDEST_CHIP_TEXT = 130


def fill_rounded(painter: QPainter, area: QRect | QRectF, color: QColor, radius: float = look.RADIUS) -> None:
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(color)
    painter.drawRoundedRect(QRectF(area), radius, radius)
    painter.restore()


def paint_bar(painter: QPainter, area: QRect, share: float, color: QColor) -> None:
    filled = QRectF(area)
    filled.setWidth(area.width() * min(1, max(0, share)))
    fill_rounded(painter, area, look.line(), area.height() / 2)
    fill_rounded(painter, filled, color, area.height() / 2)


def chip_width(metrics: QFontMetrics, name: str) -> int:
    return min(metrics.horizontalAdvance(name) + 1, WIDEST_CHIP_TEXT) + 2 * CHIP_PADDING


def paint_chip(painter: QPainter, area: QRect, name: str, color: QColor, room_at_end: int = 0) -> None:
    """Paints a site's name on a background of the site's color."""
    fill_rounded(painter, area, look.faded(color, look.TINT), area.height() / 2)
    inside = area.adjusted(CHIP_PADDING, 0, -CHIP_PADDING - room_at_end, 0)
    painter.setPen(color)
    fitted = painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, inside.width())
    painter.drawText(inside, Qt.AlignmentFlag.AlignVCenter, fitted)
