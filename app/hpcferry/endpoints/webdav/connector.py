"""Connects to WebDAV servers."""

import importlib
from typing import TYPE_CHECKING

from hpcferry.endpoints.web.connector import WebConnector
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.webdav import WebDavSite
from hpcferry.system.tasks import in_thread

if TYPE_CHECKING:
    from hpcferry.endpoints.web.login import WebLogin


class WebDavConnector(WebConnector):
    advice_if_listing_is_denied = "If your rights are for one folder, add its path to the end of the site's URL."

    def address_of(self, site: Site) -> str:
        assert isinstance(site, WebDavSite)
        return f"{site.user} at {site.address_text}" if site.user else site.address_text

    async def log_in(self, site: Site, probe_timeout: float | None) -> "WebLogin":
        assert isinstance(site, WebDavSite)
        await in_thread(lambda: importlib.import_module("hpcferry.endpoints.webdav.login"))  # it would block the loop
        from hpcferry.endpoints.webdav.login import log_in

        return await log_in(site, self.address_of(site), self._services, probe_timeout)
