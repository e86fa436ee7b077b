"""The file operations of an S3 store.

A folder that we make is an empty object whose key ends in a slash. It keeps the folder's time and mode, and lets the
folder exist while it is empty.
"""

import contextlib
from collections.abc import Container

from hpcferry.endpoints.base import Capacity, Endpoint, Reader, Traits, TrialResult
from hpcferry.endpoints.s3.api import Call, split_bucket
from hpcferry.endpoints.s3.copying import copy_object
from hpcferry.endpoints.s3.listing import FolderListing
from hpcferry.endpoints.s3.lookup import LONGEST_KEY, Found, can_be_key, implied_folder, object_path
from hpcferry.endpoints.s3.metadata import LINK_ENDING, LONGEST_LINK, PREFIX, USUAL_MODES, headers_for
from hpcferry.endpoints.s3.multipart import version_in_result
from hpcferry.endpoints.s3.naming import Naming
from hpcferry.endpoints.s3.presigning import S3Presigning
from hpcferry.endpoints.s3.reader import ObjectReader
from hpcferry.endpoints.s3.tiny_objects import KeptReader, TinyObjects
from hpcferry.endpoints.s3.upload import ObjectUpload, Store, multipart_in
from hpcferry.endpoints.upload import Upload, UploadRules
from hpcferry.endpoints.web.start_folder import absolute_path
from hpcferry.model.errors import Denied, FileError, NameTaken, NotFound, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Clock, Manners
from hpcferry.model.text import shown

_MOST_DETAILS_FOR_BROWSING = 1000
_FIRST_ENTRIES = 250
_LARGEST_OBJECT_IN_ONE_PIECE = 4 << 20


