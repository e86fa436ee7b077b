"""The theme: all colors, the common sizes, and icons.

Colors are looked up at each repaint, so they follow a switch between light and dark.
"""

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QRect, QSize
from PySide6.QtGui import QColor, QIcon, QIconEngine, QPainter, QPixmap
from PySide6.QtWidgets import QApplication

Color = Callable[[], QColor]

RADIUS = 6
GAP = 8  # between neighbors
MARGIN = 12  # around the content of a pane, a card or a page
ICON = 18
TINT = 0.13  # the opacity of a color that is used as the background of text


@dataclass(frozen=True)
class Colors:
    """All text colors have the contrast that WCAG AA asks for, on each background."""

    surface: str
    side: str
    hover: str
    selection: str
    line: str
    outline: str  # around the controls
    text: str
    muted: str
    disabled: str
    accent: str
    accent_fill: str
    on_accent: str
    good: str
    caution: str
    bad: str


LIGHT = Colors(
    surface="#ffffff",
    side="#f4f5f8",
    hover="#eaedf2",
    selection="#dee9fc",
    line="#dde1e8",
    outline="#838c9e",
    text="#1b2230",
    muted="#566076",
    disabled="#9aa2b1",
    accent="#1a56cf",
    accent_fill="#2160e0",
    on_accent="#ffffff",
    good="#156b39",
    caution="#934e00",
    bad="#b0241c",
)
DARK = Colors(
    surface="#22262e",
    side="#1a1d23",
    hover="#2e333e",
    selection="#293a5a",
    line="#383e4a",
    outline="#747d91",
    text="#e8ebf1",
    muted="#a8b1c2",
    disabled="#697182",
    accent="#8ab4ff",
    accent_fill="#2f66e0",
    on_accent="#ffffff",
    good="#66c98f",
    caution="#eab04d",
    bad="#f59a90",
)


def colors() -> Colors:
    return DARK if QApplication.palette().window().color().lightness() < 128 else LIGHT


class Hue(enum.Enum):
    """The colors of sites and of file types, for the light and for the dark theme. Each can be used as a `Color`."""

    TEAL = "#096a64", "#56d0c4"
    VIOLET = "#6a31cc", "#c3a6ff"
    ORANGE = "#a14006", "#ffab73"
    BLUE = "#075f9b", "#78c2f7"
    PINK = "#ae1d5f", "#ff9cc6"
    GREEN = "#37690d", "#a0d46c"
    OLIVE = "#755c00", "#e0c55a"

    def __call__(self) -> QColor:
        light, dark = self.value
        return QColor(dark if colors() is DARK else light)


def accent() -> QColor:
    return QColor(colors().accent)


def accent_fill() -> QColor:
    return QColor(colors().accent_fill)


def on_accent() -> QColor:
    return QColor(colors().on_accent)


def ink() -> QColor:
    return QColor(colors().text)


def muted() -> QColor:
    return QColor(colors().muted)


def good() -> QColor:
    return QColor(colors().good)


def caution() -> QColor:
    return QColor(colors().caution)


def bad() -> QColor:
    return QColor(colors().bad)


def line() -> QColor:
    return QColor(colors().line)


def side() -> QColor:
    return QColor(colors().side)


def hover() -> QColor:
    return QColor(colors().hover)


def selection() -> QColor:
    return QColor(colors().selection)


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
        color = QColor(colors().disabled) if mode is QIcon.Mode.Disabled else self._color()
        return _glyph(self._name, color.rgba())

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        self._icon_for(mode).paint(painter, rect)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        return QPixmap() if size.isEmpty() else self._icon_for(mode).pixmap(size, 1.0)

    def clone(self) -> QIconEngine:
        return _Icon(self._name, self._color)
