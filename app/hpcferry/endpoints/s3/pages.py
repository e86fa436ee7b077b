"""Reads a store's listings, one page at a time. A listing that may be incomplete raises an error."""

import asyncio
import contextlib
import datetime
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote_to_bytes
from xml.etree.ElementTree import Element

from hpcferry.endpoints.s3.api import Api, Call, split_bucket
from hpcferry.endpoints.s3.refusals import StoreError
from hpcferry.endpoints.web.failures import ServerBusy
from hpcferry.model.errors import FileError, NotFound

PAGE_SECONDS = 180.0
_KEYS_ON_A_PAGE = 1000
_IMPOSSIBLE_NAME = ("InvalidBucketName", "KeyTooLongError", "XMinioInvalidObjectName")


class Listed(NamedTuple):
    rest: bytes  # the key without the prefix that was asked for
    size: int
    stored_at: int


@dataclass(frozen=True)
class Page:
    objects: list[Listed]
    folders: list[bytes]  # without the prefix that was asked for, and without their last slash


def fields_of(element: Element) -> dict[str, str]:
    return {child.tag.rpartition("}")[2]: child.text or "" for child in element}


async def pages(
    api: Api, prefix: bytes, *, deep: bool = False, size: int = _KEYS_ON_A_PAGE
) -> AsyncGenerator[Page, None]:
    """Lists all keys that begin with `prefix`, which is /BUCKET/KEY. Unless `deep`, keys are grouped by folder."""
    bucket, start = split_bucket(prefix)
    about = prefix.removesuffix(b"/")
    query: dict[str, str | bytes] = {"list-type": "2", "encoding-type": "url", "max-keys": str(size), "prefix": start}
    if not deep:
        query["delimiter"] = "/"
    positions_seen = set()
    position: dict[str, str | bytes] = {}
    while True:
        root = await _document(api, b"/" + bucket, query | position, "ListBucketResult", about)
        try:
            page, following = _parsed(root, start)
        except (KeyError, ValueError):
            raise _broken(about) from None
        yield page
        if following is None:
            return
        position = following
        if (mark := tuple(position.values())) in positions_seen:
            raise _broken(about)
        positions_seen.add(mark)


def _parsed(root: Element, start: bytes) -> tuple[Page, dict[str, str | bytes] | None]:
    """Returns the page, and what to add to the query to get the next page. That is None after the last page."""
    header = fields_of(root)
    is_encoded = header.get("EncodingType") == "url"  # some stores ignore the request for that

    def rest_of(text: str) -> bytes:
        key = unquote_to_bytes(text.replace("+", " ")) if is_encoded else text.encode()
        if not key.startswith(start):
            raise ValueError("a key that was not asked for")
        return key[len(start) :]

    objects = [
        Listed(rest_of(fields["Key"]), int(fields["Size"]), _seconds(fields.get("LastModified", "")))
        for fields in map(fields_of, root.iterfind("{*}Contents"))
    ]
    folders = [rest_of(fields_of(element)["Prefix"]) for element in root.iterfind("{*}CommonPrefixes")]
    page = Page(objects, [folder.removesuffix(b"/") for folder in folders])
    if header["IsTruncated"].strip().lower() == "false":
        return page, None
    if token := header.get("NextContinuationToken"):
        return page, {"continuation-token": token}
    # An older store ignores "list-type", and answers in the first form of listing.
    last = start + max([*(listed.rest for listed in objects), *folders])
    return page, {"marker": last, "start-after": last}


async def bucket_names(api: Api) -> list[bytes]:
    root = await _document(api, b"/", {}, "ListAllMyBucketsResult", b"/")
    return [(name.text or "").encode() for name in root.iterfind("{*}Buckets/{*}Bucket/{*}Name")]


async def _document(api: Api, path: bytes, query: Mapping[str, str | bytes], tag: str, about: bytes) -> Element:
    try:
        async with asyncio.timeout(PAGE_SECONDS):
            root = (await api.call(Call("GET", path, query, about=about))).xml(about)
    except (TimeoutError, ServerBusy):
        raise FileError(about, "The store did not finish listing it.", "Retry later.") from None
    except StoreError as error:
        raise NotFound(about) if error.code in _IMPOSSIBLE_NAME else error from None
    if root.tag.rpartition("}")[2] != tag:
        raise _broken(about)
    return root


def _broken(path: bytes) -> FileError:
    return FileError(path, "The answer is not a whole S3 listing.", "Check the site's URL, or retry later.")


def _seconds(text: str) -> int:
    with contextlib.suppress(ValueError, OverflowError, OSError):
        return int(datetime.datetime.fromisoformat(text).timestamp())
    return 0
