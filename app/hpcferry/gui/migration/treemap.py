"""What takes the room, as tiles: the larger, the more bytes, and the paler, the older."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QHelpEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from hpcferry.gui import look
from hpcferry.gui.widgets import tooltip
from hpcferry.model.files import paths
from hpcferry.model.migration.survey import Node
from hpcferry.model.text import counted, shown, size_text, time_text
from hpcferry.model.units.durations import DAY

Key = tuple[str, bytes]  # a part's name, and a path in it


@dataclass(frozen=True)
class Tile:
    key: Key
    node: Node
    area: QRectF

    @property
    def name(self) -> str:
        return shown(self.node.name) or self.key[0]


def squarify(sizes: Sequence[int], whole: int, room: QRectF) -> Iterator[QRectF]:
    """For sizes above 0, largest first. A row grows while that makes its tiles squarer."""
    room, scale, first = QRectF(room), room.width() * room.height() / whole, 0

    def oblongness(end: int) -> float:
        depth = sum(sizes[first:end]) * scale / side
        return max(sizes[first] * scale / depth**2, depth**2 / (sizes[end - 1] * scale))

    while first < len(sizes) and (side := min(room.width(), room.height())) >= 1:
        end, wide, along = first + 1, room.width() >= room.height(), 0.0
        while end < len(sizes) and oblongness(end + 1) <= oblongness(end):
            end += 1
        depth = sum(sizes[first:end]) * scale / side
        for size in sizes[first:end]:
            length = size * scale / depth
            tile = QRectF(0, along, depth, length) if wide else QRectF(along, 0, length, depth)
            yield tile.translated(room.topLeft())
            along += length
        room.adjust(depth * wide, depth * (not wide), 0, 0)
        first = end


class Treemap(QWidget):
    chosen = Signal(object)  # a Key

    def __init__(self, is_left_out: Callable[[Key], bool]) -> None:
        super().__init__()
        self._is_left_out = is_left_out
        self.roots: dict[str, Node] = {}
        self.current: Key | None = None
        self.setAccessibleName("Map of sizes")
        self.setMinimumSize(200, 100)

    def tiles(self) -> list[Tile]:
        """Each before those inside it."""
        head, found = self.fontMetrics().height() + 4, []

        def fill(nodes: list[tuple[Key, Node]], whole: int, room: QRectF) -> None:
            nodes = sorted((one for one in nodes if one[1].size), key=lambda one: -one[1].size)[:200]
            areas = squarify([node.size for _, node in nodes], whole, room) if nodes else ()
            for (key, node), area in zip(nodes, areas, strict=False):
                found.append(Tile(key, node, area))
                if area.width() > 70 and area.height() > 2.5 * head:
                    inside = [((key[0], paths.join(key[1], one.name)), one) for one in node.children]
                    fill(inside, node.size, area.adjusted(4, head, -4, -4))

        tops = [((name, b""), node) for name, node in self.roots.items()]
        fill(tops, sum(node.size for _, node in tops), QRectF(self.rect()))
        return found

    def _tile_at(self, point: QPointF) -> Tile | None:
        return next((tile for tile in reversed(self.tiles()) if tile.area.contains(point)), None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if tile := self._tile_at(event.position()):
            self.chosen.emit(tile.key)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (tile := self._tile_at(QPointF(event.pos()))):
            node = tile.node
            facts = f"{size_text(node.size)}, {counted(node.files, 'file')}, changed {time_text(node.newest)[:10]}"
            QToolTip.showText(event.globalPos(), tooltip(f"{shown(tile.key[1]) or tile.name}: {facts}"), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        base, metrics, tiles = self.palette().base(), self.fontMetrics(), self.tiles()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), base)
            for tile in tiles:
                years, out = (time.time() - tile.node.newest) / (365 * DAY), self._is_left_out(tile.key)
                area = tile.area.adjusted(0.5, 0.5, -0.5, -0.5)
                painter.fillRect(tile.area, base)
                color = look.ink() if out else look.caution() if tile.node.hint else look.accent()
                painter.fillRect(area, look.faded(color, 0.08 if out else max(0.14, 0.48 - 0.11 * max(0, years))))
                if area.width() > 44 and area.height() > metrics.height() + 2:
                    text = f"{tile.name}  {size_text(tile.node.size)}"
                    text = text if metrics.horizontalAdvance(text) < area.width() - 8 else tile.name
                    painter.setPen(look.muted() if out else self.palette().text().color())
                    fitted = metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(area.width()) - 8)
                    painter.drawText(area.adjusted(4, 1, 0, 0), Qt.TextFlag.TextSingleLine, fitted)
            painter.setPen(look.ink())
            painter.drawRects([tile.area.adjusted(0, 0, -1, -1) for tile in tiles if tile.key == self.current])
