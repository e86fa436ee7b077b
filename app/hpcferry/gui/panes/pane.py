"""One pane: a site, a folder there, and what is selected in it."""

import dataclasses
import time
from concurrent.futures import Future
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QAction, QPainter, QPaintEvent
from PySide6.QtWidgets import QLineEdit, QStackedLayout, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.panes.bookmark_button import BookmarkButton
from hpcferry.gui.panes.connect_page import ConnectPage, WaitingPage
from hpcferry.gui.panes.drag_table import DragTable
from hpcferry.gui.panes.folder_model import COLUMNS
from hpcferry.gui.panes.folder_tabs import FolderTabs
from hpcferry.gui.panes.navigator import Navigator
from hpcferry.gui.panes.path_bar import PathBar
from hpcferry.gui.panes.path_completion import PathCompletion
from hpcferry.gui.panes.site_chooser import SiteChooser
from hpcferry.gui.panes.summary import placeholder_text, summary_text
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.sites.logins import KnownLogins
from hpcferry.gui.widgets import ElidedLabel, busy_bar, icon_button, ignore_height_of_hidden_pages, link_button, row
from hpcferry.model.errors import BadInput, ConnectError, FerryError, LoginFailed
from hpcferry.model.events import Event, Listing, SiteChanged, SiteState
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, LinkTarget, Unreadable
from hpcferry.model.files.locations import Location, SiteName
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.site import Site
from hpcferry.model.text import shown, size_text

_DRAG_HINT = "To download, drop the files outside this window."


