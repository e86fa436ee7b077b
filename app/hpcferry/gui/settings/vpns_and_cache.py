"""The cache, and the commands that switch each VPN."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.settings.section import Section
from hpcferry.gui.widgets import Heading, HintLabel, row, text_button
from hpcferry.model.errors import BadInput
from hpcferry.model.settings import Settings, Vpn
from hpcferry.model.text import shown, size_text
from hpcferry.vpn import presets


class VpnAndCacheSection(Section):
    title = "VPNs and cache"
    icon = "vpn"
    manual_page = "hopping.md#the-cache"

    def __init__(self, bridge: Bridge, settings: Settings, named: Sequence[str]) -> None:
        """`named` lists the names of the VPNs that appear in the settings of sites."""
        super().__init__(bridge, "If you can reach only one site at a time, files wait in a cache on this computer.")
        self._vpns = {vpn.name: vpn for vpn in (*map(settings.vpn, named), *settings.vpns.values())}
        self._stored = dict(self._vpns)
        self._presets = presets.presets()
        self.folder = QLineEdit(
            settings.cache_folder, placeholderText="in the folder where HPC Ferry keeps its own data"
        )
        self.limit = QLineEdit(settings.cache_limit, placeholderText="half of the free space")
        self._use = HintLabel("")
        self._note = HintLabel("")
        self.vpn = QComboBox()
        self.preset = QComboBox()
        self.profile = QLineEdit()
        self.connect_command = QLineEdit()
        self.disconnect_command = QLineEdit()
        self.automatic = QCheckBox("Switch to this VPN without &asking, and disconnect the other VPN")
        self.vpn.addItems(list(self._vpns))
        self.preset.addItems(["My own commands", *(preset.title for preset in self._presets)])
        form = QFormLayout()
        form.setVerticalSpacing(look.GAP)
        self._add_cache_rows(form)
        self._add_vpn_rows(form)
        self.body.addLayout(form)
        self.add_save_button()
        self.setFocusProxy(self.folder)
        self._show_vpn()
        self.vpn.currentIndexChanged.connect(self._show_vpn)
        self.preset.activated.connect(self._apply_preset)
        self.profile.textEdited.connect(self._apply_preset)
        for change in (self.connect_command.textEdited, self.disconnect_command.textEdited, self.automatic.clicked):
            change.connect(self._take_vpn)
        self.when_done(bridge.engine.cache_use(), self._show_use)

    def _add_cache_rows(self, form: QFormLayout) -> None:
        form.addRow(Heading("Cache", 1))
        self.folder.setAccessibleName("Cache folder")
        form.addRow("Folder", row(self.folder, text_button("Choose…", self._choose_folder), grow=self.folder))
        form.addRow("Size &limit", self.limit)
        form.addRow("", self._use)

    def _add_vpn_rows(self, form: QFormLayout) -> None:
        heading = Heading("Switching between VPNs", 1)
        heading.setContentsMargins(0, look.MARGIN, 0, 0)
        form.addRow(heading)
        if not self._vpns:
            form.addRow(HintLabel("No site has a VPN yet. You can set the VPN of a site under Sites."))
            return
        self.profile.setAccessibleName("Profile")
        self.preset.setAccessibleName("VPN program")
        form.addRow("&VPN", self.vpn)
        form.addRow("VPN program", row(self.preset, self.profile, grow=self.profile))
        form.addRow("", self._note)
        form.addRow("Command to c&onnect", self.connect_command)
        form.addRow("Command to &disconnect", self.disconnect_command)
        form.addRow("", self.automatic)

    def _show_use(self, use: tuple[Path, int, int]) -> None:
        folder, used, limit = use
        self._use.setText(
            f"{size_text(used)} of {size_text(limit)} used. A larger cache needs fewer VPN switches. "
            "To put the cache on a larger disk, choose a folder there."
            if limit
            else f"{shown(str(folder))} cannot be found"
        )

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
        self.profile.setVisible(preset is not None)
        self.profile.setPlaceholderText(preset.asks_for if preset else "")
        self._note.setText(
            preset.note if preset else "Without commands, HPC Ferry asks you to switch the VPN yourself."
        )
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

    def values(self) -> tuple[str, str, list[Vpn]]:
        return self.folder.text().strip(), self.limit.text().strip(), list(self._vpns.values())

    def save(self) -> None:
        engine = self.bridge.engine
        folder, limit, vpns = self.values()
        if incomplete := next((vpn for vpn in vpns if vpn.automatic and not vpn.connect), None):
            raise BadInput(
                f"{incomplete.name} has no command to connect.", "Type a command, or turn off switching without asking."
            )
        changed = [vpn for vpn in vpns if vpn != self._stored[vpn.name]]

        def next_step(_: object) -> None:
            if changed:
                self.when_done(engine.save_vpn(changed.pop()), next_step)
            else:
                self._stored = {vpn.name: vpn for vpn in vpns}
                self.report_saved()
                self.when_done(engine.cache_use(), self._show_use)

        self.when_done(engine.set_cache(folder, limit), next_step)
