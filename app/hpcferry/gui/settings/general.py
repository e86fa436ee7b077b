"""The settings of the window itself. Each change is saved and takes effect at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.settings.section import Section
from hpcferry.gui.styling import apply_theme
from hpcferry.gui.widgets import HintLabel, text_button
from hpcferry.model.errors import Refused
from hpcferry.model.settings import OnClose, Settings, Theme
from hpcferry.model.text import shown

_THEMES = {Theme.SYSTEM: "Same as the system", Theme.LIGHT: "Light", Theme.DARK: "Dark"}
_ON_CLOSE = {OnClose.ASK: "Ask me", OnClose.TRAY: "Continue in the background", OnClose.QUIT: "Quit"}


class GeneralSection(Section):
    title = "General"
    icon = "cog-outline"

    def __init__(self, bridge: Bridge, settings: Settings, *, is_demo: bool) -> None:
        super().__init__(bridge, "Changes on this page are saved at once.")
        self._program = program = bridge.engine.program
        self.theme = self._choice("theme", _THEMES, settings.theme)
        self.theme.activated.connect(lambda index: apply_theme(list(_THEMES)[index]))
        self.on_close = self._choice("on_close", _ON_CLOSE, settings.on_close)
        self.at_login = QCheckBox("&Resume unfinished transfers when I log in to this computer", self)
        self.at_login.setEnabled(False)
        self.at_login.setVisible(not is_demo)
        self.at_login.clicked.connect(lambda on: self.when_done(program.start_at_login(wanted=on)))
        self.when_done(program.starts_at_login(), self._show_at_login)
        form = QFormLayout()
        form.addRow("&Appearance", self.theme)
        form.addRow("&When I close the window during a transfer", self.on_close)
        hint = "If you quit, transfers through this computer stop. They continue at the next start."
        self.body.addLayout(form)
        self.body.addWidget(HintLabel(hint))
        self.body.addWidget(self.at_login)
        self.body.addSpacing(look.GAP)
        self.body.addWidget(
            text_button("Open the settings file", lambda: self.when_done(program.settings_file(), self._open))
        )
        self.setFocusProxy(self.theme)

    def _show_at_login(self, on: bool) -> None:
        self.at_login.setChecked(on)
        self.at_login.setEnabled(True)

    def _choice(self, key: str, names: Mapping[Any, str], current: object) -> QComboBox:
        box = QComboBox(self)
        box.addItems(list(names.values()))
        box.setCurrentText(names[current])
        box.activated.connect(lambda index: self.when_done(self._program.set_window(**{key: list(names)[index]})))
        return box

    def _open(self, path: Path) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(path)):
            advice = f"Open {shown(str(path))} in a text editor."
            self.messages.show_error(Refused("No program opens this kind of file.", advice))
