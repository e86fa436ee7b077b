"""Dragging from and dropping onto a pane's table."""

import sys

from PySide6.QtCore import QMimeData, QPoint, QRectF, Qt, Signal
from PySide6.QtGui import (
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

from hpcferry.gui import look
from hpcferry.gui.panes.dragged_files import CargoData, DraggedFiles, cargo_of
from hpcferry.gui.panes.file_table import FileTable
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action
from hpcferry.model.text import items_text

# Qt calls the Command key Control.
_MOVE_KEY = Qt.KeyboardModifier.ControlModifier if sys.platform == "darwin" else Qt.KeyboardModifier.ShiftModifier


class DragTable(FileTable):
    dropped = Signal(object, object, object)  # Action, Cargo, Location

    def __init__(self) -> None:
        super().__init__()
        self.location: Location | None = None
        self._aim: QRectF | None = None
        self.setDragDropMode(self.DragDropMode.DragDrop)

    @property
    def cargo(self) -> DraggedFiles | None:
        if not (location := self.location) or not (selected := self.selected):
            return None
        return DraggedFiles(location.site, tuple(location.child(entry.name).path for entry in selected))

    def startDrag(self, supportedActions: Qt.DropAction) -> None:
        if cargo := self.cargo:
            drag = QDrag(self)
            drag.setMimeData(CargoData(cargo))
            drag.setPixmap(self._tag(items_text([entry.name for entry in self.selected])))
            drag.setHotSpot(QPoint(-16, -10))
            drag.exec(Qt.DropAction.CopyAction | Qt.DropAction.MoveAction, Qt.DropAction.CopyAction)

    def _tag(self, text: str) -> QPixmap:
        metrics, scale = self.fontMetrics(), self.devicePixelRatioF()
        text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, 260)
        area = QRectF(0, 0, metrics.horizontalAdvance(text) + 20, metrics.height() + 10)
        picture = QPixmap((area.size() * scale).toSize())
        picture.setDevicePixelRatio(scale)
        picture.fill(look.accent())
        with QPainter(picture) as painter:
            painter.setFont(self.font())
            painter.setPen(self.palette().highlightedText().color())
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)
        return picture

    def _landing(self, data: QMimeData, point: QPoint) -> tuple[DraggedFiles, Location, QRectF] | None:
        """Only a folder's name takes a drop, so that a pane full of folders still has room to drop beside them."""
        if not self.location or not (cargo := cargo_of(data)):
            return None
        folder, area, index = self.location, self.viewport().rect(), self.indexAt(point)
        if index.isValid() and index.column() == 0 and (entry := self.folder.rows[index.row()]).kind is Kind.FOLDER:
            folder, area = folder.child(entry.name), self.row_area(index.row())
        return (cargo, folder, QRectF(area)) if cargo.can_go_to(folder) else None

    def _aim_at(self, area: QRectF | None) -> None:
        if area != self._aim:
            self._aim = area
            self.viewport().update()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(cargo_of(event.mimeData()) is not None)

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        point, bar = event.position().toPoint(), self.verticalScrollBar()
        bar.setValue(bar.value() + (point.y() > self.viewport().height() - 14) - (point.y() < 6))
        landing = self._landing(event.mimeData(), point)
        self._aim_at(landing[2] if landing else None)
        event.setDropAction(_reported_action(event))
        event.setAccepted(landing is not None)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._aim_at(None)

    def dropEvent(self, event: QDropEvent) -> None:
        self._aim_at(None)
        if landing := self._landing(event.mimeData(), event.position().toPoint()):
            event.setDropAction(_reported_action(event))
            event.accept()
            self.dropped.emit(Action.MOVE if event.modifiers() & _MOVE_KEY else Action.COPY, *landing[:2])

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._aim:
            with QPainter(self.viewport()) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(look.accent(), 2))
                painter.setBrush(look.faded(look.accent(), 0.1))
                painter.drawRoundedRect(self._aim.adjusted(1, 1, -1, -1), 3, 3)


def _reported_action(event: QDropEvent) -> Qt.DropAction:
    """Another program is never told of a move: it would delete its files before they have arrived."""
    moving = event.modifiers() & _MOVE_KEY and isinstance(event.mimeData(), CargoData)
    return Qt.DropAction.MoveAction if moving else Qt.DropAction.CopyAction
