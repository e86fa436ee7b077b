"""Lists the keys in the user's agent, and the single-purpose keys that are still installed at a site.

It also explains how logins from a terminal can use the socket of the agent guard.
"""

import sys
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QComboBox, QFileDialog, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import ElidedLabel, HintLabel, bold, icon_button, row, text_button, tooltip
from hpcferry.model.agent import AgentKey, IssuedKey, parse_lifetime
from hpcferry.model.errors import BadInput, FerryError
from hpcferry.model.text import shown, time_text


class KeyList(QWidget):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._engine = bridge.engine
        self._keys: list[AgentKey] = []
        self._issued: list[IssuedKey] = []
        heading = ElidedLabel("Keys in your SSH agent")
        self.note = HintLabel("")
        self.list = QListWidget()
        heading.setFont(bold(self.font()))
        self.list.setAccessibleName("Keys")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.hide()
        self.list.setMinimumHeight(20)  # with a banner above the tabs, there is little room
        self.add_button = icon_button("plus", "Add a key to the agent for a limited time", self._choose_file)
        self.remove_button = icon_button("minus", "Remove this key from the agent", self._remove)
        self.remove_button.setEnabled(False)
        self.list.currentRowChanged.connect(lambda index: self.remove_button.setEnabled(index >= 0))
        self.terminal_button = text_button("Protect terminal logins…", self._explain_socket)
        self.buttons = row(self.terminal_button)
        if sys.platform == "win32":  # there, the guard has no socket for terminals
            self.terminal_button.hide()
        self.buttons.addStretch()
        column = QVBoxLayout(self)
        column.setContentsMargins(2 * look.GAP, 4, 0, 0)
        column.addLayout(row(heading, self.add_button, self.remove_button, grow=heading, spacing=2))
        column.addWidget(self.note)
        column.addWidget(self.list, 1)
        column.addStretch()
        column.addLayout(self.buttons)

    def refresh(self) -> None:
        def listed(keys: list[AgentKey], problem: FerryError | None = None) -> None:
            if problem:
                self.note.setText(str(problem))
            else:
                self.note.setText("" if keys else "Your SSH agent holds no keys.")
            self.note.setVisible(bool(self.note.text()))
            self.add_button.setEnabled(not problem)
            self._show(keys, self._issued)

        self._bridge.when(self._engine.agent_keys(), listed, lambda error: listed([], error))
        self._bridge.when(self._engine.issued_keys(), lambda issued: self._show(self._keys, issued), lambda _: None)

    def _show(self, keys: list[AgentKey], issued: list[IssuedKey]) -> None:
        if (keys, issued) == (self._keys, self._issued):
            return
        self._keys = keys
        self._issued = issued
        self.list.clear()
        self.list.setVisible(bool(keys or issued))
        for key in keys:
            self._add(f"{key.name}\n{key.fingerprint}", f"{key.kind} {key.fingerprint}", look.ink)
        for issued_key in issued:
            text = f"Single-purpose key, still in place at {issued_key.site}\n{shown(issued_key.folder)}"
            tip = f"It expires {time_text(issued_key.expires)}, and is removed at the next contact."
            self._add(text, tip, look.caution)

    def _add(self, text: str, tip: str, color: look.Color) -> None:
        item = QListWidgetItem(look.icon("key-outline", color), text, self.list)
        item.setToolTip(tooltip(tip))

    def _remove(self) -> None:
        index = self.list.currentRow()
        if index < len(self._keys):
            self._bridge.when(self._engine.remove_agent_key(self._keys[index].fingerprint), lambda _: self.refresh())
        else:
            self._bridge.when(self._engine.withdraw_keys(), lambda _: self.refresh())

    def _choose_file(self) -> None:
        dialog = QFileDialog(self, "Choose a private key", str(Path.home() / ".ssh"))
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.fileSelected.connect(self.ask_lifetime)
        dialog.open()

    def ask_lifetime(self, file: str) -> None:
        dialog = DecisionDialog(
            self.window(), "Add a key", f"Add {shown(Path(file).stem)} to your agent", "key-plus", page="agent.md"
        )
        dialog.say("The agent forgets the key after this time:")
        box = QComboBox(editable=True)
        problem = ElidedLabel(color=look.bad)
        box.setAccessibleName("Lifetime")
        box.addItems(["8 hours", "1 hour", "10 minutes", "1 day"])
        dialog.body.addWidget(box)
        dialog.body.addWidget(problem)
        box.setFocus()
        button = dialog.add_choice("&Add", box.currentText, default=True)

        def check(text: str) -> None:
            try:
                parse_lifetime(text)
                problem.setText("")
            except BadInput as error:
                problem.setText(error.advice)
            button.setEnabled(not problem.text())

        def add(text: object) -> None:
            adding = self._engine.add_agent_key(Path(file), parse_lifetime(str(text)))
            self._bridge.when(adding, lambda _: self.refresh())

        box.currentTextChanged.connect(check)
        dialog.add_cancel()
        dialog.ask(add)

    def _explain_socket(self) -> None:
        def explain(line: str) -> None:
            dialog = DecisionDialog(
                self.window(),
                "Terminal logins",
                "Approve logins from your terminal here too",
                "console",
                page="agent.md#terminal-logins",
            )
            dialog.say("With “ssh -A” or “ForwardAgent yes”, a center can use your keys without asking you.")
            dialog.say("To be asked each time, put this line into your SSH config instead:")
            dialog.say(shown(line)).setFont(bold(self.font()))
            dialog.say("The requests then appear under Login requests. This works only while HPC Ferry is open.")
            dialog.add_choice("&Copy and close", lambda: QApplication.clipboard().setText(line), default=True)
            dialog.add_cancel("Close")
            dialog.open()

        self._bridge.when(self._engine.serve_guard(), explain)
