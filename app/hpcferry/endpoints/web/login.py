"""The login to a site that is reached over HTTP."""

from collections.abc import Callable

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.web.client import HttpClient


class WebLogin:
    """`identity` is a sentence for the connection test, which says how the user is logged in."""

    asked_for_code = False

    def __init__(self, client: HttpClient, address: str, identity: str, jobs: Endpoint, browsing: Endpoint) -> None:
        self.address = address
        self.identity = identity
        self.on_close: Callable[[], None] = lambda: None
        self._client = client
        self._for_jobs = jobs
        self._for_browsing = browsing
        client.on_close = lambda: self.on_close()

    @property
    def silent_seconds(self) -> float:
        return self._client.silent_seconds

    def endpoint(self, *, browsing: bool) -> Endpoint:
        return self._for_browsing if browsing else self._for_jobs

    async def answers_within(self, seconds: float) -> bool:
        return await self._client.answers_within(seconds)

    def ask_about(self, path: bytes) -> None:
        """Does nothing. All work at such a site is done by requests, so `silent_seconds` already shows a stall."""

    def close(self) -> None:
        self._client.close()
