"""Looks at files and lists folders. A reply that is doubtful in any way is an error, and never an empty folder."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping

from hpcferry.endpoints.listing_limits import ListingLimits
from hpcferry.endpoints.web import client
from hpcferry.endpoints.web.client import BodyReader
from hpcferry.endpoints.web.messages import HttpReply
from hpcferry.endpoints.webdav.api import Api, Call
from hpcferry.endpoints.webdav.properties import BrokenListing, Resource, resources_in
from hpcferry.endpoints.webdav.refusals import refusal
from hpcferry.endpoints.webdav.urls import names_in
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.text import shown

_USUAL = ("resourcetype", "getcontentlength", "getlastmodified", "getetag")
_ENTRIES_BETWEEN_BREAKS = 1000  # a huge folder must not block the engine's loop


def propfind(
    path: bytes, depth: int, names: tuple[str, ...] = _USUAL, read_body: Callable[[str], BodyReader] | None = None
) -> Call:
    wanted = "".join(f"<d:{name}/>" for name in names)
    body = f'<?xml version="1.0" encoding="utf-8"?><d:propfind xmlns:d="DAV:"><d:prop>{wanted}</d:prop></d:propfind>'
    headers = {"Depth": str(depth), "Content-Type": "application/xml; charset=utf-8"}
    return Call("PROPFIND", path, headers, body.encode(), is_folder=bool(depth), read_body=read_body)


class _Listing:
    """Sorts the resources in a reply into the one that was asked about, and those directly inside it."""

    def __init__(self, path: bytes, most: int | None) -> None:
        self._path = path
        self._most = most
        self.own: Resource | None = None
        self.entries: dict[bytes, Entry] = {}

    def reader(self, url: str) -> BodyReader:
        own_names = names_in(url.partition("?")[0])

        async def read(status: int, headers: Mapping[str, str], chunks: AsyncIterator[bytes]) -> None:
            self.own, self.entries = None, {}  # an earlier try may have broken off
            limits = ListingLimits(self._path)
            async for resource in resources_in(self._path, chunks):
                self._add(resource, names_in(resource.href, url), own_names)
                limits.count([resource.href.encode("utf-8", "replace").rpartition(b"/")[2]], distinct=len(self.entries))
                if self._most and self.own and len(self.entries) >= self._most:
                    return
                if (len(self.entries) + 1) % _ENTRIES_BETWEEN_BREAKS == 0:
                    await asyncio.sleep(0)

        return read

    def _add(self, resource: Resource, names: list[bytes], own_names: list[bytes]) -> None:
        if not resource.href:
            raise BrokenListing(self._path)
        if _are_same(names, own_names):
            # A server that cuts a long listing short says so in a second response about the folder itself.
            if not self.own or resource.status != 200:
                self.own = resource
        elif _are_same(names[:-1], own_names) and paths.is_plain_name(names[-1]) and names[-1] not in self.entries:
            self.entries[names[-1]] = resource.entry(names[-1])
        else:
            reason = f"The server's listing names “{shown(resource.href[:200])}” twice, or outside this folder."
            raise FileError(self._path, reason, "Check the site's URL. If it is right, ask the center's support.")

    async def fetch(self, api: Api, depth: int, names: tuple[str, ...] = _USUAL) -> Resource:
        await api.call(propfind(self._path, depth, names, self.reader))
        if not self.own or self.own.status == 507:
            raise BrokenListing(self._path)
        if self.own.status != 200:
            raise refusal(api.label, "PROPFIND", self._path, HttpReply(self.own.status, {}, b""))
        return self.own


def _are_same(names: list[bytes], asked: list[bytes]) -> bool:
    """A server that ignores case answers with its own spelling of the path."""
    return names == asked or list(map(paths.folded, names)) == list(map(paths.folded, asked))


async def look_at(api: Api, path: bytes, names: tuple[str, ...] = _USUAL) -> Resource:
    if not is_utf8(path):
        await _require_listed(api, path)
    return await _Listing(path, None).fetch(api, 0, names)


async def stat(api: Api, path: bytes) -> Entry:
    return readable_entry(await look_at(api, path), path)


def readable_entry(resource: Resource, path: bytes) -> Entry:
    entry = resource.entry(paths.basename(path))
    if isinstance(entry, Unreadable):
        raise FileError(path, entry.reason, "Retry later. If it happens again, ask the center's support.")
    return entry


async def find(api: Api, path: bytes) -> Entry | None:
    try:
        return await stat(api, path)
    except NotFound:
        return None


async def list_folder(api: Api, path: bytes, most: int | None = None) -> list[Entry]:
    """Returns all entries, or the first `most`. An entry about which the server reports an error is `Unreadable`."""
    # rclone breaks a listing off if a file vanishes meanwhile, as our own trial files and drafts do.
    for number in range(client.TRIES - 1):
        with contextlib.suppress(BrokenListing):
            return await _list_once(api, path, most)
        await asyncio.sleep(client.FIRST_PAUSE_SECONDS * 2**number)
    return await _list_once(api, path, most)


async def _list_once(api: Api, path: bytes, most: int | None) -> list[Entry]:
    listing = _Listing(path, most)
    if readable_entry(await listing.fetch(api, 1), path).kind is not Kind.FOLDER:
        raise FileError(path, "It is not a folder.")
    return list(listing.entries.values())


def is_utf8(path: bytes) -> bool:
    return path.decode(errors="replace").encode() == path


async def _require_listed(api: Api, path: bytes) -> None:
    """WsgiDAV hangs up when it is asked about a name that is not UTF-8. So we ask only if the server has listed it."""
    first = next(step for step in paths.lineage(path) if not is_utf8(step))
    if all(entry.name != paths.basename(first) for entry in await list_folder(api, paths.parent(first))):
        raise NotFound(path)
