"""The base class of the wizard's pages, and the layout functions that they share."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLayout, QScrollArea, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Paragraph, Symbol, bold, breakable, row


class Page(QWidget):
    title = ""  # in the list of steps
    edits_plan = True

    def __init__(self, guide: WizardState, question: str, purpose: str) -> None:
        super().__init__()
        self.guide = guide
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(look.GAP)
        self.column.addLayout(stacked(heading(question, 1.55), HintLabel(purpose)))
        self.column.addSpacing(look.GAP)

    @property
    def can_enter(self) -> bool:
        return True

    @property
    def shows_jobs(self) -> bool:
        """Whether the list of transfers is needed below the page."""
        return False

    @property
    def is_finished(self) -> bool:
        """Whether Next is the main button now. If not, the page has a main button of its own."""
        return True

    def enter(self) -> None:
        """Starts the background work that the page needs. The wizard calls this each time it shows the page."""

    def refresh(self) -> None:
        raise NotImplementedError

    def add_body(self, *parts: QWidget | QLayout) -> None:
        """Puts the parts below each other, in an area that scrolls if the window is too low for them."""
        body = stacked(*parts, spacing=look.MARGIN)
        body.addStretch(1)
        self.column.addWidget(scrolling(body), 1)


def heading(text: str, scale: float = 1.0, color: look.Color | None = None) -> ElidedLabel:
    line = ElidedLabel(text, color, Qt.TextElideMode.ElideMiddle)
    line.setFont(bold(line.font(), scale))
    return line


def stacked(*parts: QWidget | QLayout, spacing: int = 4) -> QVBoxLayout:
    column = QVBoxLayout()
    column.setContentsMargins(0, 0, 0, 0)
    column.setSpacing(spacing)
    for part in parts:
        if isinstance(part, QLayout):
            column.addLayout(part)
        else:
            column.addWidget(part)
    return column


def remark(icon: QIcon, text: str) -> QHBoxLayout:
    symbol = Symbol(18, icon)
    paragraph = Paragraph(breakable(text))
    layout = row(symbol, paragraph, grow=paragraph, spacing=8)
    layout.setAlignment(symbol, Qt.AlignmentFlag.AlignTop)
    return layout


def numbered(number: int, text: str) -> QHBoxLayout:
    icon = f"numeric-{number}-circle-outline" if number < 10 else "circle-outline"
    return remark(look.icon(icon, look.accent), text)


def scrolling(column: QVBoxLayout) -> QScrollArea:
    area = QScrollArea()
    content = QWidget()
    content.setLayout(column)
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    for layer in (content, area.viewport()):
        layer.setAutoFillBackground(False)
    return area


def set_primary(button: QWidget, *, primary: bool) -> None:
    """Gives a button the accent color, or takes it away."""
    if (name := "primary" if primary else "") != button.objectName():
        button.setObjectName(name)
        button.style().unpolish(button)
        button.style().polish(button)


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)
            inner.deleteLater()
