"""Reading what the workers at a center have written into their logs. None of it is trusted."""

import re
from dataclasses import dataclass

from hpcferry.model.text import shown

_LINE = re.compile(rb"^(?:sent (\d{1,18}) ([0-9a-f]{64}) (.{0,200})|failed (\d{1,18}) (\w{1,20} \S{1,80} .*))$", re.M)
_GAVE_UP = re.compile(r"^gave up (\d{1,18})$", re.MULTILINE)
_CERTIFICATE_ERRORS = re.compile(r"\((?:51|60|77)\)")


@dataclass(frozen=True, slots=True)
class SentPart:
    id: int
    sha256: bytes
    version: bytes


@dataclass(frozen=True, slots=True)
class FailedPart:
    id: int
    problem: str  # what `Problem.parse` reads


@dataclass(frozen=True)
class Problem:
    """Why a request has failed.

    `status` is an HTTP status, "000" if there was no whole answer, or "unreadable", "unwritable" or "changed".
    """

    status: str
    code: str = ""  # the store's name for the error
    words: str = ""  # what curl or dd has said

    @staticmethod
    def parse(text: str) -> "Problem":
        status, code, words = [*text.split(" ", 2), "", ""][:3]
        return Problem(status, "" if code == "-" else code, words.strip())

    @property
    def http_status(self) -> int:
        """The status of the store's answer, or 0 if the problem is not such an answer."""
        return int(self.status) if re.fullmatch(r"[0-9]{3}", self.status) else 0

    @property
    def is_about_certificate(self) -> bool:
        return bool(_CERTIFICATE_ERRORS.search(self.words))


def without_urls(text: bytes) -> str:
    return shown(re.sub(rb"\S*(?:://|X-Amz-)\S*", b"[address]", text)[:400])


def version_in(etag: bytes) -> bytes:
    return etag.strip().removeprefix(b"W/").strip(b'"').decode("latin-1").encode("ascii", "replace")


def reports_in(log: bytes) -> list[SentPart | FailedPart]:
    return [
        SentPart(int(sent), bytes.fromhex(sha256.decode()), version_in(etag))
        if sent
        else FailedPart(int(failed), without_urls(problem))
        for sent, sha256, etag, failed, problem in _LINE.findall(log)
    ]


def part_given_up_on(errors: str) -> int | None:
    """Returns the id of the part whose failure has made all workers stop, if there is such a part."""
    found = _GAVE_UP.search(errors)
    return int(found[1]) if found else None
