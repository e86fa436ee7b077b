"""The dialog that makes a site from a center's preset."""

import html
import itertools
from collections.abc import Callable, Collection

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QFormLayout, QLabel, QLineEdit, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import HintLabel
from hpcferry.model.errors import FerryError
from hpcferry.model.sites.site import Site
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
    def __init__(self, parent: QWidget, presets: list[Preset]) -> None:
        super().__init__(parent, "Add a site", "Add a site from a preset", "server-plus")
        self._presets = presets
        self.center = QComboBox()
        self.user = QLineEdit(placeholderText="your user name at that center")
        self.center.addItems([preset.title for preset in presets])
        self.center.setMaxVisibleItems(20)
        self._host = HintLabel("")
        self._note = PresetNote(presets[0])
        form = QFormLayout()
        form.addRow("&Center", self.center)
        form.addRow("&User", self.user)
        form.addRow("Host", self._host)
        self.body.addLayout(form)
        self.body.addWidget(self._note)
        self.center.setFocus()
        self._add = self.add_choice("&Add", lambda: (self.preset.key, self.user.text().strip()), default=True)
        self.add_cancel()
        self.center.currentIndexChanged.connect(self._update)
        self.user.textChanged.connect(self._update)
        self._update()

    @property
    def preset(self) -> Preset:
        return self._presets[self.center.currentIndex()]

    def _update(self) -> None:
        self._host.setText(shown(str(self.preset.site["host"])))
        self._note.show_preset(self.preset)
        self._add.setEnabled(bool(self.user.text().strip()))

    @staticmethod
    def offer(
        parent: QWidget,
        bridge: Bridge,
        taken: Collection[str],
        made: Callable[[Site], object],
        failed: Callable[[FerryError], object],
    ) -> None:
        """Asks for a preset and a user name, and passes the new site to `made`. The site is not saved yet."""

        def make(answer: object) -> None:
            assert isinstance(answer, tuple)
            key, user = answer
            names = itertools.chain([key], (f"{key}-{number}" for number in itertools.count(2)))
            name = next(name for name in names if name not in taken)
            bridge.when(bridge.engine.migration.site_for(key, user, name), made, failed)

        bridge.when(bridge.engine.migration.presets(), lambda found: PresetDialog(parent, found).ask(make), failed)
