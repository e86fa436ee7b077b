"""Logins that one program holds and other programs use, as the user sees them."""

import enum
from dataclasses import dataclass

from hpcferry.model.errors import BadInput
from hpcferry.model.units.durations import DAY, parse_duration

USUAL_SPAN = "8h"
_MOST_DAYS = 30


class HeldBy(enum.Enum):
    WINDOW = "window"
    BACKGROUND = "background"  # the program that `hpcferry login` starts


class LoginState(enum.Enum):
    CONNECTED = "connected"
    LOST = "lost"  # the holder still runs, and logs in again when a program needs the site
    OTHER_VERSION = "other_version"
    NO_ANSWER = "no_answer"  # the holder has been stopped, or hangs


@dataclass(frozen=True)
class SharedLogin:
    id: str
    site: str  # the name under which the login was made
    is_shell_host: bool
    address: str
    held_by: HeldBy
    process: int
    state: LoginState
    until: float | None = None  # only a login in the background has an end
    users: int = 0  # how many other programs are using it
    is_held_here: bool = False  # this program is the holder
    used_here_for: tuple[str, ...] = ()  # the sites for which this program uses it

    @property
    def title(self) -> str:
        return f"{self.site}'s shell host" if self.is_shell_host else self.site


def parse_span(text: str) -> int:
    """Parses for how long a login is to be kept, and returns that in seconds."""
    seconds = parse_duration(text)
    if seconds > _MOST_DAYS * DAY:
        raise BadInput(f"A login can be kept for {_MOST_DAYS} days at most.", "Give a shorter time, such as 8 h.")
    return seconds
