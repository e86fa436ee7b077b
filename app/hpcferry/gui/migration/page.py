"""The base class of the wizard's pages, and the layout functions that they share."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLayout, QScrollArea, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Paragraph, Symbol, bold, row


class Page(QWidget):
    title = ""
    shows_jobs = False

    def __init__(self, guide: WizardState, purpose: str) -> None:
        super().__init__()
        self.guide = guide
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(8)
        self.column.addWidget(heading(self.title, 1.4))
        self.column.addWidget(HintLabel(purpose))

    @property
    def can_enter(self) -> bool:
        return True

    def enter(self) -> None:
        """Starts the background work that the page needs. The wizard calls this each time it shows the page."""

    def refresh(self) -> None:
        raise NotImplementedError


def heading(text: str, scale: float = 1.0) -> ElidedLabel:
    line = ElidedLabel(text)
    line.setFont(bold(line.font(), scale))
    return line


def card(content: QLayout) -> QFrame:
    frame = QFrame()
    frame.setObjectName("card")
    content.setContentsMargins(*[look.MARGIN + 4] * 4)
    frame.setLayout(content)
    return frame


def remark(icon: QIcon, text: str) -> QHBoxLayout:
    symbol = Symbol(18, icon)
    paragraph = Paragraph(text)
    layout = row(symbol, paragraph, grow=paragraph, spacing=8)
    layout.setAlignment(symbol, Qt.AlignmentFlag.AlignTop)
    return layout


def numbered(number: int, text: str) -> QHBoxLayout:
    icon = f"numeric-{number}-circle-outline" if number < 10 else "circle-outline"
    return remark(look.icon(icon, look.accent), text)


def scrolling(column: QVBoxLayout) -> QScrollArea:
    area = QScrollArea()
    content = QWidget()
    column.setContentsMargins(0, 4, 8, 4)
    content.setLayout(column)
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return area


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)
            inner.deleteLater()
