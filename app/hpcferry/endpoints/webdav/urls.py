"""Turns paths into URLs, and decides which other URLs may be followed or given our password."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

from hpcferry.model.errors import FileError
from hpcferry.model.text import shown

_ALREADY_ENCODED = "%/:?&=@!$'()*+,;[]~"


@dataclass(frozen=True)
class Root:
    """The folder that a site shows as `/`."""

    url: str  # percent-encoded, without a query or a final slash
    query: str = ""  # every request repeats it

    @staticmethod
    def at(url: str) -> "Root":
        address, _, query = encoded(url).partition("?")
        return Root(address.rstrip("/"), query)

    def address_of(self, path: bytes, *, is_folder: bool = False) -> str:
        """Returns the URL without the query. Many servers want a folder's URL to end in a slash."""
        names = [name for name in path.split(b"/") if name]
        if b".." in names or b"." in names:
            raise FileError(path, "A path on a WebDAV server cannot contain “.” or “..”.")
        ending = "/" if is_folder or not names else ""
        return self.url + "".join(f"/{quote(name, safe='')}" for name in names) + ending

    def url_of(self, path: bytes, *, is_folder: bool = False) -> str:
        return self.address_of(path, is_folder=is_folder) + (f"?{self.query}" if self.query else "")


def encoded(url: str) -> str:
    """Encodes the spaces and accents in a URL, and leaves alone what is encoded already."""
    return quote(url.partition("#")[0], safe=_ALREADY_ENCODED, errors="surrogateescape")


def without_secrets(url: str) -> str:
    """Returns a URL for a message. Its query may hold a token."""
    return shown(re.sub(r"//[^/]*@", "//", url.partition("?")[0])[:200])


def followed(url: str, location: str) -> str | None:
    """Returns where a redirect from `url` leads, or None unless that is a web address that is at least as safe."""
    try:
        target = urljoin(url, encoded(location))
        parts = urlsplit(target)
        is_valid = bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return None
    return target if is_valid and parts.scheme in ("https", urlsplit(url).scheme) else None


def is_same_server(ours: str, other: str) -> bool:
    """Whether `other` may get the password for `ours`: it has the same host and port, or is its https address."""
    (scheme, host, port), there = _origin(ours), _origin(other)
    return there == (scheme, host, port) or ((scheme, port) == ("http", 80) and there == ("https", host, 443))


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def adds_only_a_slash(url: str, target: str) -> bool:
    """Whether a redirect is Apache's way to say that the name belongs to a folder."""
    return unquote_to_bytes(urlsplit(target).path) == unquote_to_bytes(urlsplit(url).path) + b"/"


def names_in(href: str, asked: str = "") -> list[bytes]:
    """Returns the names in the path of a URL from a listing. A relative one starts at the URL `asked`.

    No URL parser is used, because some servers leave "?" and "#" in a name unencoded.
    """
    path, has_host = re.subn(r"(?i)^https?://[^/]*", "", href)
    above = [] if has_host or path.startswith("/") else names_in(asked.partition("?")[0].rpartition("/")[0] + "/")
    return above + [unquote_to_bytes(name) for name in path.split("/") if name not in ("", ".")]
