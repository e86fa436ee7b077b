"""Times, modes and links in the metadata of objects. We write them as rclone does, and also read three other tools."""

import contextlib
import math
import stat
from collections.abc import Collection, Mapping

from hpcferry.endpoints.web.messages import http_time
from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import UNKNOWN_TIME, Entry, Kind

LINK_ENDING = b".rclonelink"  # a link is an object with this ending, which holds the link's target
LONGEST_LINK = 4096
PREFIX = "x-amz-meta-"
USUAL_MODES = {Kind.FILE: 0o644, Kind.FOLDER: 0o755, Kind.LINK: 0o777}
_TYPE_BITS = {Kind.FILE: stat.S_IFREG, Kind.FOLDER: stat.S_IFDIR, Kind.LINK: stat.S_IFLNK}
_LATEST_TIME = 1 << 40


def headers_for(kind: Kind, mode: int | None, mtime: int | None) -> dict[str, str]:
    headers = {}
    if mode is not None:
        headers[f"{PREFIX}mode"] = f"{_TYPE_BITS[kind] | mode:o}"
    if mtime is not None and not (kind is Kind.FOLDER and mtime == UNKNOWN_TIME):
        headers[f"{PREFIX}mtime"] = str(mtime)
    return headers


def version_in(etag: str | None) -> bytes:
    return (etag or "").removeprefix("W/").strip('"').encode("ascii", "replace")


def quoted_etag(version: bytes) -> str:
    return f'"{version.decode()}"'


def entry_from(name: bytes, kind: Kind, headers: Mapping[str, str]) -> Entry:
    """Makes an entry of the reply to HEAD. `kind` is what the object's key suggests."""
    length = headers.get("Content-Length", "0" if kind is Kind.FOLDER else "")
    if not (length.isascii() and length.isdecimal() and len(length) < 20):
        raise FileError(name, "The store does not report its size.", "Report this to the center's support.")
    size = int(length)
    attributes = _attributes(headers)
    if kind is Kind.FILE and not size and headers.get("Content-Type", "").startswith("application/x-directory"):
        kind = Kind.FOLDER  # as older versions of s3fs mark a folder
    may_be_link = kind is Kind.FILE and 0 < size <= LONGEST_LINK  # s3fs marks a link only by its mode
    mode = _mode(attributes.get("mode", ""), [_TYPE_BITS[kind], stat.S_IFLNK] if may_be_link else [_TYPE_BITS[kind]])
    if mode is not None and stat.S_ISLNK(mode):
        kind = Kind.LINK
    mtime = _time(attributes.get("mtime", ""))
    if mtime is None:
        mtime = UNKNOWN_TIME if kind is Kind.FOLDER else http_time(headers.get("Last-Modified")) or 0
    permissions = USUAL_MODES[kind] if mode is None else stat.S_IMODE(mode)
    if kind is Kind.FOLDER:
        return Entry(name, kind, 0, mtime, permissions)
    return Entry(name, kind, size, mtime, permissions, version=version_in(headers.get("ETag")))


def _attributes(headers: Mapping[str, str]) -> dict[str, str]:
    """s3cmd and mc put all attributes into one header, as in "mode:33184/mtime:1500000000"."""
    joined = headers.get(f"{PREFIX}s3cmd-attrs") or headers.get(f"{PREFIX}mc-attrs") or ""
    found = {key: value for key, _, value in (pair.partition(":") for pair in joined.split("/"))}
    return found | {key: headers[PREFIX + key] for key in ("mode", "mtime") if PREFIX + key in headers}


def _mode(text: str, types: Collection[int]) -> int | None:
    """rclone writes the mode in octal, and the others in decimal. Only one reading gives a fitting file type."""
    for base in (8, 10):
        with contextlib.suppress(ValueError):
            mode = int(text, base)
            if 0 <= mode <= 0o177777 and stat.S_IFMT(mode) in (*types, 0):
                return mode
    return None


def _time(text: str) -> int | None:
    """Reads seconds with an optional fraction, which mc writes after "#". The fraction is dropped."""
    with contextlib.suppress(ValueError, OverflowError):
        whole, _, fraction = text.replace("#", ".").partition(".")
        seconds = math.floor(float(text)) if whole.startswith("-") and fraction else int(whole)
        if abs(seconds) < _LATEST_TIME:
            return seconds
    return None
