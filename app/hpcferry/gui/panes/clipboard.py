"""Cut, copy and paste of files, between panes and with the file manager."""

import secrets

from PySide6.QtCore import QMimeData
from PySide6.QtWidgets import QApplication

from hpcferry.gui.panes.dragged_files import DraggedFiles, dragged_files_of
from hpcferry.model.jobs.request import Action
from hpcferry.model.text import shown

_FORMAT = "application/x-hpcferry-clipboard"


class FileClipboard:
    """The files stay in this object. The system's clipboard gets a random mark, which shows if they are still meant."""

    def __init__(self) -> None:
        self._mark = b""
        self._held: tuple[Action, DraggedFiles] | None = None

    def put(self, action: Action, files: DraggedFiles) -> None:
        self._mark = secrets.token_hex(8).encode()
        self._held = action, files
        data = QMimeData()
        data.setData(_FORMAT, self._mark)
        data.setText("\n".join(map(shown, files.paths)))
        if not files.site:
            data.setUrls(files.local_urls)
        QApplication.clipboard().setMimeData(data)

    def _is_ours(self) -> bool:
        data = QApplication.clipboard().mimeData()
        return bool(self._mark) and data is not None and bytes(data.data(_FORMAT).data()) == self._mark

    def contents(self) -> tuple[Action, DraggedFiles] | None:
        """Returns the files on the clipboard. Files from another program are always copied, and never moved."""
        if self._is_ours():
            return self._held
        data = QApplication.clipboard().mimeData()
        files = dragged_files_of(data) if data is not None else None
        return (Action.COPY, files) if files else None

    def release(self) -> None:
        """Leaves only the paths on the clipboard, as text.

        Call this before quitting too. Qt would delete the clipboard's data after Python has ended, and crash.
        """
        if self._is_ours():
            QApplication.clipboard().setText(QApplication.clipboard().text())
        self._mark = b""