class S3Endpoint(Endpoint):
    traits = Traits(follows_links=False, implies_folders=True, has_buckets=True, has_exact_versions=True)
    replaces_atomically = True

    def __init__(self, store: Store, start_folder: bytes, capacity: Capacity, *, browsing: bool) -> None:
        self.label = store.api.label
        self.folders = self
        self.links = self
        self.attributes = self
        self.renaming = self
        self.presigning = S3Presigning(store)
        self._store = store
        self._api = store.api
        self._lookup = store.lookup
        self._tiny_objects = TinyObjects(store.api)
        self._start_folder = start_folder
        self._capacity = capacity
        self._is_for_browsing = browsing

    async def capacity(self) -> Capacity:
        return self._capacity

    async def clock(self) -> Clock:
        return self._api.client.clock

    async def settle(self) -> None:
        await self._api.settle()

    # Looking

    async def resolve(self, path: bytes) -> bytes:
        absolute = absolute_path(self._start_folder, path)
        with contextlib.suppress(Denied):  # our key may have rights further down
            await self._lookup.get(absolute)
        return absolute

    async def stat(self, path: bytes) -> Entry:
        return (await self._lookup.get(path.rstrip(b"/") or b"/")).entry

    async def _listing(self, path: bytes, most: int | None = None) -> FolderListing:
        listing = FolderListing(self._api, self._lookup, path)
        try:
            await listing.read(most=most)
        except Denied:
            # A pane can still show the way to our own folder. A job must not take that for the whole listing.
            if not (self._is_for_browsing and (name := self._lookup.next_on_the_way_to_start(path))):
                raise
            listing.entries = [implied_folder(name)]
        return listing

    async def list_folder(self, path: bytes) -> list[Entry]:
        listing = await self._listing(path)
        if not self._is_for_browsing or len(listing.entries) <= _MOST_DETAILS_FOR_BROWSING:
            await listing.add_details(lambda name: True)
        return listing.entries

    async def list_for_reading(self, path: bytes) -> list[Entry]:
        listing = await self._listing(path)
        await listing.add_details(lambda name: True, self._tiny_objects)
        return listing.entries

    async def list_roughly(self, path: bytes, exact: Container[bytes] = ()) -> list[Entry]:
        listing = await self._listing(path)
        await listing.add_details(exact.__contains__)
        return listing.entries

    async def first_entries(self, path: bytes) -> list[Entry]:
        listing = await self._listing(path, _FIRST_ENTRIES)
        if not self._is_for_browsing:
            await listing.add_details(lambda name: True)
        return listing.entries

    async def require_unambiguous(self, path: bytes) -> None:
        with contextlib.suppress(Denied):
            if await self._lookup.has_keys_below(path):
                raise FileError(path, "A file and a folder both have this name.", "Rename the file, then retry.")

    def name_problem(self, name: bytes) -> str | None:
        if name.endswith(LINK_ENDING):
            return f"At a store, a name that ends in {LINK_ENDING.decode()} stands for a link."
        return None if can_be_key(b"/bucket/" + name) else "A store cannot hold a name that is not valid UTF-8."

    # Reading

    async def open_reader(self, path: bytes, size: int, version: bytes = b"") -> Reader:
        if not version:
            entry = await self.stat(path)
            if entry.kind is not Kind.FILE:
                raise FileError(path, "It is not a regular file.")
            version = entry.version
        content = self._tiny_objects.take(path, version)
        return KeptReader(content) if content else ObjectReader(self._api, path, version)

    async def read_link(self, path: bytes) -> bytes:
        found = await self._existing_file_or_link(path)
        if found.entry.kind is not Kind.LINK:
            raise FileError(path, "It is not a link.")
        target = await ObjectReader(self._api, found.stored_at, found.entry.version).read(0, LONGEST_LINK)
        if not target or b"\0" in target:
            raise FileError(path, "It is marked as a link, but holds no path.")
        return target

    async def _existing_file_or_link(self, path: bytes) -> Found:
        if not (found := await self._lookup.head(path, Kind.FILE) or await self._lookup.head(path, Kind.LINK)):
            raise NotFound(path)
        return found

    # Writing

    async def try_out(self, folder: bytes, tag: str) -> TrialResult | None:
        if folder == b"/":
            return None
        try:
            keeps = await self._store.trials.keeps_metadata(paths.join(folder, b"any name"), tag)
        except FileError:
            return None
        return TrialResult(Manners(time_step=int(keeps), keeps_modes=keeps, clock=await self.clock()))

    def begin(self, target: bytes, rules: UploadRules, token: bytes | None = None) -> Upload:
        return ObjectUpload(self._store, target, rules, token)

    async def discard_upload(self, target: bytes, token: bytes) -> None:
        if upload := multipart_in(self._api, token):
            await upload.abort()

    async def flush(self, path: bytes) -> bool:
        return True  # a store confirms a write only when the object is safe

    async def write_small(self, path: bytes, content: bytes) -> None:
        await self._api.start_unstoppable(self._create(path, Kind.FILE, content, 0o600)).result()

    async def make_link(self, path: bytes, target: bytes) -> None:
        await self._create(path, Kind.LINK, target, USUAL_MODES[Kind.LINK])

    async def _create(self, path: bytes, kind: Kind, content: bytes, mode: int) -> None:
        async def holds_our_data(entry: Entry) -> bool:
            reader = ObjectReader(self._api, call.path, entry.version)
            return (entry.kind, entry.size) == (kind, len(content)) and await reader.read(0, entry.size) == content

        call = Call("PUT", _writable(path, kind), headers=headers_for(kind, mode, None), body=content, about=path)
        await Naming(self._api, self._lookup, path, None, holds_our_data).send(call)

    async def remove(self, path: bytes, version: bytes = b"") -> None:
        found = await self._existing_file_or_link(path)
        has_tried = False

        async def require_unchanged() -> bool:
            nonlocal has_tried
            now = (await self._existing_file_or_link(path)).entry if has_tried else found.entry
            has_tried = True
            if version not in (b"", now.version) or not now.unchanged_since(found.entry):
                raise FileError(path, "It has changed meanwhile, so it was not deleted.")
            return True

        with contextlib.suppress(NotFound):  # an earlier try, whose reply was lost, has deleted it
            await self._api.call(Call("DELETE", found.stored_at, about=path), require_unchanged)

    # Folders

    async def make_folder(self, path: bytes, mode: int = 0o777) -> None:
        if await self.find(path):
            raise NameTaken(path)
        if split_bucket(path)[1]:
            await self._write_marker(
                path, headers_for(Kind.FOLDER, USUAL_MODES[Kind.FOLDER] if mode == 0o777 else mode, None)
            )
        elif self._is_for_browsing:
            await self._api.call(Call("PUT", path))
        else:  # a mistyped destination must not make a bucket
            advice = f"Check its name. To make it, use New folder, or: hpcferry mkdir {self.label}:{shown(path)}"
            raise FileError(path, "There is no such bucket.", advice)

    async def _write_marker(self, path: bytes, headers: dict[str, str]) -> None:
        await self._api.call(Call("PUT", _writable(path, Kind.FOLDER), headers=headers, about=path))

    async def remove_folder(self, path: bytes) -> None:
        found = await self._lookup.get(path)
        if found.entry.kind is not Kind.FOLDER:
            raise FileError(path, "A file has taken the folder's name.")
        if (await self._listing(path, most=2)).has_contents:
            raise FileError(path, "The folder is not empty.", "It may contain objects whose names are not valid paths.")
        if found.stored_at:
            await self._api.call(Call("DELETE", found.stored_at, about=path))
        elif self._is_for_browsing and not split_bucket(path)[1]:  # a job never removes a bucket
            await self._api.call(Call("DELETE", path))

    # Times and modes

    async def set_link_time(self, path: bytes, mtime: int) -> None:
        await self.set_attributes(path, mtime=mtime)

    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
        found = await self._lookup.get(path)
        entry = found.entry
        if not split_bucket(path)[1]:
            raise Unsupported(path, "A bucket has no time or permissions.")
        if entry.kind is Kind.FOLDER and found.headers.get("Content-Length", "0") == "0":
            before = headers_for(Kind.FOLDER, entry.mode, entry.mtime)
            if (after := before | headers_for(Kind.FOLDER, mode, mtime)) != before:
                await self._write_marker(path, after)
            return
        # The object must be copied onto itself. Some Ceph releases before 19.2.2 then lose the data of a large object.
        if entry.size > _LARGEST_OBJECT_IN_ONE_PIECE or b"-" in entry.version:
            raise Unsupported(path, "At a store, the time and permissions of a large file cannot be changed.")
        # Such a copy also resets who may read the object, so a job leaves the objects of other tools alone.
        if not (self._is_for_browsing or f"{PREFIX}mode" in found.headers):
            raise Unsupported(path, "It was stored without permissions.")

        async def send(call: Call) -> bytes:
            return version_in_result(await self._api.call(call), path)

        await copy_object(self._api, found, found.stored_at, headers_for(entry.kind, mode, mtime), send)

    # Renaming, which is a copy at the store and a delete

    async def put_in_place(self, draft: bytes, target: bytes, replacing: Entry | None, rules: UploadRules) -> None:
        await self._rename(draft, target, replacing)

    async def rename_to_free_name(self, old: bytes, new: bytes) -> None:
        if await self.find(new):
            raise NameTaken(new)
        await self._rename(old, new, None)

    async def replace(self, old: bytes, new: bytes) -> None:
        await self._rename(old, new, await self.find(new))

    async def recover_aside(self, path: bytes, aside: bytes) -> None:
        raise Unsupported(path, f"{self.label} replaces in one step, so it has put nothing aside.")

    async def _rename(self, old: bytes, new: bytes, replacing: Entry | None) -> None:
        found = await self._lookup.get(old)
        entry = found.entry
        if entry.kind is Kind.FOLDER:
            if not split_bucket(old)[1] or (await self._listing(old, most=2)).has_contents:
                advice = "Make a folder with the new name, and move the contents there."
                raise FileError(old, "A store cannot rename a bucket, or a folder that is not empty.", advice)
            await self.make_folder(new, entry.mode)
            await self.remove_folder(old)
            return

        async def holds_our_data(copy: Entry) -> bool:
            return bool(copy.version) and copy.version == entry.version

        naming = Naming(self._api, self._lookup, new, replacing, holds_our_data)
        await copy_object(self._api, found, _writable(new, entry.kind), {}, naming.send)
        if (await self._existing_file_or_link(new)).entry.size != entry.size:
            raise FileError(old, "The store's copy under the new name is not complete, so the file keeps its old name.")
        await self.remove(old, entry.version)


def _writable(path: bytes, kind: Kind) -> bytes:
    """Returns the path of the object for a new entry, or raises `FileError` if there can be no such object."""
    if not split_bucket(path)[1]:
        raise FileError(paths.parent(path), "The top level of a store can contain only buckets.", "Choose a bucket.")
    if not can_be_key(stored_at := object_path(path, kind)):
        raise FileError(path, f"A store accepts only paths of up to {LONGEST_KEY:,} bytes of UTF-8.", "Rename it.")
    return stored_at
