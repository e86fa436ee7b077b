"""Which job goes first, and how much bandwidth jobs may use."""

import datetime
import re
from dataclasses import dataclass

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown, size_text
from hpcferry.model.units.schedules import days_named
from hpcferry.model.units.sizes import parse_size

SLOWEST = 10_000
_HOURS = re.compile(
    r"(?:([a-z]+?)s?,? )?([0-9]{1,2})(?:[:.]([0-5][0-9]))? ?(?:-|–|to) ?([0-9]{1,2})(?:[:.]([0-5][0-9]))?"  # noqa: RUF001
)


@dataclass(frozen=True)
class Pace:
    priority: int = 0  # a job gives way while a job with a higher priority is moving data
    limit: int = 0  # in bytes per second; 0 means no limit

    def __post_init__(self) -> None:
        if self.limit >= 1 << 63:  # too large for an integer in the journal
            raise BadInput(f"A limit of {size_text(self.limit)}/s is too high.", "Give a lower limit, or “none”.")

    def __str__(self) -> str:
        parts = []
        if self.priority:
            parts.append("goes first" if self.priority > 0 else "goes last")
        if self.limit:
            parts.append(f"at most {size_text(self.limit)}/s")
        return ", ".join(parts)


def parse_rate(text: str) -> int:
    """Parses a rate and returns it in bytes per second. 0 means no limit."""
    amount = re.sub(r"\s*/\s*s(ec(ond)?)?$", "", text.strip(), flags=re.IGNORECASE)
    if amount.lower() in ("", "0", "none", "off"):
        return 0
    in_bits = re.sub(r"(?i:bits?)$|bps$", "B", amount)
    try:
        if re.search(r"[kKMG]b$", amount) and not amount.islower():
            raise BadInput("It is not clear whether that means bits or bytes.")
        if (rate := parse_size(in_bits) // (1 if in_bits == amount else 8)) >= SLOWEST:
            return rate
    except BadInput:
        pass
    advice = f"Write it like 20 MB/s or 100 Mbit/s, or write “none”. The lowest limit is {size_text(SLOWEST)}/s."
    raise BadInput(f"“{shown(text[:50])}” is not a rate.", advice)


@dataclass(frozen=True)
class Bandwidth:
    """The bandwidth limit as the user typed it. The constructor raises `BadInput` if the text is invalid."""

    limit: str = ""
    hours: str = ""  # when the limit applies; empty means always

    def __post_init__(self) -> None:
        self.rate_at(datetime.datetime.now())

    def rate_at(self, now: datetime.datetime) -> int:
        rate = parse_rate(self.limit)
        spans = [_covers(span, now) for span in self.hours.split(";") if span.strip()]
        return rate if any(spans) or not spans else 0

    def __str__(self) -> str:
        if not (rate := parse_rate(self.limit)):
            return "No limit"
        hours = f", {shown(self.hours)}" if self.hours else ""
        return f"At most {size_text(rate)}/s{hours}"


def _covers(span: str, now: datetime.datetime) -> bool:
    """Whether `now` lies within a span of hours. A span that runs past midnight belongs to the day it begins on."""
    if found := _HOURS.fullmatch(" ".join(span.lower().split())):
        start, end = (60 * int(found[at]) + int(found[at + 1] or 0) for at in (2, 4))
        if (days := days_named(found[1] or "daily")) and start != end and max(start, end) <= 24 * 60:
            shifted = now - datetime.timedelta(minutes=start)  # as if the span began at midnight
            minutes_since_start = 60 * shifted.hour + shifted.minute
            span_minutes = (end - start - 1) % (24 * 60) + 1
            return shifted.weekday() in days and minutes_since_start < span_minutes
    raise BadInput(
        f"“{shown(span[:50])}” is not a range of hours.", "Write it like “weekdays 08:00-18:00; Saturday 10-14”."
    )
