"""HTTP requests and replies as plain data."""

import contextlib
import email.utils
import re
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass, field
from xml.etree import ElementTree

from hpcferry.model.errors import FileError

USUAL_MOST_BYTES = 32 << 20
_CONTROL_CHARACTER = re.compile(rb"&#x([01]?[0-9a-fA-F]);")
_STAND_INS = 0xFDD0  # the first of 32 code points that Unicode reserves for use inside a program


@dataclass(frozen=True, slots=True)
class HttpRequest:
    method: str
    url: str  # already percent-encoded; it is sent exactly as it is
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # A body that is an iterable needs a Content-Length header, and can be sent only once.
    body: bytes | AsyncIterable[bytes] = field(default=b"", repr=False)
    most_bytes: int = USUAL_MOST_BYTES  # no more of the reply is read


@dataclass(frozen=True, slots=True)
class HttpReply:
    status: int
    headers: Mapping[str, str]  # the names may be given in any case
    body: bytes = field(repr=False)
    is_cut: bool = False  # the body was longer than the request allowed

    @property
    def is_ok(self) -> bool:
        return 200 <= self.status < 300

    def xml(self, path: bytes) -> ElementTree.Element:
        """Parses the body. Raises `FileError` about `path` unless it is a whole XML document."""
        if not self.is_cut and b"<!DOCTYPE" not in self.body[:4096]:  # a DOCTYPE can declare huge entities
            with contextlib.suppress(ElementTree.ParseError, LookupError, ValueError):
                return _parsed(self.body.lstrip())
        raise FileError(path, "The server's answer was incomplete, or not in the expected form.", "Retry later.")


def _parsed(document: bytes) -> ElementTree.Element:
    """XML forbids most control characters, but Ceph writes those in a key as "&#x01;" and so on.

    They are therefore parsed as stand-ins, and put back afterwards.
    """
    readable, count = _CONTROL_CHARACTER.subn(lambda found: b"&#%d;" % (_STAND_INS + int(found[1], 16)), document)
    root = ElementTree.fromstring(readable)
    for element in root.iter() if count else ():
        element.text = (element.text or "").translate({_STAND_INS + code: code for code in range(32)})
    return root


def http_time(text: str | None) -> int | None:
    """Returns the time in a header such as Date, or None if it cannot be read."""
    with contextlib.suppress(ValueError, OverflowError):
        if parsed := email.utils.parsedate_tz(text or ""):
            return email.utils.mktime_tz(parsed)
    return None
