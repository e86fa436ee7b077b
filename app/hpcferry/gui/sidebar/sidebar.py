"""The sidebar itself: a list of places, and the buttons below it."""

from collections.abc import Iterator, Mapping, Sequence

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QMenu, QPushButton, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.commands import Command
from hpcferry.gui.panes.navigator import HOME
from hpcferry.gui.sidebar.areas import KnownAreas
from hpcferry.gui.sidebar.rows import ROW_ROLE, Row, RowDelegate, RowKind, area_row
from hpcferry.gui.sites.directory import STATE_COLORS, KnownSites
from hpcferry.gui.widgets import ElidedLabel, icon_button, row, tooltip
from hpcferry.model.events import Event, SiteChanged, SiteState
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown
from hpcferry.system.disks import disks
from hpcferry.wording.sites import connection_text, site_title

_KINDS = {"s3": "S3", "webdav": "WebDAV"}
_BUTTONS = {
    Command.MIGRATE: ("Migrate an account…", "truck-outline"),
    Command.SETTINGS: ("Settings", "cog-outline"),
    Command.MANUAL: ("Help", "help-circle-outline"),
}


class _PlaceList(QListWidget):
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space) and self.currentItem():
            self.itemClicked.emit(self.currentItem())
        else:
            super().keyPressEvent(event)


