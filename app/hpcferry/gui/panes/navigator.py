"""Opens folders for a pane, and tracks the current folder, the folder being opened, and the history."""

import dataclasses
import enum
from concurrent.futures import Future

from PySide6.QtCore import QObject, Signal

from hpcferry.gui.bridge import Bridge
from hpcferry.model.errors import FerryError, FileError
from hpcferry.model.events import Listing, SiteState
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location

HOME = b"~"


class Way(enum.Enum):
    """How a folder is reached. It decides where in the history the folder before it goes."""

    NEW = enum.auto()
    BACK = enum.auto()
    FORWARD = enum.auto()


class Navigator(QObject):
    changed = Signal()
    arrived = Signal(object, bool, object)  # the Listing, whether it is another folder, and a name to select
    failed = Signal(object, object)  # the FerryError, and the Location that was wanted

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self.here: Location | None = None
        self.pending_location: Location | None = None
        self.offline: Listing | None = None  # the displayed listing, if it is a remembered copy and not live
        self.is_partial = False  # true while only the first rows of a very large folder are displayed
        self.history: list[Location] = []
        self.ahead: list[Location] = []  # the folders that Forward leads to, the nearest last
        self._pending: Future[Listing] | None = None
        self._stale = False  # true if the folder may have changed while a listing was pending

    def open(
        self,
        location: Location,
        select: bytes | None = None,
        *,
        way: Way = Way.NEW,
        or_home: bool = False,
        retry_site: bool = False,
    ) -> None:
        """Starts to list `location`. The signal `arrived` or `failed` reports the result.

        With `or_home`, the site's home folder is opened instead if the folder is gone. A site that was unreachable is
        contacted again only with `retry_site`.
        """
        self.stop()
        try_site = retry_site or not (self.offline and self.offline.location.site == location.site)

        def done(listing: Listing) -> None:
            if self._pending is not future:
                return
            before = self.here
            self.here = listing.location
            self.offline = listing if listing.offline else None
            if before and before != self.here:
                self._remember(before, way)
            self.is_partial = listing.partial
            self.arrived.emit(listing, before != self.here, select)
            if listing.partial:
                self.changed.emit()
            else:
                self._finish()

        def failed(error: FerryError) -> None:
            if self._pending is not future:
                return
            if or_home and isinstance(error, FileError) and location.path != HOME:
                self.open(Location(location.site, HOME))
            else:
                self._stale = False
                self._finish()
                self.failed.emit(error, location)

        early = None if location == self.here and not self.is_partial else self._bridge.relayed(done)
        future = self._pending = self._bridge.when(
            self._bridge.engine.list_or_recall(location, try_site=try_site, early=early), done, failed
        )
        self.pending_location = location
        self.changed.emit()

    def _remember(self, left: Location, way: Way) -> None:
        (self.ahead if way is Way.BACK else self.history).append(left)
        if way is Way.NEW:
            self.ahead.clear()

    def _finish(self) -> None:
        self._pending = self.pending_location = None
        self.changed.emit()
        if self._stale:
            self._stale = False
            self.auto_refresh()

    def stop(self) -> None:
        if self._pending:
            self._pending.cancel()
            self._stale = False
            self._finish()

    def leave(self) -> None:
        self.stop()
        if self.here:
            self._remember(self.here, Way.NEW)
        self.here = self.offline = None
        self.changed.emit()

    def switch_tab(self, place: Location | None, history: list[Location], ahead: list[Location]) -> None:
        """Switches to the folder and the history of another tab.

        The current folder is cleared first. It must not stay visible if the new tab's folder cannot be reached.
        """
        self.stop()
        self.here = None
        self.history = history
        self.ahead = ahead
        if place:
            self.open(place, or_home=True)
        else:
            self.changed.emit()

    def open_site(self, site: str | None) -> None:
        """Opens the folder that this pane last showed at the site, or else the site's home folder."""
        visited = [place for place in (*self.history, self.here) if place and place.site == site]
        self.open(visited[-1] if visited else Location(site, HOME), or_home=True, retry_site=True)

    def back(self) -> None:
        if self.history:
            self.open(self.history.pop(), way=Way.BACK)

    def forward(self) -> None:
        if self.ahead:
            self.open(self.ahead.pop(), way=Way.FORWARD)

    def up(self) -> None:
        if self.here:
            parent, name = paths.split(self.here.path)
            self.open(Location(self.here.site, parent), name)

    def refresh(self, select: bytes | None = None) -> None:
        if self.here:
            self.open(self.here, select, retry_site=True)

    def go_offline(self, shown: Listing | None) -> None:
        """Marks the displayed listing as offline, after the connection to its site was lost."""
        if shown and not self.offline:
            self.offline = dataclasses.replace(shown, offline=True)

    def site_changed(self, site: str, state: SiteState) -> None:
        if self.here and self.here.site == site and self.offline and state is SiteState.CONNECTED:
            self.auto_refresh()

    def auto_refresh(self) -> None:
        """Refreshes the folder without a request from the user.

        This never starts a login, and never cancels a listing that the user asked for.
        """
        if self._pending:
            self._stale = True
        elif self.here and (not self.here.site or self._bridge.state_of(self.here.site) is SiteState.CONNECTED):
            self.refresh()
