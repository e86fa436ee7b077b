"""Presigned URLs, with which a center reads and writes objects. Only this computer gives an object its final key.

The center sends a small file to a temporary key, which the store then copies. It sends a large file as the parts of a
multipart upload, which this computer begins and completes.
"""

import contextlib
import hashlib
import json
import math
import re
from pathlib import Path

from hpcferry.endpoints.presigned import PartVersions, PresignedUpload, ReadsBack, SignedRequest
from hpcferry.endpoints.s3.api import Call
from hpcferry.endpoints.s3.copying import copy_object
from hpcferry.endpoints.s3.lookup import LONGEST_KEY, can_be_key
from hpcferry.endpoints.s3.metadata import headers_for, quoted_etag
from hpcferry.endpoints.s3.multipart import LARGEST_PART, Multipart, parts_of
from hpcferry.endpoints.s3.naming import Naming
from hpcferry.endpoints.s3.refusals import ConditionFailed, Refusal, StoreError
from hpcferry.endpoints.s3.upload import Store
from hpcferry.endpoints.upload import Metadata, UploadRules
from hpcferry.model.errors import Denied, FerryError, FileError, Mismatch, MustPause, NotFound, Unsupported
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.model.sites.s3 import S3Site
from hpcferry.model.sites.site import Site
from hpcferry.model.text import shown
from hpcferry.system.tasks import in_thread