class Sidebar(QWidget):
    # The arguments are a Row, and the number of a pane or None for the active pane.
    open_wanted = Signal(object, object)
    edit_wanted = Signal(str)
    test_wanted = Signal(str)

    def __init__(
        self, bridge: Bridge, directory: KnownSites, commands: Mapping[Command, QAction], extra: QWidget | None
    ) -> None:
        super().__init__()
        self._bridge = bridge
        self._directory = directory
        self._open_places: Sequence[Location] = ()
        self._tried: set[str] = set()
        self._disks = disks()
        self.rows: list[Row] = []
        self.areas = KnownAreas(bridge, self)
        self.menu = QMenu(self)
        self.places = _PlaceList()
        self.places.setObjectName("sidebar")
        self.places.setMouseTracking(True)
        self.places.setAccessibleName("Places")
        self.places.setItemDelegate(RowDelegate(self))
        self.places.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.places.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.places.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.places.itemClicked.connect(lambda item: self._choose(item.data(ROW_ROLE), None))
        self.places.customContextMenuRequested.connect(self._show_menu)
        self._lay_out(commands, extra)
        directory.changed.connect(self._refresh)
        self.areas.changed.connect(self._refresh)
        bridge.happened.connect(self._happened)
        timer = QTimer(self)
        timer.timeout.connect(self._look_for_disks)
        timer.start(2000)
        self._refresh()

    def _lay_out(self, commands: Mapping[Command, QAction], extra: QWidget | None) -> None:
        title = ElidedLabel("Places", look.muted)
        top = row(title, icon_button("plus", "Add a site", commands[Command.NEW_SITE].trigger), grow=title)
        top.setContentsMargins(6, 0, 0, 0)
        column = QVBoxLayout(self)
        column.setContentsMargins(look.GAP, look.GAP, look.GAP, look.GAP)
        column.setSpacing(2)
        column.addLayout(top)
        column.addWidget(self.places, 1)
        column.addSpacing(look.GAP)
        if extra:
            column.addWidget(extra)
        for command, (text, icon) in _BUTTONS.items():
            button = QPushButton(look.icon(icon), f" {text}", flat=True, autoDefault=True)
            button.setObjectName("link")
            button.setToolTip(commands[command].toolTip())
            button.clicked.connect(lambda _=False, action=commands[command]: action.trigger())
            column.addWidget(button)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("A site's name needs its VPN") + 64)

    def mark_open(self, places: Sequence[Location]) -> None:
        if places != self._open_places:
            self._open_places = places
            self._refresh()

    def take_focus(self) -> None:
        self.places.setCurrentRow(max(0, self.places.currentRow()))
        self.places.setFocus()

    def _happened(self, event: Event) -> None:
        if isinstance(event, SiteChanged):
            self._tried.add(event.site)
            self._refresh()

    def _look_for_disks(self) -> None:
        if (found := disks()) != self._disks:
            self._disks = found
            self._refresh()

    def _refresh(self) -> None:
        rows = [line for site in (None, *self._directory.names) for line in self._rows_of(site)]
        if rows == self.rows:
            return
        current = self.rows[number] if (number := self.places.currentRow()) >= 0 else None
        scrolled = self.places.verticalScrollBar().value()
        self.rows = rows
        self.places.clear()
        for line in rows:
            item = QListWidgetItem(line.name)
            item.setData(ROW_ROLE, line)
            item.setData(Qt.ItemDataRole.AccessibleTextRole, line.spoken)
            item.setToolTip(tooltip(line.hint or line.spoken).replace("\n", "<br>"))
            self.places.addItem(item)
            if current and (line.kind, line.place) == (current.kind, current.place):
                self.places.setCurrentItem(item)
        self.places.doItemsLayout()
        self.places.verticalScrollBar().setValue(scrolled)

    def _rows_of(self, site: str | None) -> Iterator[Row]:
        here = [place.path for place in self._open_places if place.site == site]
        home, color = Location(site, HOME), self._directory.color_of(site)
        if not site:
            yield Row(RowKind.SITE, home, site_title(None), color, "laptop", is_open=bool(here))
            for name, top in self._disks.items():
                yield Row(RowKind.FOLDER, Location.local(top), shown(name), color, "harddisk", hint=shown(top))
            return
        uses = self.areas.of_site.get(site, [])
        tops = {use.area.place.path for use in uses}
        open_tops = {next((top for top in reversed(paths.lineage(path)) if top in tops), None) for path in here}
        icon = self._directory.icon_of(site)
        yield Row(RowKind.SITE, home, site, color, icon, *self._state_of(site), is_open=None in open_tops)
        for use in uses:
            yield area_row(use, color, is_open=use.area.place.path in open_tops)
        for path in self._directory.bookmarks_of(site) if here or uses else ():
            name = shown(paths.basename(path) or path)
            yield Row(RowKind.FOLDER, Location(site, path), name, color, "star-outline", hint=shown(path))
        if site not in self.areas.of_site and self._bridge.state_of(site) is SiteState.CONNECTED:
            text = "Looking for areas…" if site in self.areas.looking else "Show storage areas"
            yield Row(RowKind.FIND_AREAS, home, text, color)

    def _state_of(self, site: str) -> tuple[str, look.Color]:
        state, saved = self._bridge.state_of(site), self._directory.saved.get(site)
        vpn = saved.vpn if saved else ""
        if site in self._tried:
            return connection_text(state, vpn), STATE_COLORS[state]
        return "uses a VPN" if vpn else _KINDS.get(saved.kind if saved else "", ""), look.muted

    def _choose(self, line: Row, pane: int | None) -> None:
        site = line.place.site
        if site and line.kind is RowKind.FIND_AREAS:
            self.areas.look(site, asked=True)
            return
        self.open_wanted.emit(line, pane)
        if site:
            self.areas.look_soon(site)

    def _show_menu(self, point: QPoint) -> None:
        line: Row | None = item.data(ROW_ROLE) if (item := self.places.itemAt(point)) else None
        if not line or line.kind is RowKind.FIND_AREAS:
            return
        self.menu.clear()
        self.menu.addAction("Open in the &left pane", lambda: self._choose(line, 0))
        self.menu.addAction("Open in the &right pane", lambda: self._choose(line, 1))
        if site := line.place.site:
            self.menu.addSeparator()
            self.menu.addAction("Refresh the storage &areas", lambda: self.areas.look(site, asked=True))
            self.menu.addAction("&Test connection…", lambda: self.test_wanted.emit(site))
            self.menu.addAction("&Edit site…", lambda: self.edit_wanted.emit(site))
        self.menu.popup(self.places.viewport().mapToGlobal(point))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), look.side())
            painter.fillRect(0, self.places.geometry().bottom() + 1, self.width(), 1, look.line())
            painter.fillRect(self.width() - 1, 0, 1, self.height(), look.line())
