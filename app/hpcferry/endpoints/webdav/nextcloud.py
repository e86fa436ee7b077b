"""Recognizes a Nextcloud or ownCloud by any of its addresses, and finds the user's files there."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import TEMPORARY, Api, Call, Reply
from hpcferry.endpoints.webdav.urls import Root, is_same_server
from hpcferry.model.errors import FileError

# What follows the server's own address in the URL of a page or of WebDAV.
_OWN_PATH = re.compile(r"/(?:(?:index|remote|public)\.php(?:/|$)|apps/|login(?:/|$)|settings/|[sf]/\w+/?$)")
_SHARE = re.compile(r"(?:/index\.php)?/s/(\w+)(?:/.*)?|/public\.php/dav/files/(\w+)")


def has_own_path(url: str) -> bool:
    return bool(_OWN_PATH.search(urlsplit(url).path))


@dataclass(frozen=True)
class Nextcloud:
    base: Root
    rest: str  # of the site's path, after `base`
    start_folder: bytes  # the folder that the browser showed

    @staticmethod
    async def behind(api: Api) -> "Nextcloud | None":
        """Returns the Nextcloud that the site's URL belongs to, if there is one. It needs no login."""
        url, path = api.root.url, urlsplit(api.root.url).path
        own = _OWN_PATH.search(path)
        rest = path[own.start() :] if own else ""
        with contextlib.suppress(FileError):
            reply = await api.at(Root(url.removesuffix(rest))).send(
                Call("GET", b"/status.php"), waits_out=TEMPORARY - {500}
            )
            base = reply.url.partition("?")[0].removesuffix("/status.php")
            if "installed" in json_in(reply) and is_same_server(url, base):
                folder = parse_qs(api.root.query).get("dir", ["/"])[0]
                return Nextcloud(Root(base), rest, b"/" + folder.encode().strip(b"/"))
        return None

    @property
    def share(self) -> str:
        """The token of the public link, if the site's URL is one."""
        found = _SHARE.fullmatch(self.rest)
        return found[1] or found[2] if found else ""

    def root_of_share(self, *, is_old_server: bool) -> Root:
        """Before Nextcloud 29, the token is not part of the path. It is given as the user."""
        return Root(self.base.url + ("/public.php/webdav" if is_old_server else f"/public.php/dav/files/{self.share}"))

    async def ask_for_user(self, api: Api) -> Reply:
        """The paths contain the user's id, which may differ from the name that logs in."""
        call = Call("GET", b"/ocs/v1.php/cloud/user", {"OCS-APIRequest": "true"})
        return await api.at(Root(self.base.url, "format=json")).send(call)

    def files_of(self, user_id: str) -> Root:
        """Returns the folder that the site's URL means. The browser's pages mean all of the user's files."""
        usual = f"/remote.php/dav/files/{quote(user_id, safe='')}" if user_id else "/remote.php/webdav"
        if below := re.fullmatch(r"/remote\.php/(?:webdav(/.*)?|dav(?:/files)?)", self.rest):
            return Root(self.base.url + usual + (below[1] or ""))
        return Root(self.base.url + (self.rest if self.rest.startswith(("/remote.php/", "/public.php/")) else usual))

    async def chunks_of(self, user_id: str, api: Api) -> Api | None:
        """Returns the way to the user's folder for chunks, if the server has one that serves the site's folder."""
        if not (user_id and api.root.url.startswith(f"{self.base.url}/remote.php/dav/files/")):
            return None
        chunks = api.at(Root(f"{self.base.url}/remote.php/dav/uploads/{quote(user_id, safe='')}"))
        return chunks if (await chunks.send(listing.propfind(b"/", 0), waits_out=TEMPORARY - {500})).is_ok else None


def json_in(reply: Reply) -> dict[str, Any]:
    """Returns the JSON object in a good reply, or else an empty one."""
    with contextlib.suppress(ValueError, RecursionError):
        if reply.is_ok and isinstance(document := json.loads(reply.body), dict):
            return document
    return {}


def text_in(document: object, *keys: str) -> str:
    """Returns the text under these keys of nested JSON objects, or an empty text."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, str) and document.isprintable() else ""
