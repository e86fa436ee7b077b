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
    "Other pane": ("Tab",),
    "Back to the pane": ("Esc",),
    "Open": ("Return",),
    "Mark": ("Space", "Ins"),
    "Select all": ("Ctrl+A",),
}
# The pages of the manual for dialogs, by their titles.
_DIALOG_PAGES = {
    "Compare": "sync.md",
    "Copy with options": "window.md#copy-with-options",
    "Copy a link": "links-and-groups.md#links",
    "Group": "links-and-groups.md#owners-and-groups",
    "Delete": "trash.md",
    "Direct transfer": "direct.md",
    "Carry it in loads": "hopping.md",
    "Switch the VPN": "hopping.md",
    "Logins": "logins.md",
    "Terminal logins": "agent.md#terminal-logins",
    "Write in place": "data-promises.md#servers-with-unusual-manners",
    **dict.fromkeys(("Sites", "Log in", "New host", "New key", "Add a site"), "sites.md"),
}


def _native(keys: tuple[str, ...]) -> str:
    return ",  ".join(QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText) for key in keys)


def show_manual(window: QWidget) -> None:
    """Opens the manual above the window or dialog that has the focus, since a modal dialog would block it."""
    focused = QApplication.focusWidget()
    parent = focused.window() if focused else window
    if not isinstance(parent, ManualDialog):
        ManualDialog(parent, _DIALOG_PAGES.get(parent.windowTitle()) or page_for(focused)).show()


def show_keys(parent: QWidget) -> None:
    keys = _IN_A_PANE | {command.value.text.replace("&", "").rstrip("…"): command.value.keys for command in Command}
    dialog = DecisionDialog(parent, "Keys", "Keyboard shortcuts", "keyboard-outline", size=(580, 620))
    table = Table[str]("Keys", [Column("Command", str), Column("Keys", lambda name: _native(keys[name]))])
    table.set_rows([name for name in keys if keys[name]])
    dialog.body.addWidget(table, 1)
    table.setFocus()
    dialog.add_cancel("Close", default=True)
    dialog.open()


def show_about(parent: QWidget, bridge: Bridge) -> None:
    dialog = DecisionDialog(parent, "About", f"HPC Ferry {version_of('hpcferry')}", "ferry")
    dialog.say("Moves research data between supercomputing centers that cannot talk to each other.")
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
