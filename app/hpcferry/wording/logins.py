"""What the user reads about shared logins."""

import time

from hpcferry.model.sites.logins import HeldBy, LoginState, SharedLogin
from hpcferry.model.text import time_text


def until_text(until: float) -> str:
    """Returns the time, with its date unless that is today."""
    day, _, hour = time_text(until).partition(" ")
    return hour if time_text(time.time()).startswith(day) else f"{day} {hour}"


def state_text(login: SharedLogin) -> str:
    end = f"until {until_text(login.until)}" if login.until else "until you quit HPC Ferry"
    match login.state:
        case LoginState.CONNECTED if login.held_by is HeldBy.BACKGROUND and not login.until:
            return "logging in"
        case LoginState.CONNECTED:
            return f"logged in {end}"
        case LoginState.LOST:
            return "connection lost; you are logged in again when the site is needed"
        case LoginState.OTHER_VERSION:
            return "held by another version of HPC Ferry; log out, and log in again"
        case LoginState.NO_ANSWER:
            return f"its program does not answer; end the process {login.process}"
