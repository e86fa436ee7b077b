"""When a saved job is due. Times of day are local."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown
from hpcferry.model.units.durations import parse_duration

SHORTEST_SECONDS = 60
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_AT_A_TIME = re.compile(r"(?:every )?([a-z]+?)s?,? (?:at )?([0-9]{1,2})(?:[:.]([0-5][0-9]))? ?(am|pm)?")


def days_named(word: str) -> Sequence[int]:
    """Monday is 0. `word` is in lower case, and without a plural's s."""
    groups = {"daily": range(7), "day": range(7), "weekday": range(5), "weekend": range(5, 7)}
    return groups.get(word) or [number for number, day in enumerate(_DAYS) if len(word) > 2 and day.startswith(word)]


@dataclass(frozen=True)
class Schedule:
    every: int = 0  # seconds; else at `time` on each of `days`
    days: tuple[int, ...] = ()
    time: datetime.time = datetime.time.min

    @staticmethod
    def parse(text: str) -> "Schedule":
        words = " ".join(text.lower().split())
        if found := _AT_A_TIME.fullmatch(words):
            days = days_named(found[1])
            hour = int(found[2])
            if days and (1 <= hour <= 12 if found[4] else hour < 24):
                hour = hour % 12 + 12 * (found[4] == "pm") if found[4] else hour
                return Schedule(days=tuple(days), time=datetime.time(hour, int(found[3] or 0)))
        span = {"hourly": "1 h", "every hour": "1 h"}.get(words) or words.partition("every ")[2]
        try:
            if (every := parse_duration(span)) >= SHORTEST_SECONDS:
                return Schedule(every)
        except BadInput:
            pass
        raise BadInput(
            f"“{shown(text[:50])}” is not a schedule.",
            "Write it like “every 6 h” (a minute at least), “daily 02:00”, “weekdays 18:30” or “Monday 07:00”.",
        )

    def next_after(self, last: float) -> float:
        """If that has passed, one run makes up for all that were missed."""
        if self.every:
            return last + self.every
        today = datetime.date.fromtimestamp(last)
        dates = (today + datetime.timedelta(days) for days in range(8))
        times = (
            datetime.datetime.combine(date, self.time).timestamp() for date in dates if date.weekday() in self.days
        )
        return next(time for time in times if time > last)
