"""The drop-down list that switches between simulated VPNs in the demo."""

from collections.abc import Callable, Mapping

from PySide6.QtWidgets import QComboBox, QSizePolicy, QWidget

from hpcferry.gui.widgets import ElidedLabel, row

# Maps the name of each network to a function that connects to it. The first network is connected at the start.
PretendNetworks = Mapping[str, Callable[[], None]]


class PretendVpn(QWidget):
    def __init__(self, networks: PretendNetworks) -> None:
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
