"""The settings dialog. It also has buttons for the settings that have their own dialogs."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QAction, QColor, QDesktopServices, QPalette
from PySide6.QtWidgets import QApplication, QCheckBox, QComboBox, QFormLayout, QGridLayout, QPushButton, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.commands import Command
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.message_bar import MessageBar
from hpcferry.model.errors import Refused
from hpcferry.model.settings import OnClose, Settings, Theme
from hpcferry.model.text import shown

_THEMES = {Theme.SYSTEM: "As the system", Theme.LIGHT: "Light", Theme.DARK: "Dark"}
_ON_CLOSE = {OnClose.ASK: "Ask", OnClose.TRAY: "Go on in the tray", OnClose.QUIT: "Quit"}
_COMMANDS_WITH_DIALOGS = (Command.BANDWIDTH, Command.HOP_SETTINGS, Command.FILTERS, Command.HOOKS, Command.EDITOR)


def apply_theme(theme: Theme) -> None:
    schemes = {Theme.LIGHT: Qt.ColorScheme.Light, Theme.DARK: Qt.ColorScheme.Dark}
    scheme = schemes.get(theme, Qt.ColorScheme.Unknown)
    QApplication.styleHints().setColorScheme(scheme)
    # On plain X11, Qt ignores the request for a dark color scheme, so the colors must be set here.
    needs_own_palette = theme is Theme.DARK and QApplication.styleHints().colorScheme() is not scheme
    QApplication.setPalette(_dark_palette() if needs_own_palette else QPalette())
    if needs_own_palette:
        for class_name in ("QCheckBox", "QRadioButton"):
            # The type stub wrongly says that the class name must be bytes.
            QApplication.setPalette(look.check_box_palette(_dark_palette()), class_name)  # type: ignore[arg-type]


def _dark_palette() -> QPalette:
    palette = QPalette(QColor("#3b3b3b"), QColor("#323232"))
    roles = QPalette.ColorRole
    colors = {
        roles.Base: "#242424",
        roles.Highlight: "#308cc6",
        roles.Link: "#6cb8f0",
        roles.PlaceholderText: "#b0b0b0",
    }
    for role, color in colors.items():
        palette.setColor(role, QColor(color))
    for role in (roles.Text, roles.WindowText, roles.ButtonText):
        palette.setColor(role, QColor("#f0f0f0"))
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor("#828282"))
    palette.setColor(QPalette.ColorGroup.Disabled, roles.Base, QColor("#323232"))
    return palette


class SettingsDialog(DecisionDialog):
    """Shows the settings. Each change is saved and takes effect at once."""

    def __init__(
        self, parent: QWidget, bridge: Bridge, settings: Settings, commands: Mapping[Command, QAction], *, is_demo: bool
    ) -> None:
        super().__init__(parent, "Settings", "Settings", "cog-outline")
        self._bridge = bridge
        self._program = bridge.engine.program
        self._messages = MessageBar()
        self.theme = self._choice("theme", _THEMES, settings.theme)
        self.theme.activated.connect(lambda index: apply_theme(list(_THEMES)[index]))
        self.on_close = self._choice("on_close", _ON_CLOSE, settings.on_close)
        self.at_login = QCheckBox("&Resume unfinished transfers when I log in to this computer", self)
        self.at_login.setVisible(not is_demo)
        self.at_login.clicked.connect(lambda on: self._when_done(self._program.start_at_login(wanted=on)))
        self.at_login.setEnabled(False)
        self._when_done(self._program.starts_at_login(), self._show_at_login)
        form = QFormLayout()
        more = QGridLayout()
        form.addRow("&Appearance", self.theme)
        form.addRow("&Closing while transfers run", self.on_close)
        others: dict[str, Callable[[], object]] = {
            commands[command].text(): commands[command].trigger for command in _COMMANDS_WITH_DIALOGS
        }
        others["Open the file"] = lambda: self._when_done(self._program.settings_file(), self._open)
        for index, (text, pressed) in enumerate(others.items()):
            button = QPushButton(text, autoDefault=False)
            row, column = divmod(index, 3)
            more.addWidget(button, row, column)
            button.clicked.connect(lambda _=False, pressed=pressed: pressed())
        self.body.addLayout(form)
        self.body.addWidget(self.at_login)
        self.body.addSpacing(6)
        self.body.addLayout(more)
        self.body.addWidget(self._messages)
        self.theme.setFocus()
        self.add_cancel("Close", default=True)

    def _show_at_login(self, on: bool) -> None:
        self.at_login.setChecked(on)
        self.at_login.setEnabled(True)

    def _choice(self, key: str, names: Mapping[Any, str], current: object) -> QComboBox:
        box = QComboBox(self)
        box.addItems(list(names.values()))
        box.setCurrentText(names[current])
        box.activated.connect(lambda index: self._when_done(self._program.set_window(**{key: list(names)[index]})))
        return box

    def _when_done(self, work: Future[Any], then: Callable[[Any], object] = lambda _: None) -> None:
        self._bridge.when(work, then, self._messages.show_error, owner=self)

    def _open(self, path: Path) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(path)):
            advice = f"Open {shown(str(path))} in a text editor."
            self._messages.show_error(Refused("No program opens this kind of file.", advice))
