"""Uploads to a WebDAV server. The data goes into a draft under a private name, is verified, and is then renamed."""

import contextlib
import hashlib
from collections.abc import AsyncIterator, Mapping, Sequence

from hpcferry.endpoints.temporary import is_disposable_name, temporary_name
from hpcferry.endpoints.upload import Metadata, PartPlan, Put, Stored, Upload, UploadRules
from hpcferry.endpoints.webdav import chunks, listing
from hpcferry.endpoints.webdav.api import Call
from hpcferry.endpoints.webdav.chunks import InChunks, chunk_folder
from hpcferry.endpoints.webdav.plain_requests import delete_ours, discard
from hpcferry.endpoints.webdav.reader import FileReader
from hpcferry.endpoints.webdav.server import Server
from hpcferry.endpoints.webdav.server_hash import WholeFileHash, hashes_of
from hpcferry.endpoints.webdav.ways import InOnePut, InOneStream, InRanges, Way
from hpcferry.model.errors import FileError, Mismatch, NameTaken, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import BLOCK, Digests, Segment, total
from hpcferry.system.tasks import hashed


class Draft(Upload):
    """The token is the draft's name. For an upload in place, it is the path of the file itself."""

    def __init__(self, server: Server, target: bytes, rules: UploadRules, token: bytes | None) -> None:
        self._server = server
        self._api = server.api
        self._target = target
        self._folder = paths.parent(target)
        self._rules = rules
        if rules.in_place:
            self.token = self._path = target
        else:
            is_ours = token is not None and is_disposable_name(token)
            ending = b"probe" if server.is_nextcloud else b"part"  # Nextcloud refuses names that end in ".part"
            self.token = token if token and is_ours else temporary_name(rules.tag, ending)
            self._path = paths.join(self._folder, self.token)
        self.readable_at = self._path
        self._may_exist = token == self.token
        self._may_have_chunks = self._may_exist
        self._metadata = Metadata(0, 0, None)
        self._way: Way = InOnePut(server, self._path, self._metadata, self._clear)
        self._size = 0
        self._piped: Digests = {}
        self._hash: WholeFileHash | None = None
        self._is_complete = False
        self._is_confirmed = False

    async def start(self, metadata: Metadata, sent: Mapping[Segment, bytes]) -> PartPlan:
        if not self._rules.in_place:
            await self._server.renamer.require_usable(self._target, self._rules.tag)
        is_nextcloud = self._server.is_nextcloud
        hash_name = "sha256" if is_nextcloud else await self._server.trials.hash_name(self._folder, self._rules.tag)
        self._metadata = metadata
        self._size = total(sent) if metadata.size is None else metadata.size
        self._is_complete = self._is_confirmed = False
        self._way = await self._choose_way(has_digests=bool(hash_name) and not is_nextcloud)
        # A pipe does not tell when it has ended, so its chunks are joined only in `seal`, and are verified there.
        self.readable_at = None if metadata.size is None and isinstance(self._way, InChunks) else self._path
        self._piped = {} if self.readable_at else dict(sent)
        plan = await self._way.plan(sent.keys() if self._may_exist or self._may_have_chunks else ())
        is_useful = metadata.size is not None and not plan.held and (hash_name or self._size <= BLOCK)
        self._hash = WholeFileHash(hash_name or "sha256") if is_useful else None
        return plan

    async def _choose_way(self, *, has_digests: bool) -> Way:
        server, size, tag = self._server, self._metadata.size, self._rules.tag
        details = server, self._path, self._metadata, self._clear
        is_one_block = size is not None and size <= BLOCK
        fits_into_memory = size is not None and size <= chunks.CHUNK
        if server.chunks and not fits_into_memory:
            return InChunks(*details)
        if not (is_one_block or server.is_nextcloud) and await server.trials.takes_ranges(self._folder, tag):
            return InRanges(*details)
        if fits_into_memory:
            return InOnePut(*details, with_md5=has_digests)
        return InOneStream(*details, waits_for_redirect=await server.trials.redirects_uploads(self._folder, tag))

    async def _clear(self) -> None:
        if self._may_exist:
            with contextlib.suppress(NotFound):
                await self._remove()
        elif self._rules.in_place and await listing.find(self._api, self._target):
            raise NameTaken(self._target)
        self._may_exist = True

    async def _remove(self) -> None:
        if self._rules.in_place:
            await self._server.remover.remove_file(self._target, b"")
        else:
            await delete_ours(self._api, self._path)

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Put]:
        async def put(offset: int, data: bytes, digest: bytes = b"") -> Stored:
            if self._hash:
                await self._hash.add(offset, data)
            await write(offset, data)
            return Stored(b"" if self.readable_at else await hashed(hashlib.sha256(), data), len(data))

        self._may_have_chunks = self._may_have_chunks or isinstance(self._way, InChunks)
        async with self._way.sending(parts) as write:
            yield put
        if self._metadata.size is None and not total(parts):  # an empty pipe
            await self.complete()

    async def complete(self) -> None:
        if self._is_complete:
            return
        if not self._size:
            self._way = empty = InOnePut(self._server, self._path, self._metadata, self._clear)
            await empty.write(0, b"")
        await self._way.complete()
        if self._may_have_chunks and not isinstance(self._way, InChunks):  # the file has shrunk since an earlier try
            await self._discard_chunks()
        self._is_complete = True

    async def is_confirmed(self) -> bool:
        if not self._hash or (ours := self._hash.digest(self._size)) is None:
            return False
        name, api, draft = self._hash.name, self._api, self._path
        theirs = self._way.hashes
        if name not in theirs and self._size <= BLOCK:
            reply = await api.send(Call("GET", draft))
            is_equal = hashlib.new(name, reply.body, usedforsecurity=False).digest() == ours
            self._is_confirmed = reply.status == 200 and not reply.is_cut and is_equal
            return self._is_confirmed
        if name not in theirs:
            theirs = await hashes_of(api, draft, is_nextcloud=self._server.is_nextcloud)
        self._is_confirmed = theirs.get(name) == ours
        return self._is_confirmed

    async def seal(self) -> Entry | None:
        await self.complete()
        await self._verify_piped_chunks()
        if self._is_confirmed and self._size <= BLOCK and not self._way.hashes:
            return None  # it has been read back to its end, so its size is right
        return await listing.stat(self._api, self._path)

    async def _verify_piped_chunks(self) -> None:
        reader = FileReader(self._api, self._path, self._size, b"")
        try:
            for part in sorted((part for part in self._piped if part.size), key=lambda part: part.start):
                if await hashed(hashlib.sha256(), await reader.read(part.start, part.size)) != self._piped[part]:
                    raise Mismatch(self._target, "checksum")
        finally:
            reader.release()

    async def commit(self, replacing: Entry | None) -> Entry:
        if not self._rules.in_place:
            await self._server.renamer.put_in_place(self._path, self._target, replacing, self._rules)
        return await listing.stat(self._api, self._target)

    async def abort(self) -> None:
        await self._discard_chunks()
        if self._may_exist:
            with contextlib.suppress(FileError):
                await self._remove()
                self._may_exist = False

    async def _discard_chunks(self) -> None:
        if self._may_have_chunks and self._server.chunks:
            await discard(self._server.chunks, chunk_folder(self._path), is_folder=True)
        self._may_have_chunks = False
