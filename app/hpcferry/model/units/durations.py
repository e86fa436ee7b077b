"""Spans of time as people type them."""

import re

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown

DAY = 86_400
_UNITS = {
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hours?": 3600,
    "d|days?": DAY,
    "w|weeks?": 7 * DAY,
    "months?": 30 * DAY,
    "y|years?": 365 * DAY,
}
_DURATION = re.compile(r"([0-9]{1,9}(?:[.,][0-9]{1,2})?)\s*([a-z]+)")


def parse_duration(text: str) -> int:
    """Parses a span of time, and returns it in seconds."""
    if match := _DURATION.fullmatch(text.strip().lower()):
        unit = next((seconds for names, seconds in _UNITS.items() if re.fullmatch(names, match[2])), 0)
        if seconds := round(float(match[1].replace(",", ".")) * unit):
            return seconds
    raise BadInput(f"“{shown(text[:50])}” is not a length of time.", "Write it like 30 min, 8 h, 2 days or 1 year.")
