"""Reading what the mover, rsync, sftp and ssh have written at a center. None of it is trusted."""

import calendar
import re
import time
from dataclasses import dataclass

from hpcferry.model.text import shown_lines

_SENT = re.compile(
    rb"^(?:\S+ \S+ \[\d+\]|sftp> #|mover) hpcferry (\d{1,9}) (\d{1,18}) (\d{1,18}) (\S+) (.*[^/\n])$", re.MULTILINE
)
_PROGRESS = re.compile(rb"^mover progress (\d{1,18}) (\d{1,18})$", re.MULTILINE)
_UNDER_WAY = re.compile(rb"(?<![\d,])(\d{1,3}(?:,?\d{3}){0,5}) +\d+% +\S+ +[\d:?]+\s*$")


@dataclass(frozen=True)
class SentFile:
    batch: int
    traffic: int
    size: int
    mtime: int | None
    name: bytes


def sent_files(log: bytes) -> list[SentFile]:
    return [
        SentFile(int(batch), int(traffic), int(size), _time(mtime), re.sub(rb"\\#([0-3][0-7]{2})", _byte, name))
        for batch, traffic, size, mtime, name in _SENT.findall(log)
    ]


def progress_of_movers(log: bytes) -> tuple[int, int]:
    """Returns how many bytes have been sent, and how many are done. Bytes that were found there are done too."""
    found = _PROGRESS.findall(log)
    return sum(int(traffic) for traffic, _ in found), sum(int(size) for _, size in found)


def can_recognize_in_log(path: bytes) -> bool:
    """Returns whether this path can be recognized in rsync's log.

    Older versions of rsync log names unchanged. A line break, or text that looks like an escape sequence, would be
    misread.
    """
    return not re.search(rb"\n|\\#[0-9]{3}", path)


def _byte(found: re.Match[bytes]) -> bytes:
    return bytes([int(found[1], 8)])


def _time(text: bytes) -> int | None:
    try:
        return calendar.timegm(time.strptime(text.decode(), "%Y/%m/%d-%H:%M:%S"))
    except ValueError:
        return None


def bytes_under_way(output_end: bytes) -> int:
    """Returns how many bytes of its current file rsync has transferred."""
    found = _UNDER_WAY.search(output_end)
    return int(found[1].replace(b",", b"")) if found else 0


def error_summary(errors: bytes, lines: int = 2) -> str:
    useful_lines = [line for line in errors.splitlines() if line.strip() and not line.startswith(b"rsync error:")]
    return shown_lines(b"\n".join(dict.fromkeys(useful_lines[-lines:])) or errors[-300:]).replace("\n", " ")[-400:]


def methods_wanted(log: bytes) -> list[str] | None:
    """Returns the login methods that the server allows, if the log shows that it refused the login."""
    found = re.search(rb"Permission denied \(([\w,@.-]*)\)", log)
    return found[1].decode().split(",") if found else None
