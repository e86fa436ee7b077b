"""The dialog that lists a job's failed or left-out files, each with the reason."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QTextEdit, QVBoxLayout, QWidget

from hpcferry.gui.widgets import Paragraph, bold
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.outcomes import FileOutcome, Outcome
from hpcferry.model.text import counted, shown

_MOST_SHOWN = 2000


class OutcomesDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        title: str,
        outcome: Outcome,
        entries: list[FileOutcome],
        retry: Callable[[], object] | None = None,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Failed files" if outcome is Outcome.FAILED else "Left out")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(720, 380)
        self._entries = entries
        more = f" The first {_MOST_SHOWN:,} are shown; “Copy list” takes all." if len(entries) > _MOST_SHOWN else ""
        self.list = QTextEdit()
        self.list.setReadOnly(True)
        self.list.setAccessibleName("Files and reasons")
        self._fill()
        buttons = QDialogButtonBox()
        buttons.addButton("Close", QDialogButtonBox.ButtonRole.RejectRole).clicked.connect(self.reject)
        buttons.addButton("Copy list", QDialogButtonBox.ButtonRole.ActionRole).clicked.connect(self._copy)
        if retry:
            button = buttons.addButton("Retry these", QDialogButtonBox.ButtonRole.AcceptRole)
            button.clicked.connect(lambda: retry())
            button.clicked.connect(self.accept)
        layout = QVBoxLayout(self)
        layout.addWidget(Paragraph(_heading(title, outcome, entries) + more))
        layout.addWidget(self.list)
        layout.addWidget(buttons)

    def _fill(self) -> None:
        cursor = QTextCursor(self.list.document())
        strong = QTextCharFormat()
        strong.setFont(bold(self.font()))
        cursor.beginEditBlock()
        for entry in self._entries[:_MOST_SHOWN]:
            cursor.insertText(_path(entry) + "\n", strong)
            cursor.insertText(_reason(entry) + "\n\n", QTextCharFormat())
        cursor.endEditBlock()
        self.list.moveCursor(QTextCursor.MoveOperation.Start)

    def _copy(self) -> None:
        QApplication.clipboard().setText("".join(f"{_path(entry)}: {_reason(entry)}\n" for entry in self._entries))


def _heading(title: str, outcome: Outcome, entries: list[FileOutcome]) -> str:
    if outcome is Outcome.FAILED:
        return f"{counted(len(entries), 'file')} of {title} failed."
    has_folder = any(entry.kind is Kind.FOLDER for entry in entries)
    heading = f"{counted(len(entries), 'item')} of {title} {'was' if len(entries) == 1 else 'were'} left out."
    return f"{heading} A folder stands for all that is in it." if has_folder else heading


def _path(entry: FileOutcome) -> str:
    return shown(entry.path) + ("/" if entry.kind is Kind.FOLDER else "")


def _reason(entry: FileOutcome) -> str:
    return f"Left out {entry.reason}." if entry.outcome is Outcome.LEFT_OUT else entry.reason
