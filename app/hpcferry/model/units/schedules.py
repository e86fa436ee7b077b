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
    """Returns the days of the week that `word` names, with Monday as 0. `word` must be singular and in lower case."""
    groups = {"daily": range(7), "day": range(7), "weekday": range(5), "weekend": range(5, 7)}
    return groups.get(word) or [number for number, day in enumerate(_DAYS) if len(word) > 2 and day.startswith(word)]


@dataclass(frozen=True)
class Schedule:
    every: int = 0  # the interval in seconds; if 0, the job is due at `time` on each of `days`
    days: tuple[int, ...] = ()
    time: datetime.time = datetime.time.min

    @staticmethod
    def parse(text: str) -> "Schedule":
        words = " ".join(text.lower().split())
        if found := _AT_A_TIME.fullmatch(words):
            days = days_named(found[1])
            hour = int(found[2])
            am_or_pm = found[4]
            is_valid_hour = 1 <= hour <= 12 if am_or_pm else hour < 24
            if days and is_valid_hour:
                if am_or_pm:
                    hour = hour % 12 + (12 if am_or_pm == "pm" else 0)
                return Schedule(days=tuple(days), time=datetime.time(hour, int(found[3] or 0)))
        span = {"hourly": "1 h", "every hour": "1 h"}.get(words) or words.partition("every ")[2]
        try:
            if (every := parse_duration(span)) >= SHORTEST_SECONDS:
                return Schedule(every)
        except BadInput:
            pass
        raise BadInput(
            f"“{shown(text[:50])}” is not a schedule.",
            "Write it like “every 6 h” (one minute or more), “daily 02:00”, “weekdays 18:30” or “Monday 07:00”.",
        )

    def next_after(self, last: float) -> float:
        """Returns the first time after `last` at which the job is due.

        That time may be in the past. A single run then makes up for all the runs that were missed.
        """
        if self.every:
            return last + self.every
        today = datetime.date.fromtimestamp(last)
        dates = (today + datetime.timedelta(days) for days in range(8))
        times = (
            datetime.datetime.combine(date, self.time).timestamp() for date in dates if date.weekday() in self.days
        )
        return next(time for time in times if time > last)