# Each part costs the center a new connection and several processes, so the parts are larger than our own.
SMALLEST_PART = 16 * BLOCK
_LARGEST_USUAL_PART = 256 * BLOCK
_USUAL_PARTS = 64
_CERTIFICATE = re.compile(rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END (?:TRUSTED )?CERTIFICATE-----")


class S3Presigning:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._api = store.api

    def obstacle_to_uploads(self, site: Site) -> str:
        if isinstance(site, S3Site) and site.direct_uploads:
            return ""
        return (
            f"Direct uploads to {site.name} are switched off, for your safety. Many stores run Ceph. Before its "
            "versions 19.2.6 and 20.2.4, Ceph has a security hole (CVE-2026-54330): whoever gets the temporary "
            "address for one upload can read all that your key can read. The center's administrators could see such "
            "addresses. If the store is not affected, or you accept the risk, allow direct uploads in the settings of "
            f"{site.name} (direct_uploads)."
        )

    def plain_request(self, path: bytes) -> SignedRequest:
        bucket = b"/".join(path.split(b"/")[:2])
        return SignedRequest(self._api.presigned_url(Call("HEAD", bucket), 1).partition("?")[0])

    async def certificates(self) -> bytes:
        if not (name := self._api.client.site.ca_file):
            return b""
        try:
            content = await in_thread(lambda: Path(name).expanduser().read_bytes())
        except OSError as error:
            message = f"The CA file {shown(name)} cannot be read. {error.strerror}."
            raise MustPause(message, "Correct it in the site's settings, then resume.") from None
        return b"".join(found + b"\n" for found in _CERTIFICATE.findall(content))  # the file may also hold a key

    def parts_of(self, size: int) -> list[Segment]:
        usual = min(_LARGEST_USUAL_PART, BLOCK * math.ceil(size / _USUAL_PARTS / BLOCK))
        return parts_of(size, max(SMALLEST_PART, usual))

    def download(self, path: bytes, version: bytes, seconds: int) -> SignedRequest:
        call = Call("GET", path, headers={"If-Match": quoted_etag(version)})
        md5 = version.decode() if re.fullmatch(rb"[0-9a-f]{32}", version) else ""
        return SignedRequest(self._api.presigned_url(call, seconds), call.headers, md5)

    def upload(self, target: bytes, draft: bytes, rules: UploadRules, token: bytes = b"") -> PresignedUpload:
        return _Upload(self._store, target, draft, rules, token)

    def error_for(self, status: int, code: str, path: bytes) -> FerryError:
        return Refusal(status, code, "", "").as_error(self._api.label, path)


class _Upload:
    """If the store does not check digests, a multipart upload also goes to the temporary key, to be read back."""

    def __init__(self, store: Store, target: bytes, draft: bytes, rules: UploadRules, token: bytes) -> None:
        self._store = store
        self._api = store.api
        self._target = target
        self._draft = draft
        self._rules = rules
        self.token = token

    async def begin(self, metadata: Metadata, *, in_parts: bool, is_checked: bool) -> None:
        if not (can_be_key(self._target) and can_be_key(self._draft)):
            reason = f"A store accepts only paths of up to {LONGEST_KEY:,} bytes of UTF-8."
            raise FileError(self._target, reason, "Rename it, or send it to another system.")
        upload_id = ""
        if in_parts:
            if parts_of(metadata.size or 0)[0].size > LARGEST_PART:
                raise FileError(self._target, "It is larger than the 53 TB that a store can take.", "Split it.")
            path = self._target if is_checked else self._draft
            upload_id = (await Multipart.create(self._api, path, _headers(metadata))).id
        self.token = json.dumps({"id": upload_id, "checked": is_checked}).encode()

    @property
    def is_checked(self) -> bool:
        return bool(json.loads(self.token)["checked"])

    @property
    def _multipart(self) -> Multipart | None:
        upload_id = json.loads(self.token)["id"] if self.token else ""
        return Multipart(self._api, self._target if self.is_checked else self._draft, upload_id) if upload_id else None

    def request(self, number: int, seconds: int) -> SignedRequest:
        call = upload.part_call(number) if (upload := self._multipart) else Call("PUT", self._draft)
        return SignedRequest(self._api.presigned_url(call, seconds))

    async def still_held(self, sent: PartVersions) -> set[int] | None:
        try:
            stored = await upload.stored_parts() if (upload := self._multipart) else set(sent.items())
        except NotFound:
            return None
        except (Denied, Unsupported):
            return set(sent)  # the store still compares the versions at the end
        return {number for number, _ in stored & set(sent.items())}

    async def commit(
        self, metadata: Metadata, sent: PartVersions, replacing: Entry | None, reads_back: ReadsBack
    ) -> Entry:
        upload = self._multipart
        if upload and self.is_checked:
            return await self._complete(upload, sent, replacing, reads_back)
        if upload and not await self._store.lookup.head(self._draft, Kind.FILE):
            await self._complete(upload, sent, None, reads_back)
        return await self._copy_draft(metadata, b"" if upload else sent[1], replacing, reads_back)

    async def _complete(
        self, upload: Multipart, sent: PartVersions, replacing: Entry | None, reads_back: ReadsBack
    ) -> Entry:
        our_versions = {_joined_version(sent)}

        async def holds_our_data(entry: Entry) -> bool:
            return entry.version in our_versions - {b""} or await reads_back(upload.path, entry)

        has_condition = not replacing and await self._store.trials.refuses_taken_names(upload.path, self._rules.tag)
        call = upload.complete_call(sent, {"If-None-Match": "*"} if has_condition else {})
        naming = Naming(self._api, self._store.lookup, upload.path, replacing, holds_our_data)
        try:
            our_versions.add(await naming.send(call))
        except (NotFound, StoreError) as error:
            if isinstance(error, StoreError) and error.code not in ("InvalidPart", "EntityTooSmall"):
                raise
            raise Mismatch(self._target, "size") from error
        copy = (await self._store.lookup.get(upload.path)).entry
        if self.is_checked and not await holds_our_data(copy):
            raise self._changed_at_once()
        return copy

    def _changed_at_once(self) -> FileError:
        return FileError(
            self._target, "It changed at the moment when it got its final name.", "Retry to compare the files again."
        )

    async def _copy_draft(
        self, metadata: Metadata, sent_version: bytes, replacing: Entry | None, reads_back: ReadsBack
    ) -> Entry:
        lookup = self._store.lookup
        draft = await lookup.head(self._draft, Kind.FILE)
        if not draft or draft.entry.size != metadata.size:
            raise Mismatch(self._target, "size")
        # The URL works more than once, so the draft may no longer be what the store has checked.
        is_as_checked = self.is_checked and bool(sent_version) and draft.entry.version == sent_version
        if not (is_as_checked or await reads_back(self._draft, draft.entry)):
            raise Mismatch(self._target, "checksum")

        async def holds_our_data(copy: Entry) -> bool:
            is_same_data = bool(copy.version) and copy.version == draft.entry.version
            return is_same_data or await reads_back(self._target, copy)

        naming = Naming(self._api, lookup, self._target, replacing, holds_our_data)
        try:
            await copy_object(self._api, draft, self._target, _headers(metadata), naming.send)
        except ConditionFailed:
            raise Mismatch(self._target, "checksum") from None
        copy = (await lookup.get(self._target)).entry
        if not await holds_our_data(copy):
            raise self._changed_at_once()
        await self._remove_draft()
        return copy

    async def abort(self) -> None:
        if upload := self._multipart:
            await upload.abort()
        if self.token and not (upload and self.is_checked):
            await self._remove_draft()

    async def _remove_draft(self) -> None:
        with contextlib.suppress(FileError):
            await self._api.call(Call("DELETE", self._draft))


def _headers(metadata: Metadata) -> dict[str, str]:
    return headers_for(Kind.FILE, metadata.mode, metadata.mtime)


def _joined_version(sent: PartVersions) -> bytes:
    """Returns the ETag that most stores give to an object that is made of these parts."""
    with contextlib.suppress(ValueError):
        joined = b"".join(bytes.fromhex(version.decode()) for _, version in sorted(sent.items()))
        return b"%s-%d" % (hashlib.md5(joined, usedforsecurity=False).hexdigest().encode(), len(sent))
    return b""
