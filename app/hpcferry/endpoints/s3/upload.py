"""Uploads to a store: one PUT for a small file, and a multipart upload for all others.

The store gets a digest with each piece of data. If it was not seen to refuse a wrong digest, the data goes to a
temporary key first, is read back from there, and is then copied to its final key.
"""

import abc
import contextlib
import dataclasses
import hashlib
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass

from hpcferry.endpoints.s3.api import Api, Call
from hpcferry.endpoints.s3.copying import copy_object
from hpcferry.endpoints.s3.digests import Check, with_digest
from hpcferry.endpoints.s3.lookup import LONGEST_KEY, Lookup, can_be_key
from hpcferry.endpoints.s3.metadata import headers_for, quoted_etag, version_in
from hpcferry.endpoints.s3.multipart import LARGEST_PART, MOST_PARTS, Multipart, parts_of
from hpcferry.endpoints.s3.naming import Naming
from hpcferry.endpoints.s3.reader import ObjectReader
from hpcferry.endpoints.s3.refusals import StoreError
from hpcferry.endpoints.s3.trials import Trials
from hpcferry.endpoints.temporary import temporary_name
from hpcferry.endpoints.upload import Metadata, PartPlan, Put, Stored, Upload, UploadRules
from hpcferry.endpoints.web.streamed_body import StreamedBody
from hpcferry.model.errors import Denied, FileError, Mismatch, NotFound, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK, Digests, Segment, total
from hpcferry.system.tasks import both, hashed, in_batches

LARGEST_PART_IN_MEMORY = 32 * BLOCK  # a file of more than 335 GB has larger parts, which are streamed
_READ_BACK_BYTES = 4 * BLOCK
_PARTS_READ_AT_ONCE = 4


@dataclass(frozen=True)
class Store:
    api: Api
    lookup: Lookup
    trials: Trials


class ObjectUpload(Upload):
    """Chooses between the two ways at each `start`, since a file may have changed its size between two tries."""

    readable_at = None

    def __init__(self, store: Store, target: bytes, rules: UploadRules, token: bytes | None) -> None:
        self._store = store
        self._target = target
        self._rules = rules
        self._in_parts = InParts(store, target, rules, token or b"")
        self._way: Way = self._in_parts

    @property
    def token(self) -> bytes:  # type: ignore[override]
        return self._in_parts.token

    async def start(self, metadata: Metadata, sent: Mapping[Segment, bytes]) -> PartPlan:
        if not can_be_key(self._target):
            reason = f"A store accepts only paths of up to {LONGEST_KEY:,} bytes of UTF-8."
            raise FileError(self._target, reason, "Rename it, or send it to another system.")
        if metadata.size is not None and len(parts_of(metadata.size)) == 1:
            await self._in_parts.abort()
            self._way = InOnePut(self._store, self._target, self._rules)
        else:
            self._way = self._in_parts
        return await self._way.start(metadata, sent)

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Put]:
        async with self._way.sending(parts) as put:
            yield put

    async def seal(self) -> None:
        """Does nothing. A store gets the time and the mode together with the data."""

    async def commit(self, replacing: Entry | None) -> Entry:
        return await self._way.commit(replacing)

    async def abort(self) -> None:
        await self._in_parts.abort()


class Way(abc.ABC):
    """What the two ways to upload have in common: they end by giving verified data its final key."""

    def __init__(self, store: Store, target: bytes, rules: UploadRules) -> None:
        self._store = store
        self._api = store.api
        self._target = target
        self._rules = rules
        self._metadata = Metadata(0, 0, None)
        self._digests: Digests = {}

    @abc.abstractmethod
    async def start(self, metadata: Metadata, sent: Mapping[Segment, bytes]) -> PartPlan: ...

    @abc.abstractmethod
    def sending(self, parts: Sequence[Segment]) -> contextlib.AbstractAsyncContextManager[Put]: ...

    @abc.abstractmethod
    async def commit(self, replacing: Entry | None) -> Entry: ...

    @property
    def _headers(self) -> dict[str, str]:
        return headers_for(Kind.FILE, self._metadata.mode, self._metadata.mtime)

    def _new_temporary_path(self) -> bytes:
        return paths.join(paths.parent(self._target), temporary_name(self._rules.tag))

    def _naming(self, path: bytes, replacing: Entry | None) -> Naming:
        async def holds_our_data(entry: Entry) -> bool:
            return await self._reads_back(path, entry)

        return Naming(self._api, self._store.lookup, path, replacing, holds_our_data)

    async def _reads_back(self, path: bytes, entry: Entry) -> bool:
        """Reads an object, and returns whether it is the data that was put."""
        if entry.kind is not Kind.FILE or entry.size != total(self._digests):
            return False
        reader = ObjectReader(self._api, path, entry.version)
        found: Digests = {}

        async def read(part: Segment) -> None:
            hasher = hashlib.sha256()
            for offset in range(part.start, part.end, _READ_BACK_BYTES):
                await hashed(hasher, await reader.read(offset, min(_READ_BACK_BYTES, part.end - offset)))
            found[part] = hasher.digest()

        await in_batches(read, list(self._digests), _PARTS_READ_AT_ONCE)
        return found == self._digests

    async def _verify_and_copy(self, temporary: bytes, replacing: Entry | None) -> Entry:
        try:
            draft = await self._store.lookup.get(temporary)
            if not await self._reads_back(temporary, draft.entry):
                raise Mismatch(self._target, "checksum")
            await copy_object(self._api, draft, self._target, {}, self._naming(self._target, replacing).send)
        finally:
            with contextlib.suppress(FileError):
                await self._api.start_unstoppable(self._api.call(Call("DELETE", temporary))).result()
        copy = (await self._store.lookup.get(self._target)).entry
        is_same_data = bool(copy.version) and copy.version == draft.entry.version
        if not (is_same_data or await self._reads_back(self._target, copy)):
            raise FileError(
                self._target,
                "The store damaged the copy when it gave the copy its final name.",
                "Delete it, and retry.",
            )
        return copy


