"""The file operations of a WebDAV server."""

import contextlib

from hpcferry.endpoints.base import Capacity, Endpoint, Reader, Traits, TrialResult
from hpcferry.endpoints.temporary import is_disposable_name
from hpcferry.endpoints.upload import Upload, UploadRules
from hpcferry.endpoints.web.start_folder import absolute_path
from hpcferry.endpoints.webdav import listing, plain_requests
from hpcferry.endpoints.webdav.api import Call
from hpcferry.endpoints.webdav.chunks import chunk_folder
from hpcferry.endpoints.webdav.reader import FileReader
from hpcferry.endpoints.webdav.refusals import refusal
from hpcferry.endpoints.webdav.server import Server
from hpcferry.endpoints.webdav.trials import try_out
from hpcferry.endpoints.webdav.upload import Draft
from hpcferry.model.errors import Denied, FileError, NameTaken, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Clock

_FIRST_ENTRIES = 250
_FREE_BYTES = "quota-available-bytes"
_SET_TIME = (
    '<?xml version="1.0" encoding="utf-8"?><d:propertyupdate xmlns:d="DAV:">'
    "<d:set><d:prop><d:lastmodified>{}</d:lastmodified></d:prop></d:set></d:propertyupdate>"
)


class WebDavEndpoint(Endpoint):
    traits = Traits(has_permission_bits=False, follows_links=False)

    def __init__(self, server: Server, start_folder: bytes, capacity: Capacity) -> None:
        self.label = server.api.label
        self.folders = self
        self.renaming = server.renamer
        # Apache accepts the request that sets a time too, but only stores it as a note in a hidden folder.
        self.attributes = self if server.is_nextcloud else None
        self._server = server
        self._api = server.api
        self._start_folder = start_folder
        self._capacity = capacity

    async def capacity(self) -> Capacity:
        return self._capacity

    async def clock(self) -> Clock:
        return self._api.client.clock

    async def settle(self) -> None:
        await self._api.settle()

    # Looking

    async def resolve(self, path: bytes) -> bytes:
        absolute = absolute_path(self._start_folder, path)
        with contextlib.suppress(Denied):  # a token may have rights further down
            await self.stat(absolute)
        return absolute

    async def stat(self, path: bytes) -> Entry:
        return await listing.stat(self._api, path)

    async def list_folder(self, path: bytes) -> list[Entry]:
        return await listing.list_folder(self._api, path)

    async def first_entries(self, path: bytes) -> list[Entry]:
        return await listing.list_folder(self._api, path, _FIRST_ENTRIES)

    async def can_check_listings(self) -> bool:
        """Nextcloud lists from its database. Other servers may pass over a name that they cannot examine."""
        return self._server.is_nextcloud

    async def free_space(self, path: bytes) -> int | None:
        with contextlib.suppress(FileError):
            return (await listing.look_at(self._api, path, (_FREE_BYTES,))).number(_FREE_BYTES)
        return None

    def name_problem(self, name: bytes) -> str | None:
        if self._server.is_nextcloud and name.endswith((b".part", b".filepart")):
            return "Nextcloud accepts no name that ends in .part or .filepart."
        return None if listing.is_utf8(name) else "A name on a WebDAV server must be valid UTF-8."

    async def open_reader(self, path: bytes, size: int, version: bytes = b"") -> Reader:
        if version:
            return FileReader(self._api, path, size, version)
        entry = await self.stat(path)
        if entry.kind is not Kind.FILE:
            raise FileError(path, "It is not a regular file.")
        return FileReader(self._api, path, size, entry.version, entry)

    # Writing

    async def try_out(self, folder: bytes, tag: str) -> TrialResult | None:
        may_rename = not await self._server.renamer.problem_with(paths.join(folder, b"any name"), tag)
        return await try_out(self._api, folder, tag, may_rename=may_rename)

    def begin(self, target: bytes, rules: UploadRules, token: bytes | None = None) -> Upload:
        return Draft(self._server, target, rules, token)

    async def discard_upload(self, target: bytes, token: bytes) -> None:
        draft = paths.join(paths.parent(target), token) if is_disposable_name(token) else target
        if self._server.chunks:
            await plain_requests.discard(self._server.chunks, chunk_folder(draft), is_folder=True)
        if draft != target:
            await plain_requests.discard(self._api, draft)

    async def write_small(self, path: bytes, content: bytes) -> None:
        if await self.find(path):  # not every server obeys If-None-Match
            raise NameTaken(path)
        call = Call("PUT", path, {"If-None-Match": "*"}, content)
        reply = await self._api.start_unstoppable(self._api.send(call)).result()
        if reply.status == 412:
            if not (reply.was_repeated and (await self.stat(path)).size == len(content)):
                raise NameTaken(path)
        elif not reply.is_ok:
            raise refusal(self.label, "PUT", path, reply)

    async def remove(self, path: bytes, version: bytes = b"") -> None:
        await self._server.remover.remove_file(path, version)

    async def make_folder(self, path: bytes, mode: int = 0o777) -> None:
        if problem := self.name_problem(paths.basename(path)):
            raise FileError(path, problem, "Use another name.")
        await plain_requests.make_folder(self._api, path)

    async def remove_folder(self, path: bytes) -> None:
        await self._server.remover.remove_folder(path)

    async def set_attributes(self, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
        """Sets the time. A mode that comes with a time is passed over, because no file here has one."""
        if mtime is None:
            raise Unsupported(path, "Files on a WebDAV server have no permission bits.")
        headers = {"Content-Type": "application/xml; charset=utf-8"}
        await self._api.call(Call("PROPPATCH", path, headers, _SET_TIME.format(mtime).encode()))
        if (await self.stat(path)).mtime != mtime:
            raise Unsupported(path, "The server does not keep this time.")
