"""Connects to S3 stores."""

import importlib
from typing import TYPE_CHECKING

from hpcferry.endpoints.web.connector import WebConnector
from hpcferry.model.sites.s3 import S3Site
from hpcferry.model.sites.site import Site
from hpcferry.system.tasks import in_thread

if TYPE_CHECKING:
    from hpcferry.endpoints.web.login import WebLogin


class S3Connector(WebConnector):
    advice_if_listing_is_denied = "If your key is for one bucket or folder, add its path to the end of the site's URL."

    def address_of(self, site: Site) -> str:
        assert isinstance(site, S3Site)
        return site.server

    async def log_in(self, site: Site, probe_timeout: float | None) -> "WebLogin":
        assert isinstance(site, S3Site)
        await in_thread(lambda: importlib.import_module("hpcferry.endpoints.s3.login"))  # it takes half a second
        from hpcferry.endpoints.s3.login import log_in

        return await log_in(site, self._services, probe_timeout)
