"""Draws the use of disk space as tiles. A larger tile holds more bytes, and a paler tile holds older data."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QHelpEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QToolTip, QWidget

from hpcferry.gui import look
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Symbol, row, tooltip
from hpcferry.model.files import paths
from hpcferry.model.migration.survey import Hint, Node
from hpcferry.model.text import counted, shown, size_text, time_text
from hpcferry.model.units.durations import DAY

Key = tuple[str, bytes]  # the name of a part of the plan, and a path inside that part

_NEW, _OLD, _LEFT_OUT = 0.48, 0.14, 0.25  # the opacity of a box
_LEGEND: dict[str, tuple[str, look.Color]] = {
    "Changed recently": ("square", lambda: look.faded(look.accent(), _NEW)),
    "Years old": ("square", lambda: look.faded(look.accent(), _OLD)),
    "Caches and similar": ("square", lambda: look.faded(look.caution(), _NEW)),
    "Left out": ("texture", look.muted),
}


@dataclass(frozen=True)
class Tile:
    key: Key
    node: Node
    area: QRectF

    @property
    def name(self) -> str:
        return shown(self.node.name) or self.key[0]


def squarify(sizes: Sequence[int], whole: int, room: QRectF) -> Iterator[QRectF]:
    """Divides `room` into tiles, and yields a tile for each size. All of `room` stands for the size `whole`.

    The sizes must be above 0 and sorted with the largest first. Tiles are laid out in rows. A row takes more tiles
    as long as this brings its tiles closer to squares.
    """
    room = QRectF(room)
    scale = room.width() * room.height() / whole
    first = 0

    def worst_aspect_ratio(end: int) -> float:
        depth = sum(sizes[first:end]) * scale / side
        return max(sizes[first] * scale / depth**2, depth**2 / (sizes[end - 1] * scale))

    while first < len(sizes) and (side := min(room.width(), room.height())) >= 1:
        end = first + 1
        is_wide = room.width() >= room.height()
        offset = 0.0
        while end < len(sizes) and worst_aspect_ratio(end + 1) <= worst_aspect_ratio(end):
            end += 1
        depth = sum(sizes[first:end]) * scale / side
        for size in sizes[first:end]:
            length = size * scale / depth
            tile = QRectF(0, offset, depth, length) if is_wide else QRectF(offset, 0, length, depth)
            yield tile.translated(room.topLeft())
            offset += length
        if is_wide:
            room.adjust(depth, 0, 0, 0)
        else:
            room.adjust(0, depth, 0, 0)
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
        """Returns all tiles. Each tile comes before the tiles that lie inside it."""
        title_height = self.fontMetrics().height() + 4
        found = []

        def fill(nodes: list[tuple[Key, Node]], whole: int, room: QRectF) -> None:
            not_empty = [(key, node) for key, node in nodes if node.size]
            largest = sorted(not_empty, key=lambda key_and_node: -key_and_node[1].size)[:200]
            areas = squarify([node.size for _, node in largest], whole, room) if largest else ()
            for (key, node), area in zip(largest, areas, strict=False):
                found.append(Tile(key, node, area))
                if area.width() > 70 and area.height() > 2.5 * title_height:
                    part_name, path = key
                    inside = [((part_name, paths.join(path, child.name)), child) for child in node.children]
                    fill(inside, node.size, area.adjusted(4, title_height, -4, -4))

        roots = [((name, b""), node) for name, node in self.roots.items()]
        fill(roots, sum(node.size for _, node in roots), QRectF(self.rect()))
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
        base = self.palette().base()
        metrics = self.fontMetrics()
        tiles = self.tiles()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), base)
            for tile in tiles:
                years = (time.time() - tile.node.newest) / (365 * DAY)
                is_left_out = self._is_left_out(tile.key)
                area = tile.area.adjusted(0.5, 0.5, -0.5, -0.5)
                painter.fillRect(tile.area, base)
                if is_left_out:
                    painter.fillRect(area, QBrush(look.faded(look.ink(), _LEFT_OUT), Qt.BrushStyle.BDiagPattern))
                else:
                    color = look.accent() if tile.node.hint in (None, Hint.STALE) else look.caution()
                    painter.fillRect(area, look.faded(color, max(_OLD, _NEW - 0.11 * max(0, years))))
                if area.width() > 44 and area.height() > metrics.height() + 2:
                    text = f"{tile.name}  {size_text(tile.node.size)}"
                    text = text if metrics.horizontalAdvance(text) < area.width() - 8 else tile.name
                    painter.setPen(look.muted() if is_left_out else self.palette().text().color())
                    fitted = metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(area.width()) - 8)
                    painter.drawText(area.adjusted(4, 1, 0, 0), Qt.TextFlag.TextSingleLine, fitted)
            painter.setPen(look.ink())
            painter.drawRects([tile.area.adjusted(0, 0, -1, -1) for tile in tiles if tile.key == self.current])


class Legend(QWidget):
    """Says what the sizes and colors of the treemap mean."""

    def __init__(self) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(HintLabel("A larger box holds more data."), 0, 0, 1, 2)
        for number, (text, icon) in enumerate(_LEGEND.items()):
            label = ElidedLabel(text, look.muted)
            grid.addLayout(row(Symbol(16, look.icon(*icon)), label, grow=label), 1 + number // 2, number % 2)
