"""Turns the error replies of a WebDAV server into our errors."""

import contextlib

from hpcferry.endpoints.web.messages import HttpReply
from hpcferry.endpoints.webdav.urls import without_secrets
from hpcferry.model.errors import Denied, FerryError, FileError, NotFound, OutOfSpace, Unsupported, WriteFailed
from hpcferry.model.files import paths
from hpcferry.model.text import shown

LOCKED = 423


def refusal(site: str, method: str, path: bytes, reply: HttpReply) -> FerryError:
    status, words = reply.status, _words_in(reply)
    if status in (404, 410) or (status == 409 and method in ("PUT", "MKCOL")):  # 409: the folder above is missing
        return NotFound(path)
    if status == 401:
        return Denied(path, f"It needs a login. Give your user name or a token in the settings of {site}.")
    if status == 403:
        return Denied(path, words or "Check your rights on the server.")
    if status == 507:
        return OutOfSpace(site, paths.parent(path))
    if status in (405, 501):
        return Unsupported(path, f"The server does not allow {method} here. {words}".strip())
    if status == 412:
        return FileError(path, "It has changed meanwhile.", "Retry to look at it again.")
    if status == 413:
        return FileError(
            path, "The server does not accept an upload of this size.", "Ask the center to raise its limit."
        )
    if status == LOCKED:
        return FileError(path, "Another program has locked it on the server.", "Close it there, then retry.")
    if 300 <= status < 400:
        where = without_secrets(reply.headers.get("Location", "")) or "another address"
        return FileError(path, f"The server says that this is at {where}.", "Retry, or correct the site's URL.")
    reason = f"The server answered HTTP {status}. {words}".strip()
    if status in (400, 415) and words:
        return FileError(path, reason, "If the server refuses the name, rename the file.")
    # Some servers answer 500 when their disk is full.
    kind = WriteFailed if status == 500 and method == "PUT" else FileError
    return kind(path, reason, "Retry later. If it happens again, ask the center's support.")


def _words_in(reply: HttpReply) -> str:
    """Returns Nextcloud's explanation as a sentence, or an empty text."""
    with contextlib.suppress(FileError):
        if message := (reply.xml(b"").findtext("{http://sabredav.org/ns}message") or "").strip():
            return f"It says: {shown(message[:300]).rstrip('.')}."
    return ""
