"""Small widgets that always show text as plain text. Qt's own widgets would interpret HTML in a file name."""

import html
import re
from collections.abc import Callable

from PySide6.QtCore import QEvent, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QFont, QIcon, QKeyEvent, QPainter, QPaintEvent, QPalette, QPen, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from hpcferry.gui import look


def tooltip(text: str) -> str:
    return f"<span>{html.escape(text)}</span>" if text else ""


def without_mnemonics(text: str) -> str:
    return text.replace("&", "&&")


def breakable(text: str) -> str:
    """Inserts zero-width spaces into long names, so that they can wrap. A label cuts off a word that is too wide."""
    return re.sub(r"[^\s/]{40,}", lambda name: re.sub(r"[\w.]{8}", "\\g<0>\u200b", name[0]), text)


def bold(font: QFont, scale: float = 1.0) -> QFont:
    font.setWeight(QFont.Weight.DemiBold)
    font.setPointSizeF(font.pointSizeF() * scale)
    return font


class Paragraph(QLabel):
    """A label whose text wraps, and can be selected and copied."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setMinimumWidth(80)  # without this, one long path would widen the window
        self.setText(text)


class HintLabel(Paragraph):
    def __init__(self, text: str, color: look.Color = look.muted) -> None:
        self._color = color
        super().__init__(text)
        self.setForegroundRole(QPalette.ColorRole.WindowText)
        self._tint()

    def _tint(self) -> None:
        palette = QPalette()
        palette.setColor(QPalette.ColorRole.WindowText, self._color())
        self.setPalette(palette)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self.palette().windowText().color() != self._color():
            self._tint()
        super().changeEvent(event)


class ElidedLabel(QLabel):
    """A one-line label that shortens its text to fit. If the text is shortened, the tooltip shows the full text."""

    def __init__(
        self, text: str = "", color: look.Color | None = None, cut: Qt.TextElideMode = Qt.TextElideMode.ElideRight
    ) -> None:
        super().__init__()
        self.color = color
        self._cut = cut
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)

    def minimumSizeHint(self) -> QSize:
        return QSize(min(40, self.sizeHint().width()), self.fontMetrics().height())

    def _fitted(self) -> str:
        return self.fontMetrics().elidedText(self.text(), self._cut, self.width() + 1)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip:
            self.setToolTip("" if self._fitted() == self.text() else tooltip(self.text()))
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setPen(self.color() if self.color else self.palette().windowText().color())
            painter.drawText(self.rect(), self.alignment(), self._fitted())


class Chooser(QComboBox):
    """A drop-down list for a choice that has an immediate effect, such as starting a login.

    To prevent a choice by accident, a key opens the list instead of choosing, and the mouse wheel is ignored.
    """

    def keyPressEvent(self, event: QKeyEvent) -> None:
        before = self.currentIndex()
        with QSignalBlocker(self):
            super().keyPressEvent(event)
            wanted = self.currentIndex()
            self.setCurrentIndex(before)
        if wanted != before:
            self.showPopup()
            self.view().setCurrentIndex(self.model().index(wanted, 0))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class Symbol(QWidget):
    def __init__(self, size: int, icon: QIcon | None = None) -> None:
        super().__init__()
        self._icon = icon or QIcon()
        self.setFixedSize(size, size)

    def set_icon(self, icon: QIcon) -> None:
        self._icon = icon
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._icon.paint(painter, self.rect())


def busy_bar(width: int = 60) -> QProgressBar:
    bar = QProgressBar(maximum=0, textVisible=False)
    bar.setFixedSize(width, 6)
    return bar


class _IconButton(QToolButton):
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.hasFocus():  # Qt's own focus frame is too faint on a flat button
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(look.accent(), 2))
                painter.drawRoundedRect(self.rect().adjusted(1, 1, -1, -1), 3, 3)


def icon_button(icon: str, name: str, pressed: Callable[[], object]) -> QToolButton:
    button = _IconButton()
    button.setIcon(look.icon(icon))
    button.setIconSize(QSize(18, 18))
    button.setAutoRaise(True)
    button.setToolTip(name)
    button.setAccessibleName(name)
    button.clicked.connect(lambda: pressed())
    return button


def text_button(text: str, pressed: Callable[[], object]) -> QPushButton:
    button = QPushButton(text, autoDefault=True)  # so that Enter presses it outside a dialog too
    button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    button.clicked.connect(lambda: pressed())
    return button


def row(*widgets: QWidget, grow: QWidget | None = None, spacing: int = 6) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for widget in widgets:
        layout.addWidget(widget, 1 if widget is grow else 0)
    return layout
