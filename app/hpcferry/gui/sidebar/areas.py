"""Knows the storage areas of the sites that the user has opened from the sidebar.

Finding them touches every file system of an account. So that happens only after a click, and not at each login.
"""

import time

from PySide6.QtCore import QObject, Signal

from hpcferry.gui.bridge import Bridge
from hpcferry.model.errors import FerryError
from hpcferry.model.events import Event, RunEnded, SiteChanged, SiteState
from hpcferry.model.sites.storage import AreaUse

FRESH_SECONDS = 60


class KnownAreas(QObject):
    changed = Signal()

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self._bridge = bridge
        self.of_site: dict[str, list[AreaUse]] = {}
        self.looking: set[str] = set()
        self._wanted: set[str] = set()  # the sites that are to be looked at once they are connected
        self._looked: dict[str, float] = {}
        bridge.happened.connect(self._happened)

    def look_soon(self, site: str) -> None:
        """Looks once the site is connected, unless that could cost another login or the last look is recent."""
        if self._bridge.state_of(site) is not SiteState.CONNECTED:
            self._wanted.add(site)
        elif time.time() - self._looked.get(site, 0) > FRESH_SECONDS:
            self.look(site, asked=False)

    def look(self, site: str, *, asked: bool) -> None:
        def take(found: list[AreaUse] | None) -> None:
            self.looking.discard(site)
            if found is not None:
                self.of_site[site] = found
            self.changed.emit()

        def failed(error: FerryError) -> None:
            take(None)
            if asked:
                self._bridge.failed.emit(error)

        if site not in self.looking:
            self.looking.add(site)
            self._looked[site] = time.time()
            work = self._bridge.engine.migration.area_use(site, may_log_in=asked)
            self._bridge.when(work, take, failed, owner=self)
            self.changed.emit()

    def _happened(self, event: Event) -> None:
        if isinstance(event, SiteChanged) and event.state is SiteState.CONNECTED and event.site in self._wanted:
            self._wanted.discard(event.site)
            self.look_soon(event.site)
        elif isinstance(event, RunEnded):
            request = event.status.request
            for site in {request.source_site, request.destination.site}:
                if site and site in self.of_site and self._bridge.state_of(site) is SiteState.CONNECTED:
                    self.look_soon(site)
