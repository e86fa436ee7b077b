"""What each kind of site provides, so that `Sites` can log in to it and share that login."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.sites.checks import Finding
from hpcferry.model.sites.site import Site


class Login(Protocol):
    """The open connection to one site."""

    address: str  # who is logged in where; a job that has recorded one address never connects to another
    on_close: Callable[[], None]

    @property
    def asked_for_code(self) -> bool:
        """Whether the user would have to enter a one-time code to log in again."""

    @property
    def silent_seconds(self) -> float:
        """How long a request has been waiting without any answer."""

    def endpoint(self, *, browsing: bool) -> Endpoint:
        """Returns an endpoint that uses this login. With `browsing`, its requests overtake waiting file data."""

    async def answers_within(self, seconds: float) -> bool: ...

    def ask_about(self, path: bytes) -> None:
        """Sends a request that needs the site's disk. Only `silent_seconds` shows whether it was answered."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Dialer:
    """A site whose settings have been looked up, and which is ready to be logged in to."""

    address: str
    # Logs in, or raises `ConnectError`. The argument is the timeout for the site's first answer, in seconds.
    log_in: Callable[[float | None], Awaitable[Login]]
    # Raises `Unreachable` if the given address is the one that the site has on another network.
    require_network_of: Callable[[str], None] = lambda address: None


class Connector(Protocol):
    """Connects to the sites of one kind. `ssh_config` is the SSH config that the user has chosen, if any."""

    async def look_up(self, site: Site, ssh_config: Path | None) -> Dialer:
        """Looks up the site's settings, without contacting the site. Raises `ConnectError`."""

    async def check(self, site: Site, ssh_config: Path | None, log_in: Callable[[], Awaitable[Login]]) -> list[Finding]:
        """Tests the connection to a site, step by step.

        `log_in` returns the shared login, so the user needs no extra one-time code.
        """

    def secret_names(self, site: Site, ssh_config: Path | None) -> set[str]:
        """Returns the names under which the keyring may hold secrets of the site. It blocks."""