class InOnePut(Way):
    """Keeps the data in memory until the commit, since the PUT also gives it its final key."""

    _data = b""

    async def start(self, metadata: Metadata, sent: Mapping[Segment, bytes]) -> PartPlan:
        self._metadata = metadata
        self._digests = {Segment(0, 0): hashlib.sha256().digest()}
        return PartPlan([], [Segment(0, metadata.size or 0)], whole_parts=True)

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Put]:
        async def put(offset: int, data: bytes, digest: bytes = b"") -> Stored:
            self._data = data
            self._digests = {Segment(0, len(data)): digest or await hashed(hashlib.sha256(), data)}
            return Stored(b"", len(data))

        yield put

    async def commit(self, replacing: Entry | None) -> Entry:
        target, tag, [sha256] = self._target, self._rules.tag, self._digests.values()
        check, condition = await both(self._store.trials.check_of_objects(target, tag), self._condition(replacing))
        if check is Check.NONE and self._data:
            temporary = self._new_temporary_path()
            await self._api.call(Call("PUT", temporary, headers=self._headers, body=self._data, sha256=sha256))
            return await self._verify_and_copy(temporary, replacing)
        call = await with_digest(Call("PUT", target, headers=self._headers | condition, body=self._data), check, sha256)
        version = await self._naming(target, replacing).send(call, store_checks=bool(condition) and not replacing)
        mtime, manners = self._metadata.mtime, self._rules.manners
        if mtime is None or not (manners.time_step and manners.keeps_modes):
            return (await self._store.lookup.get(target)).entry
        return Entry(paths.basename(target), Kind.FILE, len(self._data), mtime, self._metadata.mode, version=version)

    async def _condition(self, replacing: Entry | None) -> dict[str, str]:
        """Returns the header that makes the store refuse the PUT if the key is no longer as we saw it."""
        trials, target, tag = self._store.trials, self._target, self._rules.tag
        if not replacing:
            return {"If-None-Match": "*"} if await trials.refuses_taken_names(target, tag) else {}
        if replacing.kind is Kind.FILE and replacing.version and await trials.refuses_changed_objects(target, tag):
            return {"If-Match": quoted_etag(replacing.version)}
        return {}


@dataclass(frozen=True)
class SentPart:
    """A part's token, as the journal keeps it."""

    number: int
    sha256: bytes
    version: bytes

    def encode(self) -> bytes:
        return b"%d %s %s" % (self.number, self.sha256.hex().encode(), self.version)

    @staticmethod
    def decode(token: bytes) -> "SentPart":
        number, sha256, version = token.split(b" ", 2)
        return SentPart(int(number), bytes.fromhex(sha256.decode()), version)


def multipart_in(api: Api, token: bytes) -> Multipart | None:
    if not token:
        return None
    stored = json.loads(token)
    return Multipart(api, stored["path"].encode(), stored["id"])


