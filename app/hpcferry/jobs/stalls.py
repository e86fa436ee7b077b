"""Noticing that a site's file system has stopped answering while its login stays alive."""

import time

from hpcferry.endpoints.sites import Sites
from hpcferry.model.files import paths
from hpcferry.model.files.locations import site_label
from hpcferry.model.jobs.request import Request

SILENT_SECONDS = 25.0


class StallWatch:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._progress: object = None
        self._stalled_since = self._asked_at = time.monotonic()

    def message(self, request: Request, progress: object) -> str:
        """Returns a warning if the job makes no progress and a site has not answered for a while, and otherwise "".

        Call this method often.
        """
        now = time.monotonic()
        if progress != self._progress:
            self._progress = progress
            self._stalled_since = now
        if now - self._stalled_since < SILENT_SECONDS / 2:
            return ""
        places = {request.source_site: request.sources[0], request.destination.site: request.destination.path}
        if now - self._asked_at >= SILENT_SECONDS / 2:
            self._asked_at = now
            for site, path in places.items():
                self._sites.ask_for_sign_of_life(site, paths.join(path, b"."))
        silent = [site_label(site) for site in places if self._sites.silent_seconds(site) >= SILENT_SECONDS]
        if not silent:
            return ""
        return (
            f"The file system on {' and '.join(silent)} does not answer. It may be overloaded, or fetching from tape. "
            "The transfer keeps waiting."
        )
