"""Where a pane is, where it is going, and where it has been."""

import dataclasses
from concurrent.futures import Future

from PySide6.QtCore import QObject, Signal

from hpcferry.gui.bridge import Bridge
from hpcferry.model.errors import FerryError, FileError
from hpcferry.model.events import Listing, SiteState
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location

HOME = b"~"


class Navigator(QObject):
    changed = Signal()
    arrived = Signal(object, bool, object)  # the Listing, whether it is another folder, and a name to select
    failed = Signal(object, object)  # the FerryError, and the Location that was wanted

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self.here: Location | None = None
        self.heading_for: Location | None = None
        self.offline: Listing | None = None  # what is on show, if that is from memory
        self.is_partial = False  # only the first of very many rows are on show
        self.history: list[Location] = []
        self._pending: Future[Listing] | None = None
        self._stale = False  # something changed while a listing was on its way

    def open(
        self,
        location: Location,
        select: bytes | None = None,
        *,
        back: bool = False,
        or_home: bool = False,
        insist: bool = False,
    ) -> None:
        """With `or_home`, a folder that is gone leads to the site's home folder. A site that was out of reach is tried
        again only if one does `insist`.
        """
        self.stop()
        try_site = insist or not (self.offline and self.offline.location.site == location.site)

        def done(listing: Listing) -> None:
            if self._pending is not future:
                return
            before, self.here = self.here, listing.location
            self.offline = listing if listing.offline else None
            if before and before != self.here and not back:
                self.history.append(before)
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
        self.heading_for = location
        self.changed.emit()

    def _finish(self) -> None:
        self._pending = self.heading_for = None
        self.changed.emit()
        if self._stale:
            self._stale = False
            self.catch_up()

    def stop(self) -> None:
        if self._pending:
            self._pending.cancel()
            self._stale = False
            self._finish()

    def leave(self) -> None:
        self.stop()
        if self.here:
            self.history.append(self.here)
        self.here = self.offline = None
        self.changed.emit()

    def turn_to(self, place: Location | None, history: list[Location]) -> None:
        """Another tab's. If its place cannot be reached, the folder of the tab before must not stay on show."""
        self.stop()
        self.here, self.history = None, history
        if place:
            self.open(place, or_home=True)
        else:
            self.changed.emit()

    def open_site(self, site: str | None) -> None:
        """At the folder where this pane last was there."""
        visited = [place for place in (*self.history, self.here) if place and place.site == site]
        self.open(visited[-1] if visited else Location(site, HOME), or_home=True, insist=True)

    def back(self) -> None:
        if self.history:
            self.open(self.history.pop(), back=True)

    def up(self) -> None:
        if self.here:
            parent, name = paths.split(self.here.path)
            self.open(Location(self.here.site, parent), name)

    def refresh(self, select: bytes | None = None) -> None:
        if self.here:
            self.open(self.here, select, insist=True)

    def go_offline(self, shown: Listing | None) -> None:
        """The site was lost, and what is on show is all that is known."""
        if shown and not self.offline:
            self.offline = dataclasses.replace(shown, offline=True)

    def site_changed(self, site: str, state: SiteState) -> None:
        if self.here and self.here.site == site and self.offline and state is SiteState.CONNECTED:
            self.catch_up()

    def catch_up(self) -> None:
        """Refresh unasked. That never starts a login, and never takes the place of what the user asked for."""
        if self._pending:
            self._stale = True
        elif self.here and (not self.here.site or self._bridge.state_of(self.here.site) is SiteState.CONNECTED):
            self.refresh()
