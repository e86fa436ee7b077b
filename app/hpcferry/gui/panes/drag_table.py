"""Dragging from and dropping onto a pane's table."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from PySide6.QtCore import QMimeData, QPoint, QRectF, Qt, Signal
from PySide6.QtGui import (
    QCursor,
    QDrag,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDragMoveEvent,
    QDropEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
)
from PySide6.QtWidgets import QApplication

from hpcferry.gui import look
from hpcferry.gui.panes.drag_out import FetchingMimeData, can_fetch_during_drag
from hpcferry.gui.panes.dragged_files import DraggedFiles, DraggedFilesMimeData, dragged_files_of
from hpcferry.gui.panes.file_table import FileTable
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action
from hpcferry.model.text import items_text

# Qt calls the Command key Control.
_MOVE_KEY = Qt.KeyboardModifier.ControlModifier if sys.platform == "darwin" else Qt.KeyboardModifier.ShiftModifier


class DragTable(FileTable):
    dropped = Signal(object, object, object)  # Action, DraggedFiles, Location
    remote_drag_began = Signal()
    dropped_outside = Signal(object)  # remote DraggedFiles that no other program could take

    def __init__(self, fetch_copies: Callable[[str, Sequence[bytes]], Future[list[Path]]]) -> None:
        super().__init__()
        self._fetch_copies = fetch_copies
        self.location: Location | None = None
        self._highlight: QRectF | None = None
        self.setDragDropMode(self.DragDropMode.DragDrop)

    @property
    def dragged_files(self) -> DraggedFiles | None:
        if not (location := self.location) or not (selected := self.selected):
            return None
        return DraggedFiles(location.site, tuple(location.child(entry.name).path for entry in selected))

    def drag_data(self) -> DraggedFilesMimeData | None:
        if not (dragged := self.dragged_files):
            return None
        if (site := dragged.site) and can_fetch_during_drag(self.selected):
            return FetchingMimeData(dragged, lambda: self._fetch_copies(site, dragged.paths))
        return DraggedFilesMimeData(dragged)

    def startDrag(self, supportedActions: Qt.DropAction) -> None:
        if not (data := self.drag_data()):
            return
        drag = QDrag(self)
        drag.setMimeData(data)
        drag.setPixmap(self._drag_label(items_text([entry.name for entry in self.selected])))
        drag.setHotSpot(QPoint(-16, -10))
        if data.dragged_files.site:
            self.remote_drag_began.emit()
        action = drag.exec(Qt.DropAction.CopyAction | Qt.DropAction.MoveAction, Qt.DropAction.CopyAction)
        if not drag.target() and not QApplication.widgetAt(QCursor.pos()):
            self.drag_ended_outside(data, was_accepted=action is not Qt.DropAction.IgnoreAction)

    def drag_ended_outside(self, data: DraggedFilesMimeData, *, was_accepted: bool) -> None:
        dragged = data.dragged_files
        if was_accepted and isinstance(data, FetchingMimeData):
            data.dropped(lambda: self.dropped_outside.emit(dragged))
        elif dragged.site:
            self.dropped_outside.emit(dragged)

    def _drag_label(self, text: str) -> QPixmap:
        metrics = self.fontMetrics()
        scale = self.devicePixelRatioF()
        text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, 260)
        area = QRectF(0, 0, metrics.horizontalAdvance(text) + 20, metrics.height() + 10)
        picture = QPixmap((area.size() * scale).toSize())
        picture.setDevicePixelRatio(scale)
        picture.fill(look.accent_fill())
        with QPainter(picture) as painter:
            painter.setFont(self.font())
            painter.setPen(look.on_accent())
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)
        return picture

    def _drop_target(self, data: QMimeData, point: QPoint) -> tuple[DraggedFiles, Location, QRectF] | None:
        """Returns the files, the target folder and the area to highlight for a drop, or None if it is not allowed.

        A drop goes into a subfolder only if it is on the Name column. The other columns stand for the pane's own
        folder, so that the user can drop there even when every row is a subfolder.
        """
        if not self.location or not (dragged := dragged_files_of(data)):
            return None
        folder = self.location
        area = self.viewport().rect()
        index = self.indexAt(point)
        if index.isValid() and index.column() == 0 and (entry := self.folder.rows[index.row()]).kind is Kind.FOLDER:
            folder = folder.child(entry.name)
            area = self.row_area(index.row())
        return (dragged, folder, QRectF(area)) if dragged.can_go_to(folder) else None

    def _set_highlight(self, area: QRectF | None) -> None:
        if area != self._highlight:
            self._highlight = area
            self.viewport().update()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(dragged_files_of(event.mimeData()) is not None)

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        point = event.position().toPoint()
        bar = self.verticalScrollBar()
        scroll_down = 1 if point.y() > self.viewport().height() - 14 else 0
        scroll_up = 1 if point.y() < 6 else 0
        bar.setValue(bar.value() + scroll_down - scroll_up)
        target = self._drop_target(event.mimeData(), point)
        self._set_highlight(target[2] if target else None)
        event.setDropAction(_reported_action(event))
        event.setAccepted(target is not None)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._set_highlight(None)

    def dropEvent(self, event: QDropEvent) -> None:
        self._set_highlight(None)
        if target := self._drop_target(event.mimeData(), event.position().toPoint()):
            event.setDropAction(_reported_action(event))
            event.accept()
            dragged, folder, _area = target
            self.dropped.emit(Action.MOVE if event.modifiers() & _MOVE_KEY else Action.COPY, dragged, folder)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._highlight:
            with QPainter(self.viewport()) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(look.accent(), 2))
                painter.setBrush(look.faded(look.accent(), 0.1))
                painter.drawRoundedRect(self._highlight.adjusted(1, 1, -1, -1), 3, 3)


def _reported_action(event: QDropEvent) -> Qt.DropAction:
    """Returns the action to report to the source of the drag.

    Another program is always told "copy". After "move", it would delete its files before the transfer has finished.
    """
    moving = event.modifiers() & _MOVE_KEY and isinstance(event.mimeData(), DraggedFilesMimeData)
    return Qt.DropAction.MoveAction if moving else Qt.DropAction.CopyAction
