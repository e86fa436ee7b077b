"""The star button in a pane. Its menu lists the site's bookmarks and storage areas, and adds or removes a bookmark."""

import functools

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QToolButton

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.widgets import without_mnemonics
from hpcferry.model.events import SiteState
from hpcferry.model.files.locations import Location
from hpcferry.model.sites.storage import Area
from hpcferry.model.text import shown


class BookmarkButton(QToolButton):
    chosen = Signal(object)  # a path
    toggle_wanted = Signal(object, bool)  # a Location, and whether it is to be a bookmark

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._here: Location | None = None
        self._bookmarks: list[bytes] = []
        self.choices = QMenu(self)
        self.setIconSize(QSize(18, 18))
        self.setAutoRaise(True)
        self.setToolTip("Bookmarks and storage areas")
        self.setAccessibleName("Bookmarks")
        self.clicked.connect(self._pop_up)

    def show_place(self, here: Location | None, bookmarks: list[bytes]) -> None:
        self._here = here
        self._bookmarks = bookmarks
        marked = here is not None and here.path in self._bookmarks
        self.setIcon(look.icon("star", look.accent) if marked else look.icon("star-outline"))
        self.setVisible(bool(here and here.site))

    def _pop_up(self) -> None:
        if not (here := self._here):
            return
        self.choices.clear()
        for path in self._bookmarks:
            text = self.fontMetrics().elidedText(shown(path), Qt.TextElideMode.ElideMiddle, 500)
            action = self.choices.addAction(look.icon("folder", look.accent), without_mnemonics(text))
            action.triggered.connect(lambda _=False, path=path: self.chosen.emit(path))
        self.choices.addSeparator()
        wanted = here.path not in self._bookmarks
        toggle = self.choices.addAction("&Bookmark this folder" if wanted else "&Remove this bookmark")
        toggle.triggered.connect(lambda: self.toggle_wanted.emit(here, wanted))
        self.choices.popup(self.mapToGlobal(self.rect().bottomLeft()))
        if here.site and self._bridge.state_of(here.site) is SiteState.CONNECTED:
            self.choices.addSeparator()
            waiting = self.choices.addAction("Looking for your storage areas…")
            waiting.setEnabled(False)
            finding = self._bridge.engine.migration.areas(here.site)
            show = functools.partial(self._add_areas, waiting)
            self._bridge.when(
                finding, show, lambda error: waiting.setText(without_mnemonics(error.message)), owner=waiting
            )

    def _add_areas(self, waiting: QAction, areas: list[Area]) -> None:
        for area in areas:
            icon = look.icon("folder-clock-outline", look.caution) if area.is_purged else look.icon("harddisk")
            action = self.choices.addAction(icon, without_mnemonics(f"{area.label}\t{shown(area.place.path)}"))
            action.setEnabled(not area.problem)
            action.triggered.connect(lambda _=False, path=area.place.path: self.chosen.emit(path))
        self.choices.removeAction(waiting)
        if self.choices.isVisible():
            # The menu has grown and may now extend past the edge of the screen, so it is positioned again.
            self.choices.popup(self.mapToGlobal(self.rect().bottomLeft()))
