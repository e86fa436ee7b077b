"""A colored bar that says what happened and what to do. It appears in the part of the window that is affected."""

from collections.abc import Callable

from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QPlainTextEdit, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.painting import fill_rounded
from hpcferry.gui.widgets import Paragraph, Symbol, breakable, link_button, row, text_button
from hpcferry.model.errors import FerryError

Remedy = tuple[str, Callable[[], object]]  # a button's text, and what it does


class MessageBar(QWidget):
    """Shows one error, warning or success message. With `narrow`, the buttons are below the text, not beside it."""

    def __init__(self, *, narrow: bool = False) -> None:
        super().__init__()
        self._color: look.Color = look.bad
        self._remedy: Remedy | None = None
        self._symbol = Symbol(20)
        self.message = Paragraph()
        self.button = text_button("", self._act)
        self._detail = QPlainTextEdit()
        self._detail.setReadOnly(True)
        self._detail.setAccessibleName("Details")
        self._detail.setFixedHeight(80)
        self._more = text_button("Details", lambda: self._detail.setVisible(self._detail.isHidden()))
        dismiss = link_button("Hide", self.hide)
        dismiss.setToolTip("Hide this message. Nothing else changes.")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 8, 8, 8)
        beside = () if narrow else (self._more, self.button)
        self.top_row = row(self._symbol, self.message, *beside, dismiss, grow=self.message, spacing=8)
        layout.addLayout(self.top_row)
        if narrow:
            below = row(self._more, self.button)
            below.insertStretch(0)
            layout.addLayout(below)
        layout.addWidget(self._detail)
        self.hide()

    def show_error(self, error: FerryError, remedy: Remedy | None = None) -> None:
        self._show(str(error), error.detail, remedy, "alert-circle-outline", look.bad)

    def show_warning(self, text: str, remedy: Remedy | None = None) -> None:
        self._show(text, "", remedy, "alert-outline", look.caution)

    def show_success(self, text: str, remedy: Remedy | None = None) -> None:
        self._show(text, "", remedy, "check-circle-outline", look.good)

    def _show(self, text: str, detail: str, remedy: Remedy | None, icon: str, color: look.Color) -> None:
        self._color = color
        self._remedy = remedy
        self._symbol.set_icon(look.icon(icon, color))
        self.message.setText(breakable(text))
        self._detail.setPlainText(detail)
        self._detail.hide()
        self._more.setVisible(bool(detail))
        self.button.setText(remedy[0] if remedy else "")
        self.button.setVisible(bool(remedy))
        self.show()
        self.update()

    def _act(self) -> None:
        self.hide()
        if self._remedy:
            self._remedy[1]()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            fill_rounded(painter, self.rect(), look.faded(self._color(), 0.14), radius=5)
