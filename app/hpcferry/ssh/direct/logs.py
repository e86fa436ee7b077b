"""Reading what rsync, sftp and ssh have written at a center. None of it is trusted."""

import calendar
import re
import time
from dataclasses import dataclass

from hpcferry.model.text import shown_lines

_SENT = re.compile(
    rb"^(?:\S+ \S+ \[\d+\]|sftp> #) hpcferry (\d{1,9}) (\d{1,18}) (\d{1,18}) (\S+) (.*[^/\n])$", re.MULTILINE
)
_UNDER_WAY = re.compile(rb"(?<![\d,])(\d{1,3}(?:,?\d{3}){0,5}) +\d+% +\S+ +[\d:?]+\s*$")


@dataclass(frozen=True)
class Sent:
    batch: int
    traffic: int
    size: int
    mtime: int | None
    name: bytes


def sent_files(log: bytes) -> list[Sent]:
    return [
        Sent(int(batch), int(traffic), int(size), _time(mtime), re.sub(rb"\\#([0-3][0-7]{2})", _byte, name))
        for batch, traffic, size, mtime, name in _SENT.findall(log)
    ]


def can_tell(path: bytes) -> bool:
    """Older rsync logs names as they are, so a line break or what looks like an escape would be misread."""
    return not re.search(rb"\n|\\#[0-9]{3}", path)


def _byte(found: re.Match[bytes]) -> bytes:
    return bytes([int(found[1], 8)])


def _time(text: bytes) -> int | None:
    try:
        return calendar.timegm(time.strptime(text.decode(), "%Y/%m/%d-%H:%M:%S"))
    except ValueError:
        return None


def bytes_under_way(output_end: bytes) -> int:
    """How far rsync is in its current file."""
    found = _UNDER_WAY.search(output_end)
    return int(found[1].replace(b",", b"")) if found else 0


def last_words(errors: bytes, lines: int = 2) -> str:
    telling = [line for line in errors.splitlines() if line.strip() and not line.startswith(b"rsync error:")]
    return shown_lines(b"\n".join(dict.fromkeys(telling[-lines:])) or errors[-300:]).replace("\n", " ")[-400:]


def methods_wanted(log: bytes) -> list[str] | None:
    """What the server would have taken, if it was reached and turned the login down."""
    found = re.search(rb"Permission denied \(([\w,@.-]*)\)", log)
    return found[1].decode().split(",") if found else None
