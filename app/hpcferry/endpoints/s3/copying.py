"""Has the store copy an object. That is the only way to rename an object, or to change its time or mode."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import quote

from hpcferry.endpoints.s3 import metadata
from hpcferry.endpoints.s3.api import Api, Call
from hpcferry.endpoints.s3.lookup import Found
from hpcferry.endpoints.s3.multipart import Multipart, parts_of, version_in_result
from hpcferry.model.errors import Unsupported
from hpcferry.model.files.segments import Segment
from hpcferry.system.tasks import in_batches

LARGEST_SINGLE_COPY = 5_000_000_000
COPY_PART = 512 << 20
_PARTS_AT_ONCE = 8
_KEPT_HEADERS = (
    *("cache-control", "content-disposition", "content-encoding", "content-language", "content-type"),
    *("x-amz-storage-class", "x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id"),
)


async def copy_object(
    api: Api, source: Found, to: bytes, changes: Mapping[str, str], send: Callable[[Call], Awaitable[bytes]]
) -> bytes:
    """Copies an unchanged object with its metadata, and returns the copy's version.

    `send` sends the one request that makes the copy appear, and returns the version.
    """
    headers = {
        name.lower(): value
        for name, value in source.headers.items()
        if name.lower() in _KEPT_HEADERS or name.lower().startswith(metadata.PREFIX)
    }
    # An object without a stored time shows the time of its upload, which the copy would lose.
    headers = metadata.headers_for(source.entry.kind, None, source.entry.mtime) | headers | dict(changes)
    if not all(value.isprintable() for value in headers.values()):  # bytes that are not UTF-8 cannot be signed
        raise Unsupported(source.stored_at, "Its metadata is not valid text, so the store cannot be asked to copy it.")
    origin = {"x-amz-copy-source": quote(source.stored_at)}
    if source.entry.version:
        origin["x-amz-copy-source-if-match"] = metadata.quoted_etag(source.entry.version)
    if source.entry.size <= LARGEST_SINGLE_COPY:
        return await send(Call("PUT", to, headers=headers | origin | {"x-amz-metadata-directive": "REPLACE"}))

    upload = await Multipart.create(api, to, headers)
    versions: dict[int, bytes] = {}

    async def copy_part(numbered: tuple[int, Segment]) -> None:
        number, part = numbered
        in_range = origin | {"x-amz-copy-source-range": f"bytes={part.start}-{part.end - 1}"}
        reply = await api.call(dataclasses.replace(upload.part_call(number), headers=in_range))
        versions[number] = version_in_result(reply, to)

    try:
        await in_batches(copy_part, list(enumerate(parts_of(source.entry.size, COPY_PART), 1)), _PARTS_AT_ONCE)
        return await send(upload.complete_call(versions, {}))
    except BaseException:
        api.start_unstoppable(upload.abort())
        raise
