"""The dialog for the cache, and for the commands that switch each VPN."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFileDialog,
    QFormLayout,
    QGroupBox,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.widgets import ElidedLabel, HintLabel, row, text_button
from hpcferry.model.errors import BadInput
from hpcferry.model.settings import Settings, Vpn
from hpcferry.model.text import shown, size_text
from hpcferry.vpn import presets


class VpnAndCacheDialog(QDialog):
    def __init__(self, parent: QWidget, bridge: Bridge, settings: Settings, named: list[str]) -> None:
        """`named` lists the names of the VPNs that appear in the settings of sites."""
        super().__init__(parent)
        self.setWindowTitle("VPNs and cache")
        self._bridge = bridge
        self._before = settings
        self._vpns = {vpn.name: vpn for vpn in (*map(settings.vpn, named), *settings.vpns.values())}
        self._presets = presets.presets()
        self.folder = QLineEdit(settings.cache_folder, placeholderText="with HPC Ferry's other files")
        self.limit = QLineEdit(settings.cache_limit, placeholderText="half of the free space")
        self._use = ElidedLabel(color=look.muted)
        self._note = HintLabel("")
        self.vpn = QComboBox()
        self.preset = QComboBox()
        self.profile = QLineEdit()
        self.connect_command = QLineEdit()
        self.disconnect_command = QLineEdit()
        self.automatic = QCheckBox("Switch to this VPN &automatically")
        self.messages = MessageBar()
        self.vpn.addItems(list(self._vpns))
        self.preset.addItems(["My own commands", *(preset.title for preset in self._presets)])
        save = text_button("&Save", self._save)
        buttons = row(save, text_button("Cancel", self.reject))
        buttons.insertStretch(0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(14, 14, 14, 14)
        layout.setSpacing(12)
        for part in (self._cache_box(), self._vpn_box(), self.messages):
            layout.addWidget(part)
        layout.addStretch()
        layout.addLayout(buttons)
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)
        save.setDefault(True)
        self.resize(720, self.sizeHint().height())
        self._show_vpn()
        self.vpn.currentIndexChanged.connect(self._show_vpn)
        self.preset.activated.connect(self._apply_preset)
        self.profile.textEdited.connect(self._apply_preset)
        for change in (self.connect_command.textEdited, self.disconnect_command.textEdited, self.automatic.clicked):
            change.connect(self._take_vpn)
        bridge.when(bridge.engine.cache_use(), self._show_use)

    def _cache_box(self) -> QWidget:
        box = QGroupBox("Cache")
        form = QFormLayout(box)
        self.folder.setAccessibleName("Cache folder")
        form.addRow("Folder", row(self.folder, text_button("Choose…", self._choose_folder), grow=self.folder))
        form.addRow("&Limit", self.limit)
        form.addRow("", self._use)
        return box

    def _vpn_box(self) -> QWidget:
        box = QGroupBox("Switching")
        form = QFormLayout(box)
        if not self._vpns:
            form.addRow(ElidedLabel("No site names a VPN yet. Give a site its VPN under Sites.", look.muted))
            return box
        self.profile.setAccessibleName("Profile")
        self.preset.setAccessibleName("Client")
        form.addRow("&VPN", self.vpn)
        form.addRow("Client", row(self.preset, self.profile, grow=self.profile))
        form.addRow("", self._note)
        form.addRow("C&onnect", self.connect_command)
        form.addRow("&Disconnect", self.disconnect_command)
        form.addRow("", self.automatic)
        return box

    def _show_use(self, use: tuple[Path, int, int]) -> None:
        folder, used, limit = use
        self._use.setText(f"{size_text(used)} of {size_text(limit)} used" if limit else f"{shown(str(folder))} is away")

    def _choose_folder(self) -> None:
        dialog = QFileDialog(self, "Choose a folder for the cache", self.folder.text())
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(self.folder.setText)
        dialog.open()

    def _show_vpn(self) -> None:
        vpn = self._vpns.get(self.vpn.currentText(), Vpn(""))
        self.connect_command.setText(vpn.connect)
        self.disconnect_command.setText(vpn.disconnect)
        self.automatic.setChecked(vpn.automatic)
        self.preset.setCurrentIndex(0)
        self.profile.clear()
        self._apply_preset()

    def _apply_preset(self) -> None:
        preset = self._presets[self.preset.currentIndex() - 1] if self.preset.currentIndex() else None
        self.profile.setEnabled(preset is not None)
        self.profile.setPlaceholderText(preset.asks_for if preset else "")
        self._note.setText(preset.note if preset else "Without commands, you are asked to switch.")
        if preset and self.profile.text().strip():
            connect, disconnect = presets.commands(preset.key, self.profile.text())
            self.connect_command.setText(connect)
            self.disconnect_command.setText(disconnect)
            self._take_vpn()

    def _take_vpn(self) -> None:
        """Copies the commands in the fields to the chosen VPN. They are written to the file only on saving."""
        name = self.vpn.currentText()
        connect = self.connect_command.text().strip()
        disconnect = self.disconnect_command.text().strip()
        self._vpns[name] = Vpn(name, connect, disconnect, self.automatic.isChecked())

    def _save(self) -> None:
        engine = self._bridge.engine
        if incomplete := next((vpn for vpn in self._vpns.values() if vpn.automatic and not vpn.connect), None):
            self.messages.show_error(
                BadInput(f"{incomplete.name} has no command to connect.", "Give one, or untick the box.")
            )
            return
        changed = [vpn for vpn in self._vpns.values() if vpn != self._before.vpn(vpn.name)]

        def next_step(_: object) -> None:
            if changed:
                self._bridge.when(engine.save_vpn(changed.pop()), next_step, self.messages.show_error)
            else:
                self.accept()

        work = engine.set_cache(self.folder.text().strip(), self.limit.text().strip())
        self._bridge.when(work, next_step, self.messages.show_error)
