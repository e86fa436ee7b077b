"""Finds out what a path stands for: an object, a link, a folder with a marker, or only the beginning of other keys."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from hpcferry.endpoints.s3.api import Api, Call, split_bucket
from hpcferry.endpoints.s3.metadata import LINK_ENDING, LONGEST_LINK, USUAL_MODES, entry_from
from hpcferry.endpoints.s3.pages import pages
from hpcferry.endpoints.s3.refusals import StoreError
from hpcferry.model.errors import Denied, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import UNKNOWN_TIME, Entry, Kind
from hpcferry.system.tasks import both

LONGEST_KEY = 1024
_ENDINGS = {Kind.FILE: b"", Kind.LINK: LINK_ENDING, Kind.FOLDER: b"/"}


def object_path(path: bytes, kind: Kind) -> bytes:
    """Returns the path of the object that stands for a file, a link or a folder."""
    return path + _ENDINGS[kind]


def implied_folder(name: bytes) -> Entry:
    return Entry(name, Kind.FOLDER, 0, UNKNOWN_TIME, USUAL_MODES[Kind.FOLDER])


def can_be_key(path: bytes) -> bool:
    try:
        path.decode()
    except UnicodeDecodeError:
        return False
    return len(split_bucket(path)[1]) <= LONGEST_KEY


@dataclass(frozen=True)
class Found:
    entry: Entry
    stored_at: bytes = b""  # the object's path; empty for a folder that has no marker
    headers: Mapping[str, str] = field(default_factory=dict)


class Lookup:
    """A key may be limited to the site's `start_folder`. The folders above that are then taken to exist."""

    def __init__(self, api: Api, start_folder: bytes) -> None:
        self._api = api
        self._way_to_start = paths.lineage(start_folder)

    async def head(self, path: bytes, kind: Kind) -> Found | None:
        """Asks for the one object that would stand for an entry of this kind. Returns None if there is none."""
        stored_at = object_path(path, kind)
        if not can_be_key(stored_at):
            return None
        try:
            reply = await self._api.call(Call("HEAD", stored_at, about=path))
        except NotFound:
            return None
        except (Denied, StoreError) as error:
            # These answers also come for a missing object, if our rights are limited or the store dislikes the name.
            is_ambiguous = isinstance(error, Denied) or error.status == 400
            if not is_ambiguous or await self._is_listed(stored_at):
                raise
            return None
        entry = entry_from(paths.basename(path), kind, reply.headers)
        return None if kind is Kind.LINK and entry.size > LONGEST_LINK else Found(entry, stored_at, reply.headers)

    async def _is_listed(self, stored_at: bytes) -> bool:
        with contextlib.suppress(NotFound):
            async with contextlib.aclosing(pages(self._api, stored_at, size=1)) as listing:
                return any(not listed.rest for listed in (await anext(listing)).objects)
        return False

    async def file_or_link(self, path: bytes) -> Found | None:
        file, link = await both(self.head(path, Kind.FILE), self.head(path, Kind.LINK))
        return file or link

    async def has_keys_below(self, path: bytes) -> bool:
        if can_be_key(path + b"/"):
            async with contextlib.aclosing(pages(self._api, path + b"/", size=1)) as listing:
                async for page in listing:  # a page may be empty although more follow
                    if page.objects or page.folders:
                        return True
        return False

    async def get(self, path: bytes) -> Found:
        """Returns what is at the path, or raises `NotFound`. A file comes before a link, and both before a folder."""
        bucket, key = split_bucket(path)
        if not key:
            if bucket:
                with contextlib.suppress(Denied):  # the key may still have rights further down
                    await self.has_keys_below(path)
            return Found(implied_folder(paths.basename(path)))
        try:
            if file := await self.head(path, Kind.FILE):
                return file
            link, folder = await both(self.head(path, Kind.LINK), self._folder(path))
        except Denied:
            if not await self._is_top_of_our_rights(path):
                raise
            return await self._folder_without_listing(path)
        if found := link or folder:
            return found
        raise NotFound(path)

    async def _folder(self, path: bytes) -> Found | None:
        marker, has_keys = await both(self.head(path, Kind.FOLDER), self.has_keys_below(path))
        if marker or not (has_keys or path in self._way_to_start):
            return marker
        return Found(implied_folder(paths.basename(path)))

    async def _is_top_of_our_rights(self, path: bytes) -> bool:
        """Whether the path is a folder that we may list but not look at from outside, or lies above such a folder."""
        if path in self._way_to_start:
            return True
        try:
            has_keys = await self.has_keys_below(path)
        except Denied:
            return False
        try:
            await self._is_listed(path)
        except Denied:
            return True
        return has_keys

    async def _folder_without_listing(self, path: bytes) -> Found:
        with contextlib.suppress(Denied):
            if marker := await self.head(path, Kind.FOLDER):
                return marker
        return Found(implied_folder(paths.basename(path)))

    def next_on_the_way_to_start(self, folder: bytes) -> bytes | None:
        """Returns the name in `folder` that leads to the site's start folder, if there is one."""
        if folder not in self._way_to_start[:-1]:
            return None
        return paths.basename(self._way_to_start[self._way_to_start.index(folder) + 1])
