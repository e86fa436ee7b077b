"""The calls of S3 that the practice store answers: those that HPC Ferry makes."""

import base64
import hashlib
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from email.message import Message
from email.utils import formatdate
from typing import BinaryIO
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from hpcferry.demo.store_objects import Data, Objects, OpenUpload, StoredObject, StoreRefusal, chunks_of, discard

_KEYS_ON_A_PAGE = 1000

Element = tuple[str, "str | int | list[Element]"]


@dataclass(frozen=True)
class StoreRequest:
    method: str
    bucket: str
    key: str
    query: Mapping[str, str]
    headers: Message
    body: Data


@dataclass(frozen=True)
class StoreReply:
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    document: bytes = b""
    data: BinaryIO | None = None  # an object's open file, from which Content-Length bytes are sent


def document(tag: str, children: list[Element], status: int = 200) -> StoreReply:
    def build(tag: str, content: str | int | list[Element]) -> ElementTree.Element:
        element = ElementTree.Element(tag)
        if isinstance(content, list):
            element.extend(build(*child) for child in content)
        else:
            element.text = str(content)
        return element

    return StoreReply(status, {"Content-Type": "application/xml"}, ElementTree.tostring(build(tag, children), "utf-8"))


class StoreCalls:
    """Answers one request at a time. It removes the file of a request's body, unless that has become an object."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def answer(self, request: StoreRequest) -> StoreReply:
        is_kept = False
        try:
            _require_digests(request)
            if request.method == "PUT" and request.key and "x-amz-copy-source" not in request.headers:
                reply = self._put_part(request) if "uploadId" in request.query else self._put_object(request)
                is_kept = True
                return reply
            return self._about_object(request) if request.key else self._about_bucket(request)
        finally:
            if not is_kept:
                discard(request.body)

    # Buckets

    def _about_bucket(self, request: StoreRequest) -> StoreReply:
        buckets, name = self._objects.buckets, request.bucket
        match request.method:
            case "GET" if not name:
                listed: list[Element] = [("Bucket", [("Name", bucket)]) for bucket in sorted(buckets)]
                return document("ListAllMyBucketsResult", [("Buckets", listed)])
            case "GET" if request.query.get("list-type") == "2":
                return self._list(name, request.query)
            case "PUT" if not request.query:
                if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", name):
                    raise StoreRefusal(400, "InvalidBucketName")
                buckets.setdefault(name, {})
                return StoreReply()
            case "DELETE" if not request.query:
                if self._objects.bucket(name):
                    raise StoreRefusal(409, "BucketNotEmpty")
                del buckets[name]
                return StoreReply(204)
        raise StoreRefusal(501, "NotImplemented")

    def _list(self, bucket: str, query: Mapping[str, str]) -> StoreReply:
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter", "")
        after, most = unquote(query.get("continuation-token", "")), int(query.get("max-keys", _KEYS_ON_A_PAGE))
        names = [name for name in self._objects.names_below(bucket, prefix, delimiter) if name > after]
        page = names[: max(1, min(most, _KEYS_ON_A_PAGE))]
        children: list[Element] = [("EncodingType", "url"), ("IsTruncated", str(len(page) < len(names)).lower())]
        if len(page) < len(names):
            children.append(("NextContinuationToken", quote(page[-1])))
        for name in page:
            if delimiter and delimiter in name[len(prefix) :]:
                children.append(("CommonPrefixes", [("Prefix", quote(name))]))
            else:
                stored = self._objects.get(bucket, name)
                when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(stored.stored_at))
                facts: list[Element] = [("Size", stored.data.size), ("LastModified", when), ("ETag", stored.etag)]
                children.append(("Contents", [("Key", quote(name)), *facts]))
        return document("ListBucketResult", children)

    # Objects

    def _about_object(self, request: StoreRequest) -> StoreReply:
        upload_id = request.query.get("uploadId")
        match request.method:
            case "GET" | "HEAD" if not request.query:
                return self._get(request)
            case "PUT" if not request.query:
                return self._copy(request)
            case "DELETE" if not request.query:
                self._objects.delete(request.bucket, request.key)
                return StoreReply(204)
            case "POST" if "uploads" in request.query:
                return self._begin_upload(request)
            case "GET" if upload_id:
                return self._list_parts(request)
            case "POST" if upload_id:
                return self._complete(request)
            case "DELETE" if upload_id:
                self._upload(request)
                self._objects.end_upload(upload_id)
                return StoreReply(204)
        raise StoreRefusal(501, "NotImplemented")

    def _get(self, request: StoreRequest) -> StoreReply:
        stored = self._objects.get(request.bucket, request.key)
        if request.headers.get("If-Match", stored.etag) != stored.etag:
            raise StoreRefusal(412, "PreconditionFailed")
        headers = {**stored.headers, "ETag": stored.etag, "Last-Modified": formatdate(stored.stored_at, usegmt=True)}
        status, start, end = 200, 0, stored.data.size
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", "")):
            status, start, end = 206, int(wanted[1]), min(end, int(wanted[2] or end) + 1)
            if start >= end:
                raise StoreRefusal(416, "InvalidRange")
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{stored.data.size}"
        headers["Content-Length"] = str(end - start)
        if request.method == "HEAD":
            return StoreReply(status, headers)
        data = stored.data.file.open("rb")
        data.seek(start)
        return StoreReply(status, headers, data=data)

    def _require_conditions(self, request: StoreRequest) -> None:
        existing = self._objects.bucket(request.bucket).get(request.key)
        is_taken = existing and request.headers.get("If-None-Match") == "*"
        expected = request.headers.get("If-Match")
        if is_taken or (expected and expected != self._objects.get(request.bucket, request.key).etag):
            raise StoreRefusal(412, "PreconditionFailed")

    def _put_object(self, request: StoreRequest) -> StoreReply:
        self._require_conditions(request)
        new = StoredObject(request.body, etag_of(request.body), _metadata(request))
        self._objects.put(request.bucket, request.key, new)
        return StoreReply(headers={"ETag": new.etag})

    def _copy(self, request: StoreRequest) -> StoreReply:
        bucket, _, key = unquote(request.headers["x-amz-copy-source"]).lstrip("/").partition("/")
        source = self._objects.get(bucket, key)
        if request.headers.get("x-amz-copy-source-if-match", source.etag) != source.etag:
            raise StoreRefusal(412, "PreconditionFailed")
        self._require_conditions(request)
        headers = _metadata(request) if request.headers["x-amz-metadata-directive"] == "REPLACE" else source.headers
        new = StoredObject(self._objects.write(_joined([source.data])), source.etag, headers)
        self._objects.put(request.bucket, request.key, new)
        return document("CopyObjectResult", [("ETag", new.etag)])

    # Uploads in parts

    def _upload(self, request: StoreRequest) -> OpenUpload:
        return self._objects.upload(request.query["uploadId"], request.bucket, request.key)

    def _begin_upload(self, request: StoreRequest) -> StoreReply:
        self._objects.bucket(request.bucket)
        upload_id = secrets.token_hex(16)
        self._objects.uploads[upload_id] = OpenUpload(request.bucket, request.key, _metadata(request))
        return document("InitiateMultipartUploadResult", [("UploadId", upload_id)])

    def _put_part(self, request: StoreRequest) -> StoreReply:
        parts, number = self._upload(request).parts, int(request.query["partNumber"])
        if number in parts:
            discard(parts[number])
        parts[number] = request.body
        return StoreReply(headers={"ETag": etag_of(request.body)})

    def _list_parts(self, request: StoreRequest) -> StoreReply:
        parts: list[Element] = [
            ("Part", [("PartNumber", number), ("ETag", etag_of(part)), ("Size", part.size)])
            for number, part in sorted(self._upload(request).parts.items())
        ]
        return document("ListPartsResult", [("IsTruncated", "false"), *parts])

    def _complete(self, request: StoreRequest) -> StoreReply:
        upload = self._upload(request)
        self._require_conditions(request)
        parts = []
        for named in ElementTree.parse(request.body.file).iterfind("{*}Part"):
            part = upload.parts.get(int(named.findtext("{*}PartNumber", "")))
            if not part or named.findtext("{*}ETag", "").strip('"') != part.md5.hex():
                raise StoreRefusal(400, "InvalidPart")
            parts.append(part)
        md5_of_parts = hashlib.md5(b"".join(part.md5 for part in parts), usedforsecurity=False).hexdigest()
        new = StoredObject(self._objects.write(_joined(parts)), f'"{md5_of_parts}-{len(parts)}"', upload.headers)
        self._objects.put(request.bucket, request.key, new)
        self._objects.end_upload(request.query["uploadId"])
        return document("CompleteMultipartUploadResult", [("ETag", new.etag)])


def etag_of(data: Data) -> str:
    return f'"{data.md5.hex()}"'


def _require_digests(request: StoreRequest) -> None:
    if request.headers["x-amz-content-sha256"] not in ("UNSIGNED-PAYLOAD", request.body.sha256.hex()):
        raise StoreRefusal(400, "XAmzContentSHA256Mismatch")
    if request.headers["Content-MD5"] not in (None, base64.b64encode(request.body.md5).decode()):
        raise StoreRefusal(400, "BadDigest")


def _metadata(request: StoreRequest) -> dict[str, str]:
    headers = {name.lower(): value for name, value in request.headers.items()}
    return {name: value for name, value in headers.items() if name.startswith("x-amz-meta-") or name == "content-type"}


def _joined(parts: list[Data]) -> Iterator[bytes]:
    for part in parts:
        with part.file.open("rb") as opened:
            yield from chunks_of(opened, part.size)
