"""The rules of a sync that keeps watching its source."""

import re

from hpcferry.model.errors import BadInput
from hpcferry.model.files.manners import RECENT_SECONDS
from hpcferry.model.units.durations import DAY, parse_duration

USUAL_QUIET_SECONDS = 60

# These are the endings of logs and of tables in text, the output of batch systems (job.o123), and names like LOG.exp1.
_LOG_NAME = re.compile(
    rb".*\.(log|out|err|stdout|stderr|txt|csv|tsv|jsonl|[oe][0-9]*)|(log|stdout|stderr)([._-].*)?",
    re.IGNORECASE | re.DOTALL,
)
_NOT_TEXT = (b".nc", b".h5", b".gz", b".zst", b".xz", b".bz2", b".tar", b".zip")


def is_log_name(name: bytes) -> bool:
    """Whether the name suggests text that grows at its end, so that its beginning is of use by itself."""
    return bool(_LOG_NAME.fullmatch(name)) and not name.lower().endswith(_NOT_TEXT)


def parse_quiet_time(text: str) -> int:
    if not RECENT_SECONDS <= (seconds := parse_duration(text)) <= DAY:
        raise BadInput(
            f"The time for which a file must stay unchanged must be between {RECENT_SECONDS} s and 1 day.",
            "Write it like 5 min.",
        )
    return seconds
