"""Reading a date as people type it. A date that can mean two different days is refused."""

import contextlib
import datetime
import re
import unicodedata

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown

# The English name of each month comes first. The German names follow.
_MONTHS = (
    ("january", "januar", "jänner"),
    ("february", "februar"),
    ("march", "märz", "maerz", "mrz"),
    ("april",),
    ("may", "mai"),
    ("june", "juni"),
    ("july", "juli"),
    ("august",),
    ("september",),
    ("october", "oktober"),
    ("november",),
    ("december", "dezember"),
)
_HOW_TO_WRITE = "Write it like 31.01.2027 or 2027-01-31."
_THREE_NUMBERS = re.compile(r"([0-9]{1,4}) ?([-./ ]) ?([0-9]{1,2}) ?\2 ?([0-9]{1,4}) ?\.?")
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[a-zä]{3,9})"
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_WITH_MONTH_NAME = (
    re.compile(rf"{_DAY}[-./ ]*{_MONTH}[-./, ]*{_YEAR}"),
    re.compile(rf"{_MONTH}[-./ ]*{_DAY}[-./, ]+{_YEAR}"),
)


def parse_day(typed: str) -> datetime.date | None:
    """Returns the day that the text names, or None for an empty text. Raises `BadInput`."""
    text = " ".join(unicodedata.normalize("NFKC", typed).split())
    if not text:
        return None
    if not text[10:11].isdigit():
        with contextlib.suppress(ValueError):
            return datetime.date.fromisoformat(text[:10])  # A time of day may follow.
    quoted = f"“{shown(text[:50])}”"
    if not (fields := _numeric_fields(text, quoted) or _named_fields(text.lower())):
        raise BadInput(f"{quoted} is not a day.", _HOW_TO_WRITE)
    year, month, day = fields
    if year < 1000:
        raise BadInput(f"The year in {quoted} must have four digits.", _HOW_TO_WRITE)
    try:
        return datetime.date(year, month, day)
    except ValueError:
        raise BadInput(f"{quoted} is not a day in the calendar.", _HOW_TO_WRITE) from None


def day_text(day: datetime.date) -> str:
    """Returns the day in a form that nobody can misread, such as 31 January 2027."""
    return f"{day.day} {_MONTHS[day.month - 1][0].title()} {day.year}"


def _numeric_fields(text: str, quoted: str) -> tuple[int, int, int] | None:
    """Returns the year, the month and the day of a date that consists of three numbers."""
    if not (found := _THREE_NUMBERS.fullmatch(text)):
        return None
    first, second, third = int(found[1]), int(found[3]), int(found[4])
    if len(found[1]) == 4:
        return first, second, third
    if found[2] == "." or first > 12 or first == second:  # With dots, the day always comes first.
        return third, second, first
    if second > 12 or third < 1000 or not (first and second):
        return third, first, second
    day_first, month_first = datetime.date(third, second, first), datetime.date(third, first, second)
    raise BadInput(
        f"{quoted} can mean {day_text(day_first)} or {day_text(month_first)}.",
        f"Write {day_first} for the first, or {month_first} for the second.",
    )


def _named_fields(text: str) -> tuple[int, int, int] | None:
    """Returns the year, the month and the day of a date whose month is a name, or the beginning of a name."""
    for found in filter(None, (form.fullmatch(text) for form in _WITH_MONTH_NAME)):
        for number, names in enumerate(_MONTHS, 1):
            if any(name.startswith(found["month"]) for name in names):
                return int(found["year"]), number, int(found["day"])
    return None
