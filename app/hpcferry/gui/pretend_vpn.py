"""The drop-down list that switches between simulated VPNs in the demo."""

from collections.abc import Callable, Mapping

from PySide6.QtWidgets import QComboBox, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.widgets import ElidedLabel

# Maps the name of each network to a function that connects to it. The first network is connected at the start.
PretendNetworks = Mapping[str, Callable[[], None]]


class PretendVpn(QWidget):
    def __init__(self, networks: PretendNetworks) -> None:
        super().__init__()
        self.box = QComboBox()
        self.box.setAccessibleName("Simulated VPN")
        self.box.setToolTip("Choose one center only, to practise a transfer between two VPNs.")
        self.box.addItems(list(networks))
        self.box.currentTextChanged.connect(lambda name: networks[name]())
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 0, 6, look.GAP)
        layout.addWidget(ElidedLabel("Simulated VPN (demo only)", look.muted))
        layout.addWidget(self.box)
