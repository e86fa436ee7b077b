"""The table of a pane: its look, its selection and its keys."""

import itertools
from collections.abc import Collection

from PySide6.QtCore import QEvent, QItemSelection, QItemSelectionModel, QSize, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QStyleOptionViewItem

from hpcferry.gui import look
from hpcferry.gui.panes.folder_model import (
    GROUP,
    INDENT,
    MODIFIED,
    NAME,
    OWNER,
    PERMISSIONS,
    SIZE,
    FolderModel,
    Index,
    link_text,
)
from hpcferry.gui.tables import Cell, RowTable
from hpcferry.model.files.entries import Entry

Select = QItemSelectionModel.SelectionFlag

_GAP = 12
_WIDEST = {
    SIZE: "99.9 MB",
    MODIFIED: "2000-00-00 00:00",
    PERMISSIONS: "Permissions__",
    OWNER: "mustermann",
    GROUP: "project00",
}
_NARROWEST_NAMES = 190
_ROOMY_NAMES = 260  # the permissions are shown unasked only if the names keep this much room


class FileTable(RowTable):
    opened = Signal(object)  # an Entry
    left_by_tab = Signal()
    back_wanted = Signal()
    forward_wanted = Signal()
    menu_wanted = Signal(object)  # a point on the screen

    def __init__(self) -> None:
        super().__init__()
        self.folder = FolderModel()
        self._width_of_columns = 0  # the table's width when its columns were last chosen
        self._marking = False  # true after rows were marked with Space or Insert; arrow keys then keep the selection
        self._saved_view: tuple[set[bytes], bytes | None, int] = (set(), None, 0)
        self.setModel(self.folder)
        self.setItemDelegate(_FileCell(self))
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setIconSize(QSize(look.ICON, look.ICON))
        self.setObjectName("files")
        self._set_up_headers()
        self.folder.modelAboutToBeReset.connect(self._save_view)
        self.folder.modelReset.connect(self._restore_view)
        self.doubleClicked.connect(self._open)

    def _set_up_headers(self) -> None:
        metrics = self.fontMetrics()
        header = self.horizontalHeader()
        header.setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        for column, widest in _WIDEST.items():
            header.resizeSection(column, metrics.horizontalAdvance(widest) + 14 + _GAP)
        header.setSortIndicator(NAME, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.show_owners(False)

    def show_owners(self, shows: bool) -> None:
        self.shows_owners = shows
        for column in (OWNER, GROUP):
            self.setColumnHidden(column, not shows)
        self._make_room_for_names()

    def _make_room_for_names(self) -> None:
        """Hides the least needed columns of a narrow pane, so that the names can still be read."""
        least_needed = (MODIFIED, SIZE, PERMISSIONS) if self.shows_owners else (PERMISSIONS, MODIFIED)
        for column in (SIZE, MODIFIED, PERMISSIONS):
            self.setColumnHidden(column, False)
        for column in least_needed:
            needed = _ROOMY_NAMES if column == PERMISSIONS and not self.shows_owners else _NARROWEST_NAMES
            if self.width() - sum(map(self.columnWidth, _WIDEST)) < needed:
                self.setColumnHidden(column, True)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self.width() != self._width_of_columns:  # hiding a column can cause another resize event
            self._width_of_columns = self.width()
            self._make_room_for_names()

    @property
    def selected(self) -> list[Entry]:
        spans = self.selectionModel().selection()
        rows: set[int] = set()
        for index in range(spans.count()):
            span = spans.at(index)
            rows.update(range(span.top(), span.bottom() + 1))
        return [self.folder.rows[row] for row in sorted(rows)]

    def select(self, names: Collection[bytes], current: bytes | None) -> None:
        rows = self.folder.rows
        selection = QItemSelection()
        wanted = {*names, current}
        found = [row for row, entry in enumerate(rows) if entry.name in wanted] if names or current else []
        chosen = [row for row in found if rows[row].name in names]
        for _, run in itertools.groupby(enumerate(chosen), lambda pair: pair[1] - pair[0]):
            span = [row for _, row in run]
            selection.select(self.folder.index(span[0], NAME), self.folder.index(span[-1], GROUP))
        self.selectionModel().select(selection, Select.ClearAndSelect)
        self._move_cursor(next((row for row in found if rows[row].name == current), 0))

    def reset_view(self, name: bytes | None) -> None:
        self._marking = False
        self.scrollToTop()
        self.select([name] if name else [], name)
        self.scrollTo(self.currentIndex())

    def _move_cursor(self, row: int) -> None:
        self.selectionModel().setCurrentIndex(self.folder.index(row, NAME), Select.NoUpdate)

    def _save_view(self) -> None:
        index = self.currentIndex()
        names = {entry.name for entry in self.selected}
        # Finding a name among very many rows takes time. A cursor that nobody has moved stays in the first row.
        current = self.folder.rows[index.row()].name if index.isValid() and (index.row() or names) else None
        self._saved_view = names, current, self.verticalScrollBar().value()

    def _restore_view(self) -> None:
        names, current, scrolled = self._saved_view
        self.select(names, current)
        self.verticalScrollBar().setValue(scrolled)

    def _open(self, index: Index) -> None:
        if index.isValid():
            self.opened.emit(self.folder.rows[index.row()])

    def _mark(self) -> None:
        if not (index := self.currentIndex()).isValid():
            return
        how = Select.Toggle if self._marking else Select.Select
        self._marking = True
        self.selectionModel().select(index, how | Select.Rows)
        self._move_cursor(min(index.row() + 1, len(self.folder.rows) - 1))

    def selectionCommand(self, index: Index, event: QEvent | None = None) -> Select:
        if self._marking and isinstance(event, QKeyEvent):
            return Select.NoUpdate
        return super().selectionCommand(index, event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() is Qt.MouseButton.BackButton:
            self.back_wanted.emit()
        elif event.button() is Qt.MouseButton.ForwardButton:
            self.forward_wanted.emit()
        else:
            self._marking = False
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() in (Qt.MouseButton.BackButton, Qt.MouseButton.ForwardButton):
            self.mousePressEvent(event)
        else:
            super().mouseDoubleClickEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.menu_wanted.emit(event.globalPos())

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.key() == Qt.Key.Key_Tab:
            self.left_by_tab.emit()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._open(self.currentIndex())
        elif event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Insert):
            self._mark()
        elif event.key() == Qt.Key.Key_Escape:
            self._marking = False
            self.clearSelection()
        elif event.key() not in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            super().keyPressEvent(event)


class _FileCell(Cell):
    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        if index.column() > SIZE:
            option.text = INDENT + option.text
        elif index.column() == NAME and isinstance(folder := index.model(), FolderModel):
            entry = folder.rows[index.row()]
            if target := folder.target_of(entry):
                option.text = link_text(entry, target)
                option.textElideMode = Qt.TextElideMode.ElideRight  # the name matters more than the target
