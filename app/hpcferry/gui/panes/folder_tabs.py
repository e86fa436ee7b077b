"""A pane's tabs. Each tab has its own folder and its own history for Back and Forward."""

from dataclasses import dataclass, field

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTabBar

from hpcferry.gui.panes.navigator import Navigator
from hpcferry.gui.widgets import icon_button, tooltip, without_mnemonics
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown

MAX_TABS = 30


@dataclass(eq=False)
class _Tab:
    place: Location | None
    history: list[Location] = field(default_factory=list)
    ahead: list[Location] = field(default_factory=list)


class FolderTabs(QTabBar):
    """The tab bar of a pane. It is visible only while there are two or more tabs."""

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(autoHide=True, expanding=False, documentMode=True)
        self._navigator = navigator
        self._tabs = [_Tab(None, navigator.history, navigator.ahead)]
        self._current = self._tabs[0]
        self.setAccessibleName("Tabs")
        self.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.addTab("")
        self.currentChanged.connect(self._tab_changed)
        navigator.changed.connect(self._moved)

    def tabInserted(self, index: int) -> None:
        tab = self._tabs[index]
        button = icon_button("close", "Close this tab", lambda: self.close_tab(self._tabs.index(tab)))
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        button.setFixedSize(18, 18)
        self.setTabButton(index, QTabBar.ButtonPosition.RightSide, button)

    def _moved(self) -> None:
        if self._navigator.here and not self._navigator.pending_location:
            self._current.place = self._navigator.here
            self._label(self._tabs.index(self._current))

    def _label(self, index: int) -> None:
        if place := self._tabs[index].place:
            name = shown(paths.basename(place.path) or place.path)
            self.setTabText(index, without_mnemonics(f"{place.site}: {name}" if place.site else name))
            self.setTabToolTip(index, tooltip(str(place)))

    def _insert(self, index: int, place: Location) -> None:
        self._tabs.insert(index, _Tab(place))
        self.insertTab(index, "")
        self._label(index)

    def open_tab(self, place: Location) -> None:
        if self.count() < MAX_TABS:
            index = self.currentIndex() + 1
            self._insert(index, place)
            self.setCurrentIndex(index)

    def close_tab(self, index: int) -> None:
        if self.count() > 1:
            del self._tabs[index]
            self.removeTab(index)

    def step(self, by: int) -> None:
        self.setCurrentIndex((self.currentIndex() + by) % self.count())

    def _tab_changed(self, index: int) -> None:
        if (tab := self._tabs[index]) is not self._current:
            self._current = tab
            self._navigator.switch_tab(tab.place, tab.history, tab.ahead)

    def saved(self) -> list[list[str | None] | None]:
        """Returns the site and path of each tab. The current tab is None, because the pane saves that folder."""
        return [
            [tab.place.site, tab.place.path.decode("latin-1")] if tab.place and tab is not self._current else None
            for tab in self._tabs
            if tab is self._current or tab.place
        ]

    def restore(self, saved: object) -> None:
        index = 0
        saved_tabs = saved[:MAX_TABS] if isinstance(saved, list) else []
        for saved_tab in saved_tabs:
            match saved_tab:
                case None:
                    index = self.count()
                case [str() | None as site, str(path)]:
                    self._insert(index, Location(site, path.encode("latin-1", "replace")))
                    index += 1
