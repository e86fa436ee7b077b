"""Saves a site that leads to an empty folder of a WebDAV server."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from tests.rig.buckets import save_site
from tests.rig.webdav_mocks import TOKEN, DCache, Nextcloud, Relay
from tests.rig.webdav_servers import PASSWORD, USER, WebDavServer

_MOCKS = {
    "nextcloud": (Nextcloud, {"user": USER, "secret_command": f"echo {PASSWORD}"}),
    "dcache": (DCache, {"login": "token", "secret_command": f"echo {TOKEN}"}),
}


@dataclass
class Dav:
    """`files` is the folder of this computer that the site shows."""

    server: WebDavServer
    url: str
    files: Path
    relay: Relay | None

    def hand_over(self):
        self.server.hand_over(self.files)

    def seen(self, method):
        return [request for request in self.relay.requests if request.method == method]


@contextlib.contextmanager
def webdav_site(servers, kind, home, name, *, relayed=False):
    """`kind` names a real server or a mock. A real server gets a relay for faults only with `relayed`."""
    server = servers["wsgidav" if kind in _MOCKS else kind]
    relay_class, settings = _MOCKS.get(kind, (Relay if relayed else None, {}))
    with server.new_folder() as folder, contextlib.ExitStack() as stack:
        dav = Dav(server, f"{server.url}/{folder.name}", folder, None)
        if relay_class:
            relay = stack.enter_context(contextlib.closing(relay_class(server, folder)))
            dav = Dav(server, relay.url, relay.files, relay)
        save_site(home, name, type="webdav", url=dav.url, **settings)
        yield dav
