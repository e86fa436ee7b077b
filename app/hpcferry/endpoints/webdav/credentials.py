"""What proves to the server who we are."""

import base64
import re
import subprocess
from collections.abc import Awaitable, Callable

from hpcferry.endpoints.web.secrets import SecretRefused
from hpcferry.model.errors import LoginFailed
from hpcferry.model.sites.webdav import WebDavSite
from hpcferry.model.text import shown_lines
from hpcferry.system.programs import run_briefly
from hpcferry.system.tasks import SharedTask, in_thread


class Credentials:
    """`header` is the value of Authorization, or empty. `renew` returns a new value when the old one has expired."""

    def __init__(self, header: str = "", user: str = "", renew: Callable[[], Awaitable[str]] | None = None) -> None:
        self.header = header
        self.user = user
        self._renew = renew
        self._renewal: SharedTask[str] | None = None

    async def renewed(self, refused: str) -> bool:
        """Returns whether there is now another header than the `refused` one. Requests share one renewal."""
        if self._renew and self.header == refused:
            if not self._renewal or self._renewal.task.done():
                self._renewal = SharedTask(self._renew())
            self.header = await self._renewal.result()
        return self.header != refused


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()


def bearer(site: WebDavSite, token: str) -> str:
    token = re.sub(r"(?i)^bearer\s+", "", token.strip())
    if not re.fullmatch(r"[!-~]+", token):
        raise SecretRefused(site.name, "The token is empty, or has spaces or accents.", "Copy it again.")
    return f"Bearer {token}"


async def secret_from_command(site: WebDavSite) -> str:
    """Runs the site's secret command, and returns the first line that it prints."""
    try:
        result = await in_thread(lambda: run_briefly(site.secret_command))
    except subprocess.TimeoutExpired as error:
        problem = f"did not end within {error.timeout:.0f} seconds."
    except OSError as error:
        problem = f"could not be started: {error.strerror}."
    else:
        lines = result.stdout.decode(errors="surrogateescape").splitlines()
        if not result.returncode and lines and lines[0]:
            return lines[0]
        problem = f"failed with status {result.returncode}." if result.returncode else "printed nothing."
        problem = f"{problem} {shown_lines(result.stderr[-500:])}".strip()
    advice = "Try the command in a terminal, or correct it in the site's settings."
    raise LoginFailed(site.name, f"The password command of {site.name} {problem}", advice)
