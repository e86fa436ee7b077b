"""The dialog that lists a job's failed or left-out files, each with the reason."""

from collections.abc import Callable

from PySide6.QtGui import QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QApplication, QDialogButtonBox, QTextEdit, QWidget

from hpcferry.gui.dialogs.list_dialog import ListDialog
from hpcferry.gui.widgets import HintLabel, bold
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.outcomes import FileOutcome, Outcome
from hpcferry.model.text import counted, shown

_MOST_SHOWN = 2000


class OutcomesDialog(ListDialog):
    def __init__(
        self,
        parent: QWidget,
        title: str,
        outcome: Outcome,
        entries: list[FileOutcome],
        retry: Callable[[], object] | None = None,
    ) -> None:
        name = "Failed files" if outcome is Outcome.FAILED else "Left out"
        super().__init__(parent, name, _heading(title, outcome, entries), (720, 400), page="transfers.md#the-files")
        self._entries = entries
        self.list = QTextEdit()
        self.list.setReadOnly(True)
        self.list.setAccessibleName("Files and reasons")
        self._fill()
        buttons = QDialogButtonBox()
        close = buttons.addButton("Close", QDialogButtonBox.ButtonRole.RejectRole)
        close.clicked.connect(self.reject)
        buttons.addButton("Copy list to clipboard", QDialogButtonBox.ButtonRole.ActionRole).clicked.connect(self._copy)
        if retry:
            button = buttons.addButton("Retry these", QDialogButtonBox.ButtonRole.AcceptRole)
            button.clicked.connect(lambda: retry())
            button.clicked.connect(self.accept)
        self.column.addWidget(self.list, 1)
        if outcome is Outcome.LEFT_OUT and any(entry.kind is Kind.FOLDER for entry in entries):
            self.column.addWidget(HintLabel("If a folder is listed, everything in it was left out."))
        if len(entries) > _MOST_SHOWN:
            self.column.addWidget(HintLabel(f"The first {_MOST_SHOWN:,} are shown. The clipboard gets all of them."))
        self.column.addWidget(buttons)
        close.setDefault(True)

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
    return f"{counted(len(entries), 'item')} of {title} {'was' if len(entries) == 1 else 'were'} left out."


def _path(entry: FileOutcome) -> str:
    return shown(entry.path) + ("/" if entry.kind is Kind.FOLDER else "")


def _reason(entry: FileOutcome) -> str:
    return f"Left out {entry.reason}." if entry.outcome is Outcome.LEFT_OUT else entry.reason
