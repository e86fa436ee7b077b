"""Small widgets that always show text as plain text. Qt's own widgets would interpret HTML in a file name."""

import html
import re
from collections.abc import Callable

from PySide6.QtCore import QEvent, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QFont, QIcon, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPalette, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QStackedLayout,
    QStackedWidget,
    QTabWidget,
    QToolButton,
    QWidget,
)

from hpcferry.gui import look

_WIDEST_HINT = 480


def tooltip(text: str) -> str:
    return f"<span>{html.escape(text)}</span>" if text else ""


def without_mnemonics(text: str) -> str:
    return text.replace("&", "&&")


def breakable(text: str) -> str:
    """Inserts zero-width spaces into long names, so that they can wrap. A label cuts off a word that is too wide."""

    def with_breaks(word: re.Match[str]) -> str:
        return re.sub(r"[^_-]{1,20}[_-]?|[_-]", "\\g<0>\u200b", word[0]) if word[1] else word[0]

    return re.sub(r"SHA256:\S+|([^\s/]{40,})", with_breaks, text)  # a fingerprint must stay as it is, to be compared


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


class Heading(Paragraph):
    def __init__(self, text: str = "", scale: float = 1.15) -> None:
        super().__init__(breakable(text))
        self.setFont(bold(self.font(), scale))


class HintLabel(Paragraph):
    def __init__(self, text: str, color: look.Color = look.muted) -> None:
        self._color = color
        super().__init__(text)
        self.setForegroundRole(QPalette.ColorRole.WindowText)
        self._tint()

    def sizeHint(self) -> QSize:
        """Qt would propose a narrow block, and a form would then keep its height although the text needs one line."""
        width = min(self.fontMetrics().horizontalAdvance(self.text()) + 2, _WIDEST_HINT)
        return QSize(width, self.heightForWidth(width))

    def set_color(self, color: look.Color) -> None:
        if color is not self._color:
            self._color = color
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

    @property
    def is_cut_at_its_end(self) -> bool:
        return self._cut is Qt.TextElideMode.ElideRight and self._fitted() != self.text()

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


def place_label(text: str) -> ElidedLabel:
    """Returns a quiet line for a path, which loses its middle if it is too long."""
    return ElidedLabel(text, look.muted, Qt.TextElideMode.ElideMiddle)


def busy_bar(width: int = 60) -> QProgressBar:
    bar = QProgressBar(maximum=0, textVisible=False)
    bar.setAccessibleName("Working")
    bar.setFixedSize(width, 6)
    return bar


def icon_button(icon: str, name: str, pressed: Callable[[], object]) -> QToolButton:
    button = QToolButton()
    button.setIcon(look.icon(icon))
    button.setIconSize(QSize(look.ICON, look.ICON))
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


class _LinkButton(QPushButton):
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Does nothing. The first click may have hit something else, and have moved this button under the pointer."""


def link_button(text: str, pressed: Callable[[], object]) -> QPushButton:
    """Returns a low button that looks like a link, for a command that stands beside a line of text."""
    button = _LinkButton(text, autoDefault=False)
    button.setObjectName("inline")
    button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    button.clicked.connect(lambda: pressed())
    button.setCursor(Qt.CursorShape.PointingHandCursor)
    return button


def ignore_height_of_hidden_pages(stack: QStackedLayout | QStackedWidget | QTabWidget) -> None:
    """Lets a stack become as low as its current page allows. Qt would keep room for the tallest page."""

    def update() -> None:
        for page in filter(None, map(stack.widget, range(stack.count()))):
            policy = page.sizePolicy()
            is_shown = page is stack.currentWidget()
            policy.setVerticalPolicy(QSizePolicy.Policy.Preferred if is_shown else QSizePolicy.Policy.Ignored)
            page.setSizePolicy(policy)

    stack.currentChanged.connect(update)
    update()


def row(*widgets: QWidget, grow: QWidget | None = None, spacing: int = 6) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for widget in widgets:
        layout.addWidget(widget, 1 if widget is grow else 0)
    return layout
