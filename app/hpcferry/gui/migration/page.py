"""The frame of one page of the wizard."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLayout, QScrollArea, QVBoxLayout, QWidget

from hpcferry.gui.migration.guide import Guide
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Paragraph, Symbol, bold, row


class Page(QWidget):
    title = ""
    shows_jobs = False

    def __init__(self, guide: Guide, purpose: str) -> None:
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
        """Begins the work that the page needs."""

    def refresh(self) -> None:
        raise NotImplementedError


def heading(text: str, scale: float = 1.0) -> ElidedLabel:
    line = ElidedLabel(text)
    line.setFont(bold(line.font(), scale))
    return line


def remark(icon: QIcon, text: str) -> QHBoxLayout:
    symbol, words = Symbol(18, icon), Paragraph(text)
    layout = row(symbol, words, grow=words, spacing=8)
    layout.setAlignment(symbol, Qt.AlignmentFlag.AlignTop)
    return layout


def scrolling(column: QVBoxLayout) -> QScrollArea:
    area, content = QScrollArea(), QWidget()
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
