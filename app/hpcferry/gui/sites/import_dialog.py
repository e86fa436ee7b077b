"""The dialog that imports the remotes of rclone, AWS, s3cmd and mc as sites."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QGridLayout, QScrollArea, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Symbol, bold, breakable
from hpcferry.model.errors import FerryError
from hpcferry.model.sites.remotes import FoundRemotes, Remote, RemoteState
from hpcferry.model.text import counted, shown
from hpcferry.wording.remotes import NO_KEYRING, NOTHING_FOUND, origin_text

_TITLE = "Import sites"
_SYMBOLS = {
    RemoteState.KNOWN: ("check", look.muted),
    RemoteState.UNSUPPORTED: ("minus-circle-outline", look.muted),
    RemoteState.UNREADABLE: ("alert-outline", look.caution),
}


class ImportDialog(DecisionDialog):
    def __init__(self, parent: QWidget, found: FoundRemotes) -> None:
        super().__init__(
            parent,
            _TITLE,
            "Import from rclone, AWS, s3cmd and mc",
            "import",
            size=(720, min(520, 200 + 60 * len(found.remotes))),
            page="sites.md#importing-from-other-tools",
        )
        self._boxes: list[tuple[QCheckBox, Remote]] = []
        self.say("No server is contacted, and the other tools' settings stay as they are.")
        self.body.addWidget(self._list_of(sorted(found.remotes, key=lambda remote: not remote.can_be_imported)), 1)
        if found.loses_secrets:
            self.body.addWidget(HintLabel(NO_KEYRING, look.caution))
        elif found.has_keyring:
            self.body.addWidget(HintLabel("Passwords and secret keys go to this computer's keyring."))
        self._import = self.add_choice("&Import", self._chosen, default=True)
        self.add_cancel()
        self._count()

    def _list_of(self, remotes: Sequence[Remote]) -> QScrollArea:
        content = QWidget()
        grid = QGridLayout(content)
        grid.setContentsMargins(12, 12, 12, 4)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(1, 1)
        for number, remote in enumerate(remotes):
            site = remote.site if remote.can_be_imported else None
            title = ElidedLabel(site.name if site else origin_text(remote))
            title.setFont(bold(title.font()))
            facts = [f"{site.title} at {shown(site.address_text)}, from {origin_text(remote)}"] if site else []
            details = HintLabel(breakable("\n".join([*facts, *remote.remarks])))
            details.setContentsMargins(0, 0, 0, 10)
            grid.addWidget(self._mark_for(remote), 2 * number, 0)
            grid.addWidget(title, 2 * number, 1)
            grid.addWidget(details, 2 * number + 1, 1)
        grid.setRowStretch(grid.rowCount(), 1)
        area = QScrollArea(widgetResizable=True)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setAccessibleName("Remotes")
        area.setObjectName("card")
        area.setWidget(content)
        return area

    def _mark_for(self, remote: Remote) -> QWidget:
        if not remote.can_be_imported:
            return Symbol(16, look.icon(*_SYMBOLS[remote.state]))
        box = QCheckBox()
        box.setChecked(True)
        box.setAccessibleName(f"Import {origin_text(remote)}")
        box.toggled.connect(self._count)
        self._boxes.append((box, remote))
        return box

    def _chosen(self) -> list[Remote]:
        return [remote for box, remote in self._boxes if box.isChecked()]

    def _count(self) -> None:
        chosen = len(self._chosen())
        self._import.setText(f"&Import {counted(chosen, 'site')}" if chosen else "&Import")
        self._import.setEnabled(bool(chosen))


def offer_import(
    parent: QWidget, bridge: Bridge, imported: Callable[[list[Remote]], object], failed: Callable[[FerryError], object]
) -> None:
    """Shows the remotes of the other tools, imports those that the user chooses, and passes them to `imported`."""

    def save(chosen: object) -> None:
        assert isinstance(chosen, list)
        bridge.when(bridge.engine.importing.save(chosen), imported, failed)

    def show(found: FoundRemotes) -> None:
        if found.remotes:
            ImportDialog(parent, found).ask(save)
            return
        dialog = DecisionDialog(
            parent, _TITLE, "There is nothing to import", "import", page="sites.md#importing-from-other-tools"
        )
        dialog.say(NOTHING_FOUND)
        dialog.add_cancel("Close", default=True)
        dialog.open()

    bridge.when(bridge.engine.importing.find(), show, failed)