class InParts(Way):
    """The token has the upload's id and key, and the settings that cannot change once the upload has begun."""

    def __init__(self, store: Store, target: bytes, rules: UploadRules, token: bytes) -> None:
        super().__init__(store, target, rules)
        self.token = token
        self._check = Check.NONE
        self._numbers: dict[Segment, int] = {}
        self._sent: dict[Segment, SentPart] = {}
        self._is_streamed = False

    @property
    def _upload(self) -> Multipart:
        upload = multipart_in(self._api, self.token)
        assert upload
        return upload

    async def start(self, metadata: Metadata, sent: Mapping[Segment, bytes]) -> PartPlan:
        parts = [] if metadata.size is None else parts_of(metadata.size)
        if parts and parts[0].size > LARGEST_PART:
            raise FileError(self._target, "It is larger than the 53 TB that a store can take.", "Split it.")
        self._metadata = metadata
        self._is_streamed = bool(parts) and parts[0].size > LARGEST_PART_IN_MEMORY
        self._check = await self._store.trials.check_of_parts(self._target, self._rules.tag)
        if self._is_streamed and self._check is Check.MD5:
            self._check = Check.NONE  # only the SHA-256 of a streamed part is known beforehand
        settings = [metadata.size, metadata.mode, metadata.mtime, self._check is Check.NONE]
        can_resume = bool(self.token) and json.loads(self.token)["settings"] == settings
        held = await self._still_held(sent) if can_resume else None
        if held is None:
            await self.abort()
            path = self._new_temporary_path() if self._check is Check.NONE else self._target
            upload = await Multipart.create(self._api, path, self._headers)
            self.token = json.dumps({"id": upload.id, "path": path.decode(), "settings": settings}).encode()
        self._sent = held or {}
        self._numbers = {part: number for number, part in enumerate(parts, 1)}
        missing = [part for part in parts if part not in self._sent]
        return PartPlan(list(self._sent), missing, whole_parts=True, digest_first=self._is_streamed)

    async def _still_held(self, sent: Mapping[Segment, bytes]) -> dict[Segment, SentPart] | None:
        """Returns the parts that need not be sent again, or None if the upload has vanished."""
        ours = {part: SentPart.decode(token) for part, token in sent.items() if token}
        try:
            stored = await self._upload.stored_parts()
        except NotFound:
            return None
        except (Denied, Unsupported):
            return ours  # the store still compares the ETags at the end
        return {part: token for part, token in ours.items() if (token.number, token.version) in stored}

    @contextlib.asynccontextmanager
    async def sending(self, parts: Sequence[Segment]) -> AsyncIterator[Put]:
        streams: dict[Segment, StreamedBody[bytes]] = {}
        by_offset = {part.start: part for part in parts}
        step = next(iter(self._numbers), Segment(0, 1)).size

        async def put_whole(offset: int, data: bytes, digest: bytes = b"") -> Stored:
            token = await self._send_part(by_offset[offset], data, digest or await hashed(hashlib.sha256(), data))
            return Stored(token, len(data))

        async def put_block(offset: int, data: bytes, digest: bytes = b"") -> Stored:
            part = by_offset[offset - offset % step]
            if part not in streams:
                streams[part] = StreamedBody(part, lambda body: self._send_part(part, body, digest))
            return Stored(await streams[part].put(offset, data) or b"", len(data))

        try:
            yield put_block if self._is_streamed else put_whole
        finally:
            for stream in streams.values():
                stream.close()

    async def _send_part(self, part: Segment, body: bytes | AsyncIterator[bytes], sha256: bytes) -> bytes:
        # Data from a pipe has no planned parts. It comes one part after the other.
        number = self._numbers.get(part) or 1 + sum(earlier.start < part.start for earlier in self._sent)
        if number > MOST_PARTS:
            raise FileError(
                self._target, "It is too large to be sent from a pipe.", "Save it as a file, and copy that."
            )
        headers = {} if isinstance(body, bytes) else {"Content-Length": str(part.size)}
        call = dataclasses.replace(self._upload.part_call(number), body=body, headers=headers, about=self._target)
        try:
            reply = await self._api.call(await with_digest(call, self._check, sha256))
        except NotFound:
            raise Mismatch(self._target, "size") from None  # the upload has vanished, so the next try begins anew
        self._sent[part] = SentPart(number, sha256, version_in(reply.headers.get("ETag")))
        return self._sent[part].encode()

    async def commit(self, replacing: Entry | None) -> Entry:
        if not self._sent:  # an empty pipe; a store completes no upload without parts
            await self.abort()
            empty = InOnePut(self._store, self._target, self._rules)
            await empty.start(dataclasses.replace(self._metadata, size=0), {})
            return await empty.commit(replacing)
        self._digests = {part: sent.sha256 for part, sent in self._sent.items()}
        upload = self._upload
        is_final = upload.path == self._target
        has_condition = (
            is_final and not replacing and await self._store.trials.refuses_taken_names(self._target, self._rules.tag)
        )
        versions = {sent.number: sent.version for sent in self._sent.values()}
        call = upload.complete_call(versions, {"If-None-Match": "*"} if has_condition else {})
        try:
            # We look first in any case, since some stores obey the condition on PUT but not here.
            version = await self._naming(upload.path, replacing if is_final else None).send(call)
        except (NotFound, StoreError) as error:
            if isinstance(error, StoreError) and error.code != "InvalidPart":
                raise
            await self.abort()
            raise Mismatch(self._target, "size") from error
        self.token = b""
        if not is_final:
            return await self._verify_and_copy(upload.path, replacing)
        copy = (await self._store.lookup.get(self._target)).entry
        has_our_time = self._metadata.mtime in (None, copy.mtime) or not self._rules.manners.time_step
        if not (copy.version == version if version else has_our_time) and not await self._reads_back(
            self._target, copy
        ):
            raise FileError(
                self._target, "Someone else has written it at the same moment.", "Retry to compare the files again."
            )
        return copy

    async def abort(self) -> None:
        if self.token:
            await self._upload.abort()
            self.token = b""
