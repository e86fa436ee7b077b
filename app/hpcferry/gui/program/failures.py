"""Logs and shows unexpected errors. The program and its jobs keep running."""

from types import TracebackType

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.program.help import copy_diagnostics
from hpcferry.model.errors import FerryError, as_ferry_error


class ErrorReporter(QObject):
    _caught = Signal(object)

    def __init__(self, window: QWidget, bridge: Bridge) -> None:
        super().__init__(window)
        self._window = window
        self._bridge = bridge
        self._reported: set[str] = set()
        self._dialog_is_open = False
        # The connection is queued, because an error can be raised in any thread, or while a widget is being painted.
        self._caught.connect(self._show, Qt.ConnectionType.QueuedConnection)

    def hook(self, _: type[BaseException], error: BaseException, __: TracebackType | None = None) -> None:
        self._caught.emit(as_ferry_error(error))

    def _show(self, error: FerryError) -> None:
        if error.message in self._reported:
            return
        self._reported.add(error.message)
        self._bridge.engine.program.log_error(error)
        if self._dialog_is_open:
            return
        self._dialog_is_open = True
        dialog = DecisionDialog(
            self._window, "HPC Ferry", "Something went wrong", "alert-circle-outline", look.bad, (720, 420)
        )
        dialog.say("Your transfers go on, and none is lost if you restart. Please report this, with the diagnostics.")
        details = QPlainTextEdit(f"{error.message}\n\n{error.detail}", readOnly=True, tabChangesFocus=True)
        details.setAccessibleName("Details")
        dialog.body.addWidget(details, 1)
        dialog.add_choice("Copy &diagnostics", lambda: copy_diagnostics(self._bridge))
        dialog.add_cancel("Close", default=True)
        dialog.finished.connect(lambda: setattr(self, "_dialog_is_open", False))
        dialog.open()
