"""The demo's switch between pretend VPNs."""

from collections.abc import Callable, Mapping

from PySide6.QtWidgets import QComboBox, QSizePolicy, QWidget

from hpcferry.gui.widgets import ElidedLabel, row

Networks = Mapping[str, Callable[[], None]]  # by name, what connects to it; the first is connected


class PretendVpn(QWidget):
    def __init__(self, networks: Networks) -> None:
        super().__init__()
        self.box = QComboBox()
        self.box.setAccessibleName("Pretend VPN")
        self.box.setToolTip("With only one center in reach, a transfer travels in loads.")
        self.box.addItems(list(networks))
        self.box.currentTextChanged.connect(lambda name: networks[name]())
        layout = row(ElidedLabel("Pretend VPN"), self.box, spacing=8)
        layout.insertStretch(0)
        layout.setContentsMargins(0, 0, 6, 0)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
