"""The dialog that makes a site from a center's preset."""

import html
import itertools
from collections.abc import Callable, Collection

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QFormLayout, QLabel, QLineEdit, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import HintLabel
from hpcferry.model.errors import BadInput, FerryError
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.sites.storage import UNTESTED_PRESET_NOTE, Preset
from hpcferry.model.text import shown


class PresetNote(QLabel):
    def __init__(self, preset: Preset) -> None:
        super().__init__(wordWrap=True, openExternalLinks=True, textFormat=Qt.TextFormat.RichText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextBrowserInteraction)
        self.show_preset(preset)

    def show_preset(self, preset: Preset) -> None:
        self.setText(f'{UNTESTED_PRESET_NOTE} See <a href="{html.escape(preset.page)}">the center\'s own page</a>.')


class PresetDialog(DecisionDialog):
    """Its answer is the preset, and the user's own settings."""

    def __init__(self, parent: QWidget, presets: list[Preset]) -> None:
        super().__init__(parent, "Add a site", "Add a site from a preset", "server-plus", page="sites.md")
        self.say("A preset has the address and other settings of a well-known center.")
        self._presets = presets
        self.center = QComboBox()
        self.user = QLineEdit()  # for a store, it takes the access key or the user's part of the URL
        self.center.addItems([preset.title for preset in presets])
        self.center.setMaxVisibleItems(20)
        self._user_label = QLabel()
        self._user_label.setBuddy(self.user)
        self._user_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("Access key "))
        self._address = HintLabel("")
        self._note = PresetNote(presets[0])
        form = QFormLayout()
        form.addRow("&Center", self.center)
        form.addRow(self._user_label, self.user)
        form.addRow("Address", self._address)
        self.body.addLayout(form)
        self.body.addWidget(self._note)
        self.center.setFocus()
        self._add = self.add_choice("&Add", lambda: (self.preset, self._own_settings()), default=True)
        self.add_cancel()
        self.center.currentIndexChanged.connect(self._update)
        self.user.textChanged.connect(self._update)
        self._update()

    @property
    def preset(self) -> Preset:
        return self._presets[self.center.currentIndex()]

    def _own_settings(self) -> dict[str, str]:
        if not (text := self.user.text().strip()):
            return {}
        if self.preset.placeholder:
            return {"url": self.preset.url_with(text)}
        return {"user" if "user" in self.preset.kind.defaults() else "access_key": text}

    def _update(self) -> None:
        preset, own = self.preset, self._own_settings()
        is_needed = True
        if word := preset.placeholder.lower():
            label, example = word.capitalize(), f"your {word} at that center"
        elif "user" in preset.kind.defaults():
            label, example = "&User", "your user name at that center"
        else:
            label, example, is_needed = "Access &key", "asked for at login, with the secret key", False
        self._user_label.setText(label)
        self.user.setPlaceholderText(example)
        self._address.setText(shown(own.get("url", preset.address_text)))
        self._note.show_preset(preset)
        self._add.setEnabled(bool(own) or not is_needed)

    @staticmethod
    def offer(
        parent: QWidget,
        bridge: Bridge,
        taken: Collection[str],
        made: Callable[[Site], object],
        failed: Callable[[FerryError], object],
        *,
        only_ssh: bool = True,
    ) -> None:
        """Asks for a preset and a user name, and passes the new site to `made`. The site is not saved yet."""

        def make(answer: object) -> None:
            assert isinstance(answer, tuple)
            preset, own_settings = answer
            names = itertools.chain([preset.key], (f"{preset.key}-{number}" for number in itertools.count(2)))
            try:
                site = preset.site_named(next(name for name in names if name not in taken), own_settings)
            except BadInput as error:
                failed(error)
            else:
                made(site)

        def ask(presets: list[Preset]) -> None:
            PresetDialog(parent, [preset for preset in presets if preset.kind is SshSite or not only_ssh]).ask(make)

        bridge.when(bridge.engine.migration.presets(), ask, failed)
