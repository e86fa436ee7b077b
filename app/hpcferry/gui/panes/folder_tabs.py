"""A pane's tabs. Each keeps a place and the way back from it."""

from dataclasses import dataclass, field

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTabBar

from hpcferry.gui.panes.navigator import Navigator
from hpcferry.gui.widgets import icon_button, tooltip, without_mnemonics
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown

MOST_TABS = 30


@dataclass(eq=False)
class _Tab:
    place: Location | None
    history: list[Location] = field(default_factory=list)


class FolderTabs(QTabBar):
    """It shows only while there are several."""

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(autoHide=True, expanding=False, documentMode=True)
        self._navigator, self._tabs = navigator, [_Tab(None, navigator.history)]
        self._current = self._tabs[0]
        self.setAccessibleName("Tabs")
        self.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.addTab("")
        self.currentChanged.connect(self._turn)
        navigator.changed.connect(self._moved)

    def tabInserted(self, index: int) -> None:
        tab = self._tabs[index]
        button = icon_button("close", "Close this tab", lambda: self.close_tab(self._tabs.index(tab)))
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        button.setFixedSize(18, 18)
        self.setTabButton(index, QTabBar.ButtonPosition.RightSide, button)

    def _moved(self) -> None:
        if self._navigator.here and not self._navigator.heading_for:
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
        if self.count() < MOST_TABS:
            self._insert(index := self.currentIndex() + 1, place)
            self.setCurrentIndex(index)

    def close_tab(self, index: int) -> None:
        if self.count() > 1:
            del self._tabs[index]
            self.removeTab(index)

    def step(self, by: int) -> None:
        self.setCurrentIndex((self.currentIndex() + by) % self.count())

    def _turn(self, index: int) -> None:
        if (tab := self._tabs[index]) is not self._current:
            self._current = tab
            self._navigator.turn_to(tab.place, tab.history)

    def saved(self) -> list[list[str | None] | None]:
        """The current one, which the pane keeps itself, as None."""
        return [
            [tab.place.site, tab.place.path.decode("latin-1")] if tab.place and tab is not self._current else None
            for tab in self._tabs
            if tab is self._current or tab.place
        ]

    def restore(self, saved: object) -> None:
        index = 0
        for one in saved[:MOST_TABS] if isinstance(saved, list) else ():
            match one:
                case None:
                    index = self.count()
                case [str() | None as site, str(path)]:
                    self._insert(index, Location(site, path.encode("latin-1", "replace")))
                    index += 1
