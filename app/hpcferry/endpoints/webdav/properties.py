"""Reads the reply to PROPFIND while it arrives, and turns it into entries."""

import contextlib
import datetime
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any, cast
from xml.etree import ElementTree

from hpcferry.endpoints.web.messages import http_time
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import UNKNOWN_TIME, Entry, Kind, Unreadable

# WebDAV has no permission bits, so entries show the usual ones.
_FILE_MODE, _FOLDER_MODE = 0o644, 0o755
_LONGEST_RESPONSE_BYTES = 8 << 20


class Resource:
    """What the server says about one file or folder."""

    def __init__(self, response: ElementTree.Element) -> None:
        self.href = (response.findtext("{DAV:}href") or "").strip("\r\n\t ")
        self.status = _status_in(response)
        # The properties that the server has and those that it lacks come in separate blocks.
        self.properties = {
            value.tag.removeprefix("{DAV:}"): value
            for block in response.iterfind("{DAV:}propstat")
            if _status_in(block) == 200
            for value in block.iterfind("{DAV:}prop/*")
        }

    def text(self, name: str) -> str:
        return (self.properties[name].text or "").strip() if name in self.properties else ""

    def number(self, name: str) -> int | None:
        return int(self.text(name)) if re.fullmatch(r"[0-9]{1,18}", self.text(name)) else None

    def entry(self, name: bytes) -> Entry:
        if self.status != 200:
            return Unreadable.named(name, f"The server lists it, but answers HTTP {self.status} about it.")
        kind, size = self.properties.get("resourcetype"), self.number("getcontentlength")
        mtime = _time_in(self.text("getlastmodified"))
        if kind is not None and kind.find("{DAV:}collection") is not None:
            return Entry(name, Kind.FOLDER, 0, UNKNOWN_TIME if mtime is None else mtime, _FOLDER_MODE)
        if kind is None or size is None or mtime is None:
            return Unreadable.named(name, "The server lists it, but does not report its kind, size or time.")
        return Entry(name, Kind.FILE, size, mtime, _FILE_MODE, version=version_in(self.text("getetag")))

    @property
    def exact_etag(self) -> str:
        """The value for If-Match. It is empty if the ETag is missing or weak, since a weak one never matches."""
        etag = self.text("getetag")
        version = version_in(etag).decode()
        return f'"{version}"' if version and not etag.startswith("W/") else ""


def version_in(etag: str | None) -> bytes:
    """Apache marks the ETag of a fresh file as weak, and WsgiDAV leaves out the quotes in listings."""
    version = (etag or "").removeprefix("W/").strip('"')
    return version.encode() if version.isascii() and version.isprintable() else b""


def _status_in(element: ElementTree.Element) -> int:
    if (line := element.findtext("{DAV:}status")) is None:
        return 200
    code = re.search(r"\b[0-9]{3}\b", line)
    return int(code[0]) if code else 500


def _time_in(text: str) -> int | None:
    if (seconds := http_time(text)) is not None:
        return seconds
    with contextlib.suppress(ValueError, OverflowError, OSError):
        moment = datetime.datetime.fromisoformat(text)
        return int(moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp())
    return None


class BrokenListing(FileError):
    def __init__(self, path: bytes) -> None:
        super().__init__(path, "The server's listing was incomplete, or not in the expected form.", "Retry later.")


async def resources_in(path: bytes, chunks: AsyncIterator[bytes]) -> AsyncIterator[Resource]:
    """Yields each resource. Raises `FileError` at the end unless the reply was a whole listing."""
    parser: Any = ElementTree.XMLPullParser(("start", "end"))
    top: ElementTree.Element | None = None
    unused = b""  # what has come before the first element
    bytes_in_response = 0
    try:
        async for chunk in chunks:
            bytes_in_response += len(chunk)
            if top is None:
                chunk = chunk if unused else chunk.lstrip()
                unused += chunk
                if b"<!DOCTYPE" in unused:  # it can declare huge entities
                    raise BrokenListing(path)
            parser.feed(chunk)
            for event, element in cast(Iterator[tuple[str, ElementTree.Element]], parser.read_events()):
                if top is None:
                    top = element
                elif event == "end" and element.tag == "{DAV:}response":
                    yield Resource(element)
                    top.clear()
                    bytes_in_response = 0
            if bytes_in_response > _LONGEST_RESPONSE_BYTES:
                raise BrokenListing(path)
        parser.close()
    except (ElementTree.ParseError, LookupError, ValueError):
        raise BrokenListing(path) from None
    # A newer parser may hold back the last elements until it is closed.
    for event, element in parser.read_events():
        top = element if top is None else top
        if event == "end" and element.tag == "{DAV:}response":
            yield Resource(element)
    if top is None or top.tag != "{DAV:}multistatus":
        raise BrokenListing(path)
