"""The sites that the window offers: saved sites, hosts of the SSH config, and recently typed names."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QIcon

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.model.errors import FerryError
from hpcferry.model.events import SiteState
from hpcferry.model.jobs.third_sites import third_sites
from hpcferry.model.sites.kinds import settings_of
from hpcferry.model.sites.site import Site

_MAX_TYPED_NAMES = 12
_ICONS = {"s3": "database-outline", "webdav": "cloud-outline"}  # by the kind of site
STATE_COLORS = {SiteState.CONNECTED: look.good, SiteState.CONNECTING: look.muted, SiteState.DISCONNECTED: look.caution}


class KnownSites(QObject):
    changed = Signal()

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self.saved: dict[str, Site] = {}
        self.configured: list[str] = []
        self.typed: list[str] = []
        self.hues: dict[str, look.Hue] = {}
        self.problem: FerryError | None = None  # why the file of saved sites cannot be read
        self._reported_errors: set[str] = set()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.saved, *self.configured, *self.typed]))

    def third_sites(self, source: str | None, destination: str | None) -> list[str]:
        return third_sites((source, destination), self.names, self.saved)

    def bookmarks_of(self, site: str | None) -> list[bytes]:
        saved = self.saved.get(site or "")
        return [path.encode("utf-8", "surrogateescape") for path in saved.bookmarks] if saved else []

    def icon_of(self, name: str) -> str:
        site = self.saved.get(name)
        return _ICONS.get(site.kind if site else "", "server")

    def color_of(self, site: str | None) -> look.Color:
        """A site gets the color that the fewest sites have, and then keeps it."""
        if site and site not in self.hues:
            taken = list(self.hues.values())
            self.hues[site] = min(look.Hue, key=taken.count)
        return self.hues[site] if site else look.muted

    def colored_icon(self, site: str) -> QIcon:
        return look.icon(self.icon_of(site), self.color_of(site))

    def note_use(self, site: str) -> None:
        if site not in self.names:
            self.typed = [*self.typed, site][-_MAX_TYPED_NAMES:]
            self.changed.emit()

    def reload(self, then: Callable[[], object] = lambda: None) -> None:
        """Reads the saved sites and the SSH config again, because the user may have edited either file.

        `then` runs after the saved sites are read.
        """

        def take_saved(sites: list[Site]) -> None:
            had_problem = self.problem is not None
            before = [(site.name, settings_of(site)) for site in self.saved.values()]
            self.saved = {site.name: site for site in sites}
            self.problem = None
            if had_problem or before != [(site.name, settings_of(site)) for site in sites]:
                self.changed.emit()
            then()

        def unreadable(error: FerryError) -> None:
            self.problem = error
            self._report_once(error)
            self.changed.emit()
            then()

        def take_configured(hosts: list[str]) -> None:
            if hosts != self.configured:
                self.configured = hosts
                self.changed.emit()

        self._bridge.when(self._bridge.engine.config_hosts(), take_configured, self._report_once)
        self._bridge.when(self._bridge.engine.saved_sites(), take_saved, unreadable)

    def _report_once(self, error: FerryError) -> None:
        if str(error) not in self._reported_errors:
            self._reported_errors.add(str(error))
            self._bridge.failed.emit(error)
