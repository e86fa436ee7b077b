"""The files of a job that did not arrive, each with its reason."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QTextEdit, QVBoxLayout, QWidget

from hpcferry.core.jobs import Failure
from hpcferry.core.text import counted, shown
from hpcferry.gui.widgets import Paragraph, bold

_MOST_SHOWN = 2000


class FailuresDialog(QDialog):
    def __init__(
        self, parent: QWidget, title: str, failures: list[Failure], retry: Callable[[], object] | None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Failed files")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(720, 380)
        self._failures = failures
        more = f" The first {_MOST_SHOWN:,} are shown; “Copy list” takes all." if len(failures) > _MOST_SHOWN else ""
        self.list = QTextEdit()
        self.list.setReadOnly(True)
        self.list.setAccessibleName("Failed files and reasons")
        self._fill()
        buttons = QDialogButtonBox()
        buttons.addButton("Close", QDialogButtonBox.ButtonRole.RejectRole).clicked.connect(self.reject)
        buttons.addButton("Copy list", QDialogButtonBox.ButtonRole.ActionRole).clicked.connect(self._copy)
        if retry:
            button = buttons.addButton("Retry these", QDialogButtonBox.ButtonRole.AcceptRole)
            button.clicked.connect(lambda: retry())
            button.clicked.connect(self.accept)
        layout = QVBoxLayout(self)
        layout.addWidget(Paragraph(f"{counted(len(failures), 'file')} of {title} failed.{more}"))
        layout.addWidget(self.list)
        layout.addWidget(buttons)

    def _fill(self) -> None:
        cursor, strong = QTextCursor(self.list.document()), QTextCharFormat()
        strong.setFont(bold(self.font()))
        cursor.beginEditBlock()
        for failure in self._failures[:_MOST_SHOWN]:
            cursor.insertText(shown(failure.path) + "\n", strong)
            cursor.insertText(failure.reason + "\n\n", QTextCharFormat())
        cursor.endEditBlock()
        self.list.moveCursor(QTextCursor.MoveOperation.Start)

    def _copy(self) -> None:
        QApplication.clipboard().setText("".join(f"{shown(one.path)}: {one.reason}\n" for one in self._failures))
