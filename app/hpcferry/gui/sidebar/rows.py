"""What a row of the sidebar says, and how it is painted."""

import enum
import math
import time
from dataclasses import dataclass

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRect, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPen
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from hpcferry.gui import look
from hpcferry.gui.painting import fill_rounded, paint_bar
from hpcferry.gui.widgets import bold
from hpcferry.model.files.locations import Location
from hpcferry.model.sites.storage import AreaUse
from hpcferry.model.text import counted, size_text, time_text
from hpcferry.model.units.durations import DAY

ROW_ROLE = Qt.ItemDataRole.UserRole
_INDENT = look.ICON + look.GAP
_PADDING = 6
_BAR_HEIGHT = 4
_NEARLY_FULL = 0.9
_SHORTEST_NAME = 70


class RowKind(enum.Enum):
    SITE = enum.auto()
    FOLDER = enum.auto()
    FIND_AREAS = enum.auto()


@dataclass(frozen=True)
class Row:
    kind: RowKind
    place: Location
    name: str
    color: look.Color
    icon: str = ""
    state: str = ""
    state_color: look.Color = look.muted
    fullness: float | None = None
    warning: str = ""
    hint: str = ""
    is_open: bool = False  # a pane shows this place

    @property
    def spoken(self) -> str:
        return ", ".join(filter(None, (self.name, self.state, self.warning)))


def area_row(use: AreaUse, color: look.Color, *, is_open: bool) -> Row:
    area, space = use.area, use.space
    state, fullness, warning = "", None, ""
    if space and space.quota_bytes is not None:
        state = f"{size_text(max(0, space.quota_bytes))} left"
        if space.quota_limit:
            fullness = 1 - space.quota_bytes / space.quota_limit
    elif space and space.free_bytes is not None:
        state = f"{size_text(space.free_bytes)} free"
    if area.problem:
        warning = "Cannot be opened"
    elif area.expires:
        days = math.floor((area.expires - time.time()) / DAY)
        warning = (
            f"Expires in {counted(days, 'day')}" if days > 0 else "Expires within a day" if not days else "Expired"
        )
    elif area.is_purged:
        warning = "Old files are deleted"
    elif fullness is not None and fullness > _NEARLY_FULL:
        warning = "Nearly full"
    measured = f"At {time_text(use.measured)[-5:]}: {space}" if space else ""
    hint = "\n".join(filter(None, (str(area.place), area.problem, area.rule.purge, measured)))
    title = area.rule.title.removeprefix("Workspace ").removeprefix("Bucket ")
    return Row(RowKind.FOLDER, area.place, title, color, "", state, look.muted, fullness, warning, hint, is_open)


class RowDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        row: Row = index.data(ROW_ROLE)
        line = option.fontMetrics.height()
        height = line + (2 * _PADDING + 2 if row.kind is RowKind.SITE else 2 * _PADDING - 2)
        if row.fullness is not None:
            height += 2 * _BAR_HEIGHT
        return QSize(0, height + (line if row.warning else 0))

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        row: Row = index.data(ROW_ROLE)
        is_site = row.kind is RowKind.SITE
        area = option.rect.adjusted(0 if is_site else _INDENT, 1, 0, -1)
        painter.save()
        if row.is_open or option.state & QStyle.StateFlag.State_MouseOver:
            fill_rounded(painter, area, look.selection() if row.is_open else look.hover())
        if option.state & QStyle.StateFlag.State_HasFocus:
            painter.setPen(QPen(look.accent(), 2))
            painter.drawRoundedRect(area.adjusted(1, 1, -1, -1), look.RADIUS, look.RADIUS)
        top = area.top() + (_PADDING if is_site else _PADDING - 2)
        line = QRect(area.left() + _PADDING, top, area.width() - 2 * _PADDING, option.fontMetrics.height())
        if row.icon:
            icon_area = QRect(line.left(), line.center().y() - look.ICON // 2 + 1, look.ICON, look.ICON)
            look.icon(row.icon, row.color).paint(painter, icon_area)
            line.setLeft(line.left() + _INDENT)
        small = QFont(option.font)
        small.setPointSizeF(small.pointSizeF() * 0.9)
        _paint_name_and_state(painter, line, row, bold(QFont(option.font)) if is_site else option.font, small)
        below = line.translated(0, line.height())
        if row.fullness is not None:
            paint_bar(
                painter, QRect(below.left(), below.top() + 2, below.width(), _BAR_HEIGHT), row.fullness, row.color()
            )
            below.translate(0, 2 * _BAR_HEIGHT)
        _write(painter, below, row.warning, small, look.caution)
        painter.restore()


def _paint_name_and_state(painter: QPainter, line: QRect, row: Row, font: QFont, small: QFont) -> None:
    state_width = min(QFontMetrics(small).horizontalAdvance(row.state) + 1, line.width() - _SHORTEST_NAME)
    _write(painter, line.adjusted(line.width() - state_width, 0, 0, 0), row.state, small, row.state_color)
    color = look.accent if row.kind is RowKind.FIND_AREAS else look.ink
    _write(painter, line.adjusted(0, 0, -state_width - _PADDING, 0), row.name, font, color)


def _write(painter: QPainter, area: QRect, text: str, font: QFont, color: look.Color) -> None:
    painter.setFont(font)
    painter.setPen(color())
    fitted = QFontMetrics(font).elidedText(text, Qt.TextElideMode.ElideMiddle, area.width())
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, fitted)
