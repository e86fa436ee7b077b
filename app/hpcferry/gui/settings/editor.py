"""The program with which Edit opens files."""

from pathlib import Path

from PySide6.QtWidgets import QFormLayout

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.settings.section import Section
from hpcferry.gui.tools.editing import EDITOR_HINT, editor_box
from hpcferry.gui.widgets import HintLabel
from hpcferry.model.settings import Settings
from hpcferry.system.programs import editor_line


class EditorSection(Section):
    title = "Editor"
    icon = "file-edit-outline"
    manual_page = "window.md#viewing-and-editing"

    def __init__(self, bridge: Bridge, settings: Settings) -> None:
        super().__init__(bridge, f"Edit (F4) opens a file in your text editor. {EDITOR_HINT}")
        self.command = editor_box(settings)
        self.command.setCurrentText(settings.editor)
        form = QFormLayout()
        form.addRow("&Command", self.command)
        form.addRow("", HintLabel("For example: code, gedit or notepad"))
        form.setVerticalSpacing(look.GAP)
        self.body.addLayout(form)
        self.setFocusProxy(self.command)
        self.add_save_button()

    def values(self) -> str:
        return self.command.currentText().strip()

    def save(self) -> None:
        editor_line(self.values(), Path())  # this refuses a command that cannot be run
        self.when_done(self.bridge.engine.routine.set_editor(self.values()), self.report_saved)
