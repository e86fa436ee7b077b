"""Names, sizes and times as text that is safe to show."""

import stat
import time
import unicodedata
from collections.abc import Sequence

from hpcferry.model.files.entries import Entry, Kind, Unreadable

# Direction overrides can make "exe.txt" read as "txt.exe".
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_KIND_LETTERS = {Kind.FILE: "-", Kind.FOLDER: "d", Kind.LINK: "l", Kind.SPECIAL: "?"}


def shown(value: bytes | str) -> str:
    """Returns the value as one line of text, in which invalid bytes and control characters appear as escapes."""
    if isinstance(value, str):
        try:
            value = value.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:
            value = ascii(value).encode()
    text = value.decode("utf-8", "backslashreplace")
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _misleads(char) else char for char in text)


def _misleads(char: str) -> bool:
    return char in _DIRECTION_MARKS or unicodedata.category(char) in ("Cc", "Zl", "Zp")


def shown_lines(value: bytes | str) -> str:
    """Like `shown`, for a server's message of several lines."""
    return "\n".join(shown(line) for line in value.strip().splitlines())


def shown_text(data: bytes) -> str:
    """Like `shown`, for part of a file. Line breaks and tabs are kept."""
    lines = data.replace(b"\r\n", b"\n").split(b"\n")
    return "\n".join("\t".join(map(shown, line.split(b"\t"))) for line in lines)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 99.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:,.1f} PB"


def duration_text(seconds: float) -> str:
    if seconds < 59.5:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{round(hours / 24)} days"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def time_text(mtime: float, *, seconds: bool = False) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S" if seconds else "%Y-%m-%d %H:%M", time.localtime(mtime))
    except (OverflowError, OSError, ValueError):
        return "unknown"


def modified_text(entry: Entry, *, seconds: bool = False) -> str:
    """Returns the time of the entry's last change, or empty text if that is unknown."""
    return time_text(entry.mtime, seconds=seconds) if entry.has_time else ""


def mode_text(entry: Entry, *, has_permissions: bool = True) -> str:
    is_known = has_permissions and not isinstance(entry, Unreadable)
    return _KIND_LETTERS[entry.kind] + (stat.filemode(entry.mode)[1:] if is_known else "?" * 9)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def items_text(names: Sequence[bytes]) -> str:
    return f"“{shown(names[0])}”" if len(names) == 1 else counted(len(names), "item")


def as_edited(text: str, original: bytes) -> bytes:
    """Returns the bytes that `text` stands for, after the user has edited the text of `shown(original)`.

    The escapes that `shown` added are turned back into the original bytes.
    """
    edited = text.encode("utf-8", "replace")
    for char in set(original.decode("utf-8", "surrogateescape")):
        raw = char.encode("utf-8", "surrogateescape")
        edited = edited.replace(shown(raw).encode(), raw)
    return edited
