"""The base class of every dialog that asks for a decision."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QGridLayout, QPushButton, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.tab_order import step_focus
from hpcferry.gui.widgets import Heading, Paragraph, Symbol, breakable

_WIDTH = 560


class DecisionDialog(QDialog):
    decided = Signal(object)  # the answer, or None if the dialog was dismissed

    def __init__(
        self,
        parent: QWidget,
        title: str,
        heading: str,
        icon: str,
        color: look.Color = look.accent,
        size: tuple[int, int] = (_WIDTH, 0),
        *,
        page: str = "",
    ) -> None:
        """`size` is a width and a height. If the height is 0, the dialog is as high as its content needs.

        Help opens the manual at `page`, or else at the page of `parent`.
        """
        super().__init__(parent)
        explain_with(self, page)
        self._size = size
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        width, height = size
        self.setMinimumWidth(_WIDTH if height else width)
        if height:
            self.resize(QSize(width, height).boundedTo(self.screen().availableSize() * 0.9))
        self._answer: object = None
        self.heading = Heading(heading)
        self.body = QVBoxLayout()
        self.body.setSpacing(10)
        self.body.addWidget(self.heading)
        self._buttons = QDialogButtonBox()
        layout = QGridLayout(self)
        layout.setContentsMargins(20, 20, 20, 16)
        layout.setSpacing(16)
        layout.addWidget(Symbol(40, look.icon(icon, color)), 0, 0, Qt.AlignmentFlag.AlignTop)
        layout.addLayout(self.body, 0, 1)
        layout.addWidget(self._buttons, 1, 0, 1, 2)
        self.finished.connect(self._report)

    def say(self, text: str) -> Paragraph:
        paragraph = Paragraph(breakable(text))
        self.body.addWidget(paragraph)
        return paragraph

    def add_choice(self, text: str, answer: Callable[[], object], *, default: bool = False) -> QPushButton:
        def choose() -> None:
            self._answer = answer()
            self.accept()

        return self._add_button(text, QDialogButtonBox.ButtonRole.AcceptRole, choose, default)

    def add_cancel(self, text: str = "Cancel", *, default: bool = False) -> QPushButton:
        return self._add_button(text, QDialogButtonBox.ButtonRole.RejectRole, self.reject, default)

    def _add_button(
        self, text: str, role: QDialogButtonBox.ButtonRole, pressed: Callable[[], None], default: bool
    ) -> QPushButton:
        button = self._buttons.addButton(text, role)
        button.clicked.connect(lambda: pressed())
        button.setDefault(default)
        if default and not self.focusWidget():
            button.setFocus()
        return button

    def ask(self, then: Callable[[object], object]) -> None:
        """Opens the dialog, and later calls `then` with the answer. It is not called if the dialog is dismissed."""
        self.decided.connect(lambda answer: then(answer) if answer is not None else None)
        self.open()

    def focusNextPrevChild(self, forward: bool) -> bool:
        return step_focus(self, forward=forward) or super().focusNextPrevChild(forward)

    def showEvent(self, event: QShowEvent) -> None:
        width, height = self._size
        if not height:
            # Without this, Qt computes the height of wrapped text for the wrong width.
            self.resize(width, self.heightForWidth(width))
        super().showEvent(event)

    def _report(self) -> None:
        self.decided.emit(self._answer)