class Pane(QWidget):
    changed = Signal()
    file_opened = Signal(object, object)  # the file's Location and its Entry

    def __init__(self, bridge: Bridge, directory: KnownSites, logins: KnownLogins, name: str) -> None:
        super().__init__()
        self._bridge = bridge
        self._directory = directory
        self._logins = logins
        self._failed_site: str | None = None
        self._listing: Listing | None = None
        self._active = False
        self._activity = ""
        self._unreached: Location | None = None  # the folder restored at startup, while its site has not answered
        self.setAccessibleName(name)
        self.navigator = Navigator(bridge)
        self.tabs = FolderTabs(self.navigator)
        self.folder_tasks: list[Future[Any]] = []  # these are cancelled when the pane leaves the folder
        self.chooser = SiteChooser(directory)
        self.path_bar = PathBar()
        self.completion = PathCompletion(self.path_bar.field, bridge, lambda: self.location)
        self.messages = MessageBar(narrow=True)
        self.table = DragTable(bridge.engine.desktop.fetch_copies)
        self.table.setAccessibleName(f"Files in the {name.lower()}")
        self.connect_page = ConnectPage()
        self.waiting_page = WaitingPage(self.navigator.stop)
        self.back_button = icon_button("chevron-left", "Back", self.navigator.back)
        self.forward_button = icon_button("chevron-right", "Forward", self.navigator.forward)
        self.up_button = icon_button("arrow-up", "Up one folder", self.navigator.up)
        self.hidden_button = icon_button("eye-outline", "Show hidden files", self._apply_hidden)
        self.hidden_button.setCheckable(True)
        self.bookmark_button = BookmarkButton(bridge)
        self.filter = self._make_filter()
        self.filter_button = icon_button("filter-variant", "Filter this folder by name", self._toggle_filter)
        self.stop_button = link_button("Stop", self.navigator.stop)
        self.summary = ElidedLabel(color=look.muted)
        self.free_space = ElidedLabel(color=look.muted)
        self._slow_listing_timer = QTimer(self, singleShot=True, interval=400)  # a quick listing shows no message
        self._opening: Location | None = None  # the folder whose listing is slow; the old rows stay meanwhile
        self._lay_out()
        self._wire_up()
        self._show_state()

    def _make_filter(self) -> QLineEdit:
        field = QLineEdit()
        field.setPlaceholderText("Show only names with this text, or a pattern such as *.nc")
        field.setAccessibleName("Filter")
        field.setClearButtonEnabled(True)
        field.hide()
        field.addAction(look.icon("magnify", look.muted), QLineEdit.ActionPosition.LeadingPosition)
        escape = QAction(field)
        escape.setShortcut(Qt.Key.Key_Escape)
        escape.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        escape.triggered.connect(self._close_filter)
        QWidget.addAction(field, escape)
        return field

    def _lay_out(self) -> None:
        self._pages = QStackedLayout()
        for page in (self.connect_page, self.waiting_page, self.table):
            self._pages.addWidget(page)
        ignore_height_of_hidden_pages(self._pages)
        self._busy_bar = busy_bar()
        self._busy_bar.hide()
        self.stop_button.hide()
        steps = self.back_button, self.forward_button, self.up_button
        top = row(*steps, self.chooser, self.path_bar, self.filter_button, self.bookmark_button, grow=self.path_bar)
        top.setSpacing(2)
        bottom = self._busy_bar, self.stop_button, self.summary, self.chooser.state, self.free_space, self.hidden_button
        layout = QVBoxLayout(self)
        layout.setContentsMargins(look.GAP, look.MARGIN, look.GAP, 2)
        layout.setSpacing(4)
        layout.addWidget(self.tabs)
        layout.addLayout(top)
        layout.addWidget(self.filter)
        layout.addLayout(self._pages, 1)
        layout.addWidget(self.messages)  # below the rows, so that they stay where the user is about to click
        layout.addLayout(row(*bottom, grow=self.summary, spacing=look.MARGIN))

    def _wire_up(self) -> None:
        navigator = self.navigator
        navigator.changed.connect(self._show_state)
        navigator.arrived.connect(self._arrived)
        navigator.failed.connect(self._failed)
        self._slow_listing_timer.timeout.connect(lambda: self._show_opening(navigator.pending_location))
        self._bridge.happened.connect(self._happened)
        self.chooser.chosen.connect(navigator.open_site)
        self.chooser.other_wanted.connect(self._offer_to_connect)
        self.connect_page.chosen.connect(self._connect_to)
        self._directory.changed.connect(self._list_sites)
        self._logins.changed.connect(self._show_site)
        self.bookmark_button.chosen.connect(self.open_path)
        self.bookmark_button.toggle_wanted.connect(self._set_bookmark)
        self.path_bar.chosen.connect(self.open_path)
        self.path_bar.typed.connect(self._open_typed)
        self.path_bar.left.connect(self.take_focus)
        self.table.opened.connect(self._open_entry)
        self.table.remote_drag_began.connect(lambda: self.show_briefly(_DRAG_HINT))
        self.table.back_wanted.connect(navigator.back)
        self.table.forward_wanted.connect(navigator.forward)
        self.table.selectionModel().selectionChanged.connect(self._summarize)
        self.table.folder.modelReset.connect(self._summarize)
        self.table.folder.dataChanged.connect(self._summarize)
        self.table.folder.arranging_changed.connect(self._summarize)
        self.table.folder.link_targets_wanted.connect(self._find_link_targets)
        self.tabs.currentChanged.connect(lambda _: self.changed.emit())
        self.filter.textChanged.connect(self._apply_filter)
        self.filter.returnPressed.connect(self.take_focus)

    @property
    def location(self) -> Location | None:
        """The folder that the pane displays, or None while it displays the connect page or the waiting page."""
        return self.navigator.here if self._pages.currentWidget() is self.table else None

    @property
    def site(self) -> str | None:
        """The site that this pane last tried to reach, or else the site that it displays."""
        place = self.navigator.pending_location or self.navigator.here
        return self._failed_site or (place.site if place else None)

    @property
    def saved_site(self) -> Site | None:
        """The settings of the site that the pane displays, if that is a saved site."""
        return self._directory.saved.get(self.location.site or "") if self.location else None

    @property
    def shows_buckets(self) -> bool:
        return bool(self.location and self._lists_buckets(self.location))

    def _lists_buckets(self, folder: Location) -> bool:
        site = self._directory.saved.get(folder.site or "")
        return bool(site and site.has_buckets and folder.path == b"/")

    @property
    def _vpn(self) -> str:
        place = self.navigator.pending_location or self.navigator.here
        saved = self._directory.saved.get(place.site or "") if place else None
        return saved.vpn if saved else ""

    def _list_sites(self) -> None:
        self.chooser.set_sites(self._directory.names)
        self.connect_page.set_sites(self._directory.names, self._directory.colored_icon)
        self._show_state()

    def _set_bookmark(self, folder: Location, wanted: bool) -> None:
        work = self._bridge.engine.set_bookmark(folder, wanted)
        self._bridge.when(work, lambda _: self._directory.reload(), self.messages.show_error)

    def set_active(self, active: bool) -> None:
        self._active = active
        self.update()

    def show_activity(self, text: str) -> None:
        """Shows `text` instead of the summary line. An empty text brings the summary back."""
        self._activity = text
        self._summarize()

    def show_briefly(self, text: str) -> None:
        self.show_activity(text)
        QTimer.singleShot(5000, self, lambda: self.show_activity("") if self._activity == text else None)

    def explains_unreadable(self) -> bool:
        """Says why a selected entry cannot be changed from here, and returns whether there is such an entry.

        The name of an odd key is made up, so the store would answer that there is no such file.
        """
        unreadable = next((entry for entry in self.table.selected if isinstance(entry, Unreadable)), None)
        if unreadable:
            self.messages.show_warning(f"Nothing was changed. {unreadable.reason}")
        return unreadable is not None

    def refresh_and_select(self, place: Location | None) -> None:
        """Lists the folder again after a change, and selects `place` if it lies in this folder."""
        folder, name = paths.split(place.path) if place else (b"", b"")
        if place and self.location == Location(place.site, folder) and self._active:
            self.navigator.refresh(name)
        else:
            self.navigator.auto_refresh()

    def take_focus(self) -> None:
        page = self._pages.currentWidget() or self
        target = self.waiting_page.cancel if page is self.waiting_page else page
        target.setFocus()

    # Navigation

    def _offer_to_connect(self) -> None:
        self._unreached = None
        self.messages.hide()
        self.navigator.leave()
        self.take_focus()

    def _connect_to(self, text: str) -> None:
        try:
            self.navigator.open_site(str(SiteName.parse(text)))
        except BadInput as error:
            self.messages.show_error(error)

    def open_path(self, path: bytes) -> None:
        if here := self.location:
            self.navigator.open(Location(here.site, path))

    def _open_typed(self, text: str) -> None:
        try:
            if here := self.location:
                self.navigator.open(here.typed(text))
        except BadInput as error:
            self.messages.show_error(error)

    def _open_entry(self, entry: Entry) -> None:
        if (here := self.location) and entry.kind is Kind.LINK and not self.navigator.offline:
            self._open_link(here, entry.name)
        elif here and entry.kind in (Kind.FOLDER, Kind.LINK):
            self.navigator.open(here.child(entry.name))
        elif here and entry.kind is Kind.FILE and not self.navigator.offline:
            self.file_opened.emit(here.child(entry.name), entry)
        elif isinstance(entry, Unreadable):
            self.messages.show_warning(entry.reason)

    def _open_link(self, folder: Location, name: bytes) -> None:
        def look_at(real: Location) -> None:
            self._bridge.when(self._bridge.engine.look_up(real), open_target, self.messages.show_error)

        def open_target(target: Entry) -> None:
            if self.location == folder and target.kind is Kind.FILE:
                self.file_opened.emit(folder.child(name), target)
            elif self.location == folder:
                self.navigator.open(folder.child(name))

        self._bridge.when(self._bridge.engine.resolve(folder.child(name)), look_at, self.messages.show_error)

    def _find_link_targets(self, names: list[bytes]) -> None:
        def show(targets: dict[bytes, LinkTarget]) -> None:
            if self.location == here:
                self.table.folder.set_link_targets(targets)

        here = self.location
        if here and (not here.site or self._bridge.state_of(here.site) is SiteState.CONNECTED):
            self._bridge.when(self._bridge.engine.files.link_targets(here, names), show, lambda _: None, owner=self)

    def open_tab(self) -> None:
        """Opens a new tab on the selected folder, or else on the current folder."""
        if here := self.location:
            folders = [entry.name for entry in self.table.selected if entry.kind is Kind.FOLDER]
            self.tabs.open_tab(here.child(folders[0]) if len(folders) == 1 else here)

    def reveal(self, folder: Location, name: bytes) -> None:
        if name.startswith(b".") and not self.hidden_button.isChecked():
            self.hidden_button.click()
        self._close_filter()
        self.navigator.open(folder, name)

    def _arrived(self, listing: Listing, moved: bool, select: bytes | None) -> None:
        if moved or self._failed_site or (self._listing and self._listing.problem):
            self.messages.hide()
        self._unreached = self._failed_site = None
        if moved:
            self._close_filter()
            self.table.folder.totals.clear()
            while self.folder_tasks:
                self.folder_tasks.pop().cancel()
        if listing.problem:
            self.messages.show_error(listing.problem, ("Try again", self.navigator.refresh))
        self._listing = listing if listing.offline else dataclasses.replace(listing, entries=[], seen=time.time())
        self.table.location = listing.location
        self.table.folder.has_permissions = listing.has_permissions and not self._lists_buckets(listing.location)

        def when_shown() -> None:
            # A partial listing allows no selection, because "select all" would select only the first few entries.
            modes = self.table.SelectionMode
            self.table.setSelectionMode(modes.NoSelection if listing.partial else modes.ExtendedSelection)
            if moved or select:
                self.table.reset_view(select)

        self.table.folder.set_entries(listing.entries, is_other_folder=moved, when_shown=when_shown)
        self.path_bar.set_path(listing.location.path)
        self.free_space.setText("" if listing.free_space is None else f"{size_text(listing.free_space)} free")

    def _failed(self, error: FerryError, wanted: Location) -> None:
        def again() -> None:
            self.navigator.open(wanted, or_home=True)

        self._failed_site = error.site if isinstance(error, ConnectError) else None
        remedy = "Log in now" if isinstance(error, LoginFailed) and error.step is Step.LOGIN else "Try again"
        self.messages.show_error(error, (remedy, again) if self._failed_site else None)
        self.changed.emit()

    # Display

    def _happened(self, event: Event) -> None:
        if isinstance(event, SiteChanged):
            self.navigator.site_changed(event.site, event.state)
            here = self.location
            shows_this_site = here is not None and here.site == event.site
            if event.state is SiteState.DISCONNECTED and shows_this_site and self._vpn:
                self.navigator.go_offline(self._listing)
            self._show_state()

    def _show_site(self) -> None:
        place = self.navigator.pending_location or self.navigator.here
        if not place:
            self.chooser.show_nothing()
        elif site := place.site:
            self.chooser.show_site(site, self._bridge.state_of(site), self._vpn, self._logins.until(site))
        else:
            self.chooser.show_site(None, None)

    def _show_state(self) -> None:
        here = self.navigator.here
        goal = self.navigator.pending_location
        self._show_site()
        self.update()
        if goal and here and goal.site == here.site and goal != here and not self.navigator.is_partial:
            self._slow_listing_timer.start()
            return
        self._slow_listing_timer.stop()
        self._show_opening(None)
        if goal and (not here or goal.site != here.site):
            self.messages.hide()
            self.waiting_page.text.setText(f"Connecting to {goal.site}…" if goal.site else "Opening the folder…")
            self._show_page(self.waiting_page)
        else:
            self._show_page(self.table if here else self.connect_page)

    def _show_opening(self, folder: Location | None) -> None:
        if folder != self._opening:
            self._opening = folder
            self._busy_bar.setVisible(bool(folder))
            self.stop_button.setVisible(bool(folder))
            self._summarize()

    def _show_page(self, page: QWidget) -> None:
        if page is not self._pages.currentWidget():
            focus = self.window().focusWidget()
            self._pages.setCurrentWidget(page)
            if focus and self.isAncestorOf(focus):
                self.take_focus()
            elif focus:
                focus.setFocus()
        browsing = page is self.table
        for widget in (self.up_button, self.filter, self.filter_button, self.hidden_button):
            widget.setEnabled(browsing)
        self.back_button.setEnabled(bool(self.navigator.history))
        self.forward_button.setEnabled(bool(self.navigator.ahead))
        self.path_bar.setEnabled(browsing)
        if not browsing:
            self.path_bar.set_path(b"")
        elif self.navigator.here:
            self.path_bar.set_path(self.navigator.here.path)
        self.free_space.setVisible(browsing)
        here = self.location
        self.bookmark_button.show_place(here, self._directory.bookmarks_of(here.site if here else None))
        self._summarize()

    def _apply_hidden(self) -> None:
        self.table.folder.set_shows_hidden(self.hidden_button.isChecked())
        self._summarize()

    def open_filter(self) -> None:
        self.filter.show()
        self.filter.setFocus()

    def _close_filter(self) -> None:
        if self.filter.hasFocus():
            self.take_focus()
        self.filter.clear()
        self.filter.hide()

    def _toggle_filter(self) -> None:
        if self.filter.isHidden():
            self.open_filter()
        else:
            self._close_filter()

    def _apply_filter(self, text: str) -> None:
        if text:
            self.filter.show()  # a filter that hides files must always be in view
        self.table.folder.set_filter(text)
        self._summarize()

    def _summarize(self) -> None:
        folder = self.table.folder
        offline = self.navigator.offline
        self.summary.color = look.caution if offline else look.muted
        if not self.location:
            text = ""
        elif self._opening:
            text = f"Opening {shown(paths.basename(self._opening.path) or self._opening.path)}…"
        elif self._activity:
            text = self._activity
        elif self.navigator.is_partial:
            text = "This folder is very large. Only its first items are shown" + (
                ". Listing the rest…" if self.navigator.pending_location else ""
            )
        else:
            text = summary_text(folder, self.table.selected, offline, shows_buckets=self.shows_buckets)
        self.summary.setText(text)
        self.table.placeholder = placeholder_text(folder, offline, shows_buckets=self.shows_buckets)
        self.table.viewport().update()
        self.changed.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._active:
            with QPainter(self) as painter:
                painter.fillRect(0, 0, self.width(), 3, self.chooser.color())

    # Saving the pane's state for the next start

    def saved(self) -> dict[str, Any]:
        header = self.table.horizontalHeader()
        place = self.navigator.here or self._unreached
        return {
            "site": place.site if place else None,
            "path": place.path.decode("latin-1") if place else None,
            "tabs": self.tabs.saved(),
            "hidden": self.hidden_button.isChecked(),
            "owners": self.table.shows_owners,
            "sort": header.sortIndicatorSection(),
            "descending": header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder,
        }

    def restore(self, saved: object, default: Location | None) -> None:
        place = default
        match saved:
            case {"site": str() | None as site, "path": str() | None as path, "sort": int(column), **rest}:
                place = Location(site, path.encode("latin-1", "replace")) if path else None
                self.hidden_button.setChecked(bool(rest.get("hidden")))
                self._apply_hidden()
                self.table.show_owners(bool(rest.get("owners")))
                self.tabs.restore(rest.get("tabs"))
                order = Qt.SortOrder.DescendingOrder if rest.get("descending") else Qt.SortOrder.AscendingOrder
                self.table.sortByColumn(column % len(COLUMNS), order)
        if place:
            self._unreached = place
            self.navigator.open(place, or_home=True)
