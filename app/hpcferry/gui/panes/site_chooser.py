"""The colored label at the top of a pane, which opens the list of sites."""

from PySide6.QtCore import QRect, QSize, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy

from hpcferry.gui import look
from hpcferry.gui.painting import chip_width, paint_chip
from hpcferry.gui.sites.directory import STATE_COLORS, KnownSites
from hpcferry.gui.widgets import Chooser, ElidedLabel, bold, tooltip
from hpcferry.model.events import SiteState
from hpcferry.wording.sites import connection_text, site_title

_ARROW = 14
_OTHER_SITE = "Connect…"


class SiteChooser(Chooser):
    """`state` says whether the site is connected. The pane places that label."""

    chosen = Signal(object)  # a site, or None for this computer
    other_wanted = Signal()

    def __init__(self, directory: KnownSites) -> None:
        super().__init__()
        self._directory = directory
        self._sites: list[str | None] = [None]
        self.color: look.Color = look.muted
        self.state = ElidedLabel(color=look.muted)
        self.setAccessibleName("Site")
        self.setMaxVisibleItems(20)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setFont(bold(self.font()))
        self.activated.connect(self._activated)
        self.set_sites([])

    def set_sites(self, sites: list[str]) -> None:
        self._sites = [None, *sites]
        self.clear()
        self.addItem(look.icon("laptop"), site_title(None))
        for site in sites:
            self.addItem(self._directory.colored_icon(site), site)
        self.addItem(look.icon("plus"), _OTHER_SITE)
        self.view().setMinimumWidth(min(400, self.view().sizeHintForColumn(0) + 40))

    def show_site(self, site: str | None, state: SiteState | None, vpn: str = "", until: float | None = None) -> None:
        """`until` is when the site's login ends, if `hpcferry login` keeps it."""
        if site not in self._sites:
            self.set_sites([name for name in (*self._sites, site) if name])
        text = connection_text(state, vpn, until) if state else ""
        self.state.color = STATE_COLORS[state] if state else look.muted
        self._show(self._sites.index(site), self._directory.color_of(site), text)

    def show_nothing(self) -> None:
        self._show(len(self._sites), look.muted, "")

    def _show(self, index: int, color: look.Color, state: str) -> None:
        self.color = color
        self.state.setText(state)
        self.setCurrentIndex(index)
        self.setToolTip(tooltip(f"{self.currentText()}. Click to choose another site."))
        self.updateGeometry()
        self.update()

    def _activated(self, index: int) -> None:
        if index < len(self._sites):
            self.chosen.emit(self._sites[index])
        else:
            self.other_wanted.emit()

    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        return QSize(chip_width(metrics, self.currentText()) + _ARROW, metrics.height() + 8)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_chip(painter, self.rect(), self.currentText(), self.color(), _ARROW)
            arrow = QRect(self.width() - _ARROW - 6, 0, _ARROW, self.height())
            look.icon("chevron-down", self.color).paint(painter, arrow)
            if self.hasFocus():
                radius = self.height() / 2 - 1
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(look.accent(), 2))
                painter.drawRoundedRect(self.rect().adjusted(1, 1, -1, -1), radius, radius)
