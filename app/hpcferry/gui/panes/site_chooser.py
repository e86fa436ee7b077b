"""The list of sites at the top of a pane, and whether the chosen one is connected."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QWidget

from hpcferry.gui import look
from hpcferry.gui.widgets import Chooser, ElidedLabel, Symbol, row
from hpcferry.model.events import SiteState
from hpcferry.wording.logins import until_text

_DOTS = {
    SiteState.CONNECTED: ("circle", look.good),
    SiteState.CONNECTING: ("circle", look.caution),
    SiteState.DISCONNECTED: ("circle-outline", look.muted),
}


class SiteChooser(QWidget):
    chosen = Signal(object)  # a site, or None for this computer
    other_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._sites: list[str | None] = [None]
        self.box = Chooser()
        self.box.setAccessibleName("Site")
        self.box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.box.setMinimumContentsLength(16)
        self.box.setMaxVisibleItems(20)
        self.box.activated.connect(self._activated)
        self._dot = Symbol(10)
        self.state = ElidedLabel(color=look.muted)
        self.setLayout(row(self.box, self._dot, self.state, grow=self.state))
        self.set_sites([], lambda site: "server")

    def set_sites(self, sites: list[str], icon_of: Callable[[str], str]) -> None:
        self._icon_of = icon_of
        self._sites = [None, *sites]
        self.box.clear()
        self.box.addItem(look.icon("laptop"), "This computer")
        for site in sites:
            self.box.addItem(look.icon(icon_of(site)), site)
        self.box.addItem(look.icon("plus"), "Connect to a center…")

    def show_site(self, site: str | None, state: SiteState | None, vpn: str = "", until: float | None = None) -> None:
        """`until` is when the site's login ends, if `hpcferry login` keeps it."""
        if site not in self._sites:
            self.set_sites([name for name in (*self._sites, site) if name], self._icon_of)
        self.box.setCurrentIndex(self._sites.index(site))
        self._show_state(state)
        if vpn and state is SiteState.DISCONNECTED:
            self.state.setText("needs its VPN")
        elif until and state is SiteState.CONNECTED:
            self.state.setText(f"connected until {until_text(until)}")

    def show_nothing(self) -> None:
        self.box.setCurrentIndex(len(self._sites))
        self._show_state(None)

    def _show_state(self, state: SiteState | None) -> None:
        self._dot.setVisible(state is not None)
        self.state.setText(state.value if state else "")
        if state:
            self._dot.set_icon(look.icon(*_DOTS[state]))

    def _activated(self, index: int) -> None:
        if index < len(self._sites):
            self.chosen.emit(self._sites[index])
        else:
            self.other_wanted.emit()
