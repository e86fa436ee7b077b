"""The look that all tables share, and a read-only table for any kind of row, which stays fast with very many rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QRect, Qt
from PySide6.QtGui import QFocusEvent, QIcon, QPainter, QPaintEvent
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from hpcferry.gui import look
from hpcferry.gui.painting import fill_rounded
from hpcferry.gui.widgets import tooltip
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.search import in_natural_order

Row = TypeVar("Row")
Role = Qt.ItemDataRole

_ROOT = QModelIndex()


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    text: Callable[[Row], str]
    widest: str = ""  # sample text that sets the width; if empty, the column shares the remaining width
    right: bool = False
    icon: Callable[[Row], QIcon] | None = None
    tip: Callable[[Row], str] | None = None  # by default, the tooltip is the cell's whole text


class _Model(QAbstractTableModel):
    def __init__(self, columns: Sequence[Column[Any]]) -> None:
        super().__init__()
        self.columns = columns
        self.rows = list[Any]()

    def rowCount(self, parent: QModelIndex | QPersistentModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: QModelIndex | QPersistentModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def flags(self, index: QModelIndex | QPersistentModelIndex) -> Qt.ItemFlag:
        """Every row can be dragged, in a table that has dragging turned on."""
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsDragEnabled if index.isValid() else flags

    def _alignment(self, column: int) -> int:
        side = Qt.AlignmentFlag.AlignRight if self.columns[column].right else Qt.AlignmentFlag.AlignLeft
        return (side | Qt.AlignmentFlag.AlignVCenter).value

    def _indented(self, column: int, text: str) -> str:
        follows_right_aligned = column != 0 and self.columns[column - 1].right
        return "\u2003" + text if follows_right_aligned else text

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or not 0 <= section < len(self.columns):
            return None
        if role == Role.DisplayRole:
            return self._indented(section, self.columns[section].title)
        return self._alignment(section) if role == Role.TextAlignmentRole else None

    def data(self, index: QModelIndex | QPersistentModelIndex, role: int = Role.DisplayRole) -> Any:
        if not index.isValid():
            return None
        row = self.rows[index.row()]
        column = self.columns[index.column()]
        if role == Role.DisplayRole:
            return self._indented(index.column(), column.text(row))
        if role == Role.ToolTipRole:
            return tooltip((column.tip or column.text)(row))
        if role == Role.DecorationRole and column.icon:
            return column.icon(row)
        return self._alignment(index.column()) if role == Role.TextAlignmentRole else None


class Cell(QStyledItemDelegate):
    """Draws a cell without a background or a focus frame, because `RowTable` draws both around the whole row."""

    def initStyleOption(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> None:
        super().initStyleOption(option, index)
        option.state &= ~(QStyle.StateFlag.State_HasFocus | QStyle.StateFlag.State_Selected)


class RowTable(QTableView):
    """A table in which whole rows are selected. While it has no rows, it shows `placeholder`."""

    def __init__(self, placeholder: str = "") -> None:
        super().__init__()
        self.placeholder = placeholder
        self.setItemDelegate(Cell(self))
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 12)
        self.horizontalHeader().setHighlightSections(False)

    def row_area(self, row: int) -> QRect:
        return QRect(0, self.rowViewportPosition(row), self.viewport().width(), self.rowHeight(row))

    def currentChanged(
        self, current: QModelIndex | QPersistentModelIndex, previous: QModelIndex | QPersistentModelIndex
    ) -> None:
        super().currentChanged(current, previous)
        self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        model, area = self.model(), self.viewport().rect()
        last = self.rowAt(area.bottom())
        with QPainter(self.viewport()) as painter:
            for row in range(max(0, self.rowAt(0)), last + 1 if last >= 0 else model.rowCount()):
                if self.selectionModel().isSelected(model.index(row, 0)):
                    fill_rounded(painter, self.row_area(row).adjusted(0, 1, 0, 0), look.selection())
            if not model.rowCount():
                painter.setPen(look.muted())
                painter.drawText(area, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.placeholder)
            elif self.hasFocus() and self.currentIndex().isValid():
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(look.faded(look.accent(), 0.7))
                frame = self.row_area(self.currentIndex().row()).toRectF().adjusted(0.5, 1.5, -0.5, -0.5)
                painter.drawRoundedRect(frame, look.RADIUS, look.RADIUS)
        super().paintEvent(event)


class Table(RowTable, Generic[Row]):
    def __init__(self, name: str, columns: Sequence[Column[Row]], placeholder: str = "") -> None:
        super().__init__(placeholder)
        self._model = _Model(columns)
        self.setModel(self._model)
        self.setAccessibleName(name)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        header = self.horizontalHeader()
        header.setSectionsClickable(False)
        for index, column in enumerate(columns):
            if column.widest:
                icon_width = 22 if column.icon else 0
                header.resizeSection(index, self.fontMetrics().horizontalAdvance(column.widest) + 28 + icon_width)
            else:
                header.setSectionResizeMode(index, QHeaderView.ResizeMode.Stretch)

    @property
    def rows(self) -> list[Row]:
        return self._model.rows

    @property
    def chosen(self) -> Row | None:
        return next((self.rows[index.row()] for index in self.selectionModel().selectedRows()), None)

    def set_rows(self, rows: Sequence[Row], key: Callable[[Row], object] = id) -> None:
        """Replaces all rows. If a new row has the same `key` as the selected row, that new row is selected."""
        if list(rows) != self.rows:
            before = self.chosen
            self._model.beginResetModel()
            self._model.rows = list(rows)
            self._model.endResetModel()
            if before:
                matches = [index for index, row in enumerate(rows) if key(row) == key(before)]
                for index in matches:
                    self.selectRow(index)

    def add_rows(self, rows: Sequence[Row]) -> None:
        if rows:
            self._model.beginInsertRows(_ROOT, len(self.rows), len(self.rows) + len(rows) - 1)
            self._model.rows += rows
            self._model.endInsertRows()

    def on_choice(self, call: Callable[[], object]) -> None:
        self.selectionModel().selectionChanged.connect(lambda *_: call())
        self._model.modelReset.connect(call)
        call()

    def focusInEvent(self, event: QFocusEvent) -> None:
        """Selects the first row when Tab moves the focus here, because the arrow keys cannot move onto that row."""
        super().focusInEvent(event)
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason) and not self.chosen:
            self.selectRow(0)


def in_order_of_paths(rows: Sequence[Row], path_of: Callable[[Row], bytes]) -> list[Row]:
    """Sorts rows as a pane sorts names, so that run9 comes before run10."""
    entries = in_natural_order([Entry(path_of(row), Kind.FILE, 0, 0, 0) for row in rows])
    places = {entry.name: place for place, entry in enumerate(entries)}
    return sorted(rows, key=lambda row: places[path_of(row)])
