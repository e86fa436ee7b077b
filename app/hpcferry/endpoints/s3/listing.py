"""Makes the listing of a folder out of keys. A key that can be no path is listed as `Unreadable`, with the reason."""

import contextlib
from collections.abc import Callable

from hpcferry.endpoints.listing_limits import ListingLimits
from hpcferry.endpoints.s3.api import Api, split_bucket
from hpcferry.endpoints.s3.lookup import Lookup, implied_folder
from hpcferry.endpoints.s3.metadata import LINK_ENDING, LONGEST_LINK, USUAL_MODES
from hpcferry.endpoints.s3.pages import Listed, Page, bucket_names, pages
from hpcferry.endpoints.s3.tiny_objects import TinyObjects
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.text import shown
from hpcferry.system.tasks import each_of, for_each

_LOOKS_AT_ONCE = 64
_NO_PATH = "cannot be a path, because a part of it is empty, “.” or “..”."
_HIDDEN = "cannot be copied with its folder, because a file or link has the same name as it or as a folder above it."
_DATA_IN_MARKER = "ends in a slash as folders do, but holds data."
# Characters that look like those which a name cannot have.
_LOOK_ALIKES = {ord("/"): "\N{DIVISION SLASH}", 0: "\N{SYMBOL FOR NULL}"}


class FolderListing:
    """Call `read`, and then perhaps `add_details`. Until then, `entries` have the time of their upload."""

    def __init__(self, api: Api, lookup: Lookup, path: bytes) -> None:
        self._api = api
        self._lookup = lookup
        self._path = path
        self._has_marker = False
        self._by_kind: dict[Kind, dict[bytes, Entry]] = {Kind.FILE: {}, Kind.LINK: {}, Kind.FOLDER: {}}
        self._odd_folders: dict[bytes, str] = {}  # why the keys below each name cannot be copied
        self._odd: list[Entry] = []
        self._limits = ListingLimits(path)
        self.entries: list[Entry] = []

    @property
    def has_contents(self) -> bool:
        return bool(self.entries or self._odd_folders)

    async def read(self, *, most: int | None = None) -> None:
        """Reads the whole listing. With `most`, it stops once it has about that many entries."""
        await self._read_keys(most)
        files, links, folders = self._by_kind.values()
        for name in links.keys() & files.keys():
            self._report(links.pop(name).name + LINK_ENDING, _HIDDEN)
        for name in [name for name in folders if name in files or name in links]:
            del folders[name]
            if await self._is_folder_marker(files.get(name)):
                files[name] = implied_folder(name)
            else:
                self._odd_folders[name] = _HIDDEN
        if most is None:
            await self._report_odd_folders()
        self.entries = [*files.values(), *links.values(), *folders.values(), *self._odd]
        is_proven = self.has_contents or self._has_marker
        if not is_proven and (await self._lookup.get(self._path)).entry.kind is not Kind.FOLDER:
            raise NotFound(self._path)

    async def _read_keys(self, most: int | None) -> None:
        if self._path == b"/":
            self._add_page(Page([], await bucket_names(self._api)))
            return
        async with contextlib.aclosing(pages(self._api, self._path + b"/", size=most or 1000)) as listing:
            async for page in listing:
                self._add_page(page)
                if most and any(self._by_kind.values()):
                    return

    def _add_page(self, page: Page) -> None:
        for listed in page.objects:
            self._add_object(listed)
        for name in page.folders:
            if paths.is_plain_name(name):
                self._by_kind[Kind.FOLDER][name] = implied_folder(name)
            else:
                self._odd_folders[name] = _NO_PATH
        names = [*(listed.rest for listed in page.objects), *page.folders]
        distinct = sum(map(len, self._by_kind.values())) + len(self._odd_folders) + len(self._odd)
        self._limits.count(names, distinct=distinct)

    def _add_object(self, listed: Listed) -> None:
        name, kind = listed.rest, Kind.FILE
        if (
            name.endswith(LINK_ENDING)
            and listed.size <= LONGEST_LINK
            and paths.is_plain_name(name[: -len(LINK_ENDING)])
        ):
            name, kind = name.removesuffix(LINK_ENDING), Kind.LINK
        if paths.is_plain_name(name):
            self._by_kind[kind][name] = Entry(name, kind, listed.size, listed.stored_at, USUAL_MODES[kind])
        elif not name:
            self._has_marker = True
            if listed.size:
                self._report(b"", _DATA_IN_MARKER)
        elif name.endswith(b"/") and paths.is_plain_name(name[:-1]):  # some stores list a marker among the objects
            self._by_kind[Kind.FOLDER][name[:-1]] = implied_folder(name[:-1])
        else:
            self._report(name, _NO_PATH)

    async def _is_folder_marker(self, file: Entry | None) -> bool:
        found = file and not file.size and await self._lookup.head(paths.join(self._path, file.name), Kind.FILE)
        return bool(found and found.entry.kind is Kind.FOLDER)

    async def _report_odd_folders(self) -> None:
        for name, reason in self._odd_folders.items():
            prefix, is_all = b"%s/%s/" % (self._path, name), False
            with contextlib.suppress(FileError):  # some stores refuse such a prefix
                async with contextlib.aclosing(pages(self._api, prefix, deep=True)) as listing:
                    page = await anext(listing)
                    for listed in page.objects:
                        self._report(b"%s/%s" % (name, listed.rest), reason)
                    is_all = bool(page.objects) and not await anext(listing, None)
            if not is_all:  # one entry then stands for all other keys that begin in this way
                self._report(name + b"/", reason)

    def _report(self, rest: bytes, reason: str) -> None:
        key = split_bucket(b"%s/%s" % (self._path, rest))[1]
        name = f"/{rest.decode('utf-8', 'replace')}".translate(_LOOK_ALIKES).encode()
        self._odd.append(Unreadable.named(name, f"The key “{shown(key)}” {reason} Rename it at the store."))

    async def add_details(self, is_wanted: Callable[[bytes], bool], tiny: TinyObjects | None = None) -> None:
        """Gets the stored time and mode of the wanted names, with one request for each."""

        async def look_at(place: int) -> None:
            rough = self.entries[place]
            if tiny and (entry := await tiny.fetch(paths.join(self._path, rough.name), rough)):
                self.entries[place] = entry
                return
            try:
                # An entry that is not found stays listed, so that its copy fails rather than being left out silently.
                if found := await self._lookup.head(paths.join(self._path, rough.name), rough.kind):
                    self.entries[place] = found.entry
                elif rough.kind is Kind.FOLDER and rough.name in self._by_kind[Kind.FILE]:
                    self.entries[place] = (await self._lookup.get(paths.join(self._path, rough.name))).entry
            except FileError as error:
                if rough.kind is not Kind.FOLDER:
                    self.entries[place] = Unreadable.named(rough.name, error.reason_and_advice)

        if self._path != b"/":
            usable = range(len(self.entries) - len(self._odd))
            places = (place for place in usable if is_wanted(self.entries[place].name))
            await for_each(each_of(places), look_at, _LOOKS_AT_ONCE)
