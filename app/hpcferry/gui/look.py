"""Colors and icons. Colors are looked up at each repaint, so they follow a switch between light and dark themes."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QRect, QSize
from PySide6.QtGui import QColor, QIcon, QIconEngine, QPainter, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

Color = Callable[[], QColor]


def _for_scheme(light: str, dark: str) -> QColor:
    return QColor(dark if QApplication.palette().window().color().lightness() < 128 else light)


def accent() -> QColor:
    return QApplication.palette().color(QPalette.ColorGroup.Active, QPalette.ColorRole.Highlight)


def ink() -> QColor:
    return faded(QApplication.palette().windowText().color(), 0.8)


def muted() -> QColor:
    return faded(QApplication.palette().windowText().color(), 0.62)


def good() -> QColor:
    return _for_scheme("#1f7a45", "#62c58b")


def caution() -> QColor:
    return _for_scheme("#a36200", "#eab04d")


def bad() -> QColor:
    return _for_scheme("#b93226", "#f28b80")


def check_box_palette(palette: QPalette) -> QPalette:
    """Returns a copy of the palette in which check boxes are visible in a dark theme too.

    Qt outlines a check box in a darker shade of the window's color, which cannot be seen on a dark window.
    """
    palette = QPalette(palette)
    if palette.window().color().lightness() < 128:
        palette.setColor(QPalette.ColorRole.Window, QColor("#b4b4b4"))
        palette.setColor(QPalette.ColorGroup.Disabled, QPalette.ColorRole.Window, QColor("#707070"))
    return palette


def faded(color: QColor, opacity: float) -> QColor:
    return QColor(color.red(), color.green(), color.blue(), round(255 * opacity))


@functools.cache
def icon(name: str, color: Color = ink) -> QIcon:
    """Returns the icon with this name from the Material Design Icons set."""
    return QIcon(_Icon(name, color))


@functools.cache
def _font() -> Any:
    """Loads only the Material Design Icons font.

    `qtawesome.icon` would load all twelve of its fonts, and on Windows it would also install them for the user.
    """
    import qtawesome  # imported after PySide6, so that qtawesome uses PySide6 as its Qt binding

    folder = Path(qtawesome.__file__).with_name("fonts")
    font, names = (next(folder.glob(f"materialdesignicons6-*.{kind}")).name for kind in ("ttf", "json"))
    return qtawesome.IconicFont(("mdi6", font, names, str(folder)))


@functools.cache
def _glyph(name: str, rgba: int) -> QIcon:
    glyph: QIcon = _font().icon(f"mdi6.{name}", color=QColor.fromRgba(rgba))
    return glyph


class _Icon(QIconEngine):
    def __init__(self, name: str, color: Color) -> None:
        super().__init__()
        self._name = name
        self._color = color

    def _icon_for(self, mode: QIcon.Mode) -> QIcon:
        if mode is QIcon.Mode.Selected:
            return _glyph(self._name, QApplication.palette().highlightedText().color().rgba())
        color = faded(ink(), 0.3) if mode is QIcon.Mode.Disabled else self._color()
        return _glyph(self._name, color.rgba())

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        self._icon_for(mode).paint(painter, rect)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        return self._icon_for(mode).pixmap(size, 1.0)

    def clone(self) -> QIconEngine:
        return _Icon(self._name, self._color)
