"""The Help menu: the manual, the list of keyboard shortcuts, About, diagnostics and the demo."""

from collections.abc import Callable

from PySide6.QtCore import QProcess, qVersion
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QApplication, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.commands import Command
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.program.manual import ManualDialog, page_for
from hpcferry.gui.tables import Column, Table
from hpcferry.gui.widgets import HintLabel
from hpcferry.model.errors import Refused
from hpcferry.system.programs import own_command, version_of

_IN_A_PANE = {
    "Go to the other pane": ("Tab",),
    "Go back to the pane": ("Esc",),
    "Open": ("Return",),
    "Add to the selection": ("Space", "Ins"),
    "Select all": ("Ctrl+A",),
}


def _native(keys: tuple[str, ...]) -> str:
    return ",  ".join(QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText) for key in keys)


def show_manual(window: QWidget) -> None:
    """Opens the manual above the window or dialog that has the focus, since a modal dialog would block it."""
    focused = QApplication.focusWidget()
    parent = focused.window() if focused else window
    if not isinstance(parent, ManualDialog):
        ManualDialog(parent, page_for(focused)).show()


def show_keys(parent: QWidget) -> None:
    keys = _IN_A_PANE | {command.value.text.replace("&", "").rstrip("…"): command.value.keys for command in Command}
    dialog = DecisionDialog(
        parent, "Keys", "Keyboard shortcuts", "keyboard-outline", size=(680, 600), page="window.md#keys"
    )
    table = Table[str]("Keys", [Column("Command", str), Column("Keys", lambda name: _native(keys[name]))])
    table.set_rows([name for name in keys if keys[name]])
    dialog.body.addWidget(table, 1)
    table.setFocus()
    dialog.add_cancel("Close", default=True)
    dialog.open()


def show_about(parent: QWidget, bridge: Bridge) -> None:
    dialog = DecisionDialog(parent, "About", f"HPC Ferry {version_of('hpcferry')}", "ferry")
    dialog.say("Transfers research data between supercomputing centers, and verifies the copies.")
    parts = f"Qt {qVersion()} and paramiko, both under the LGPL, and Material Design Icons"
    dialog.body.addWidget(HintLabel(f"It is free software under the MIT licence, built with {parts}."))
    dialog.add_choice("Copy &diagnostics", lambda: copy_diagnostics(bridge))
    dialog.add_cancel("Close", default=True)
    dialog.open()


def copy_diagnostics(bridge: Bridge, then: Callable[[], object] = lambda: None) -> None:
    def copy(text: str) -> None:
        QApplication.clipboard().setText(f"Qt {qVersion()} on {QApplication.platformName()}\n{text}")
        then()

    bridge.when(bridge.engine.program.diagnostics(), copy)


def open_demo(bridge: Bridge) -> None:
    """Starts the demo as a separate process, so that it shares nothing with the running program."""
    program, *arguments = own_command()
    has_started = QProcess.startDetached(program, [*arguments, "demo"])[0]
    if not has_started:
        bridge.failed.emit(Refused("The demo could not be started.", "Try “hpcferry demo” in a terminal."))
