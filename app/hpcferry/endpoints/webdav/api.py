"""Sends WebDAV requests: with the login, through redirects, and again after a temporary failure."""

import asyncio
import copy
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hpcferry.endpoints.web.client import TRY_LATER, BodyReader, HttpClient
from hpcferry.endpoints.web.failures import ServerBusy
from hpcferry.endpoints.web.messages import HttpReply, HttpRequest
from hpcferry.endpoints.web.secrets import SecretRefused
from hpcferry.endpoints.webdav.credentials import Credentials
from hpcferry.endpoints.webdav.refusals import LOCKED, refusal
from hpcferry.endpoints.webdav.urls import Root, adds_only_a_slash, followed, is_same_server, without_secrets
from hpcferry.model.errors import FileError, LinkLost
from hpcferry.system.tasks import SharedTask

T = TypeVar("T")

TEMPORARY = TRY_LATER | {LOCKED}
_BUSY = TRY_LATER - {500}  # a lasting 500 usually concerns one file, so the job goes on with the others
_REDIRECTS = (301, 302, 307, 308)
_MAY_BE_REDIRECTED = ("GET", "HEAD", "PROPFIND", "PUT", "POST")  # the others could change the wrong file
_MOST_REDIRECTS = 5
_MOST_REPLY_BYTES = 1 << 20
_SETTLING_SECONDS = 1.0  # the server may still work on the part of a cut upload that has reached it


class OneTimeBody:
    """A body that is not in memory. Its request can be repeated only while none of it has been read."""

    def __init__(self, blocks: AsyncIterator[bytes]) -> None:
        self._blocks = blocks
        self.is_used = False

    def __aiter__(self) -> "OneTimeBody":
        return self

    async def __anext__(self) -> bytes:
        self.is_used = True
        return await anext(self._blocks)


@dataclass(frozen=True)
class Call:
    method: str
    path: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | OneTimeBody = field(default=b"", repr=False)
    is_folder: bool = False
    read_body: Callable[[str], BodyReader] | None = None  # gets the final URL, and returns who reads a good reply
    is_long: bool = False  # it may wait for other requests to this site, so it must not use up their turns
    before_repeat: Callable[[], Awaitable[None]] | None = None

    @property
    def is_spent(self) -> bool:
        return isinstance(self.body, OneTimeBody) and self.body.is_used


@dataclass(frozen=True, slots=True)
class Reply(HttpReply):
    url: str = field(default="", repr=False)  # of the last request, after all redirects
    was_repeated: bool = False  # an earlier try may have been carried out


@dataclass
class _Abandoned:
    """What may still change files after a cancel."""

    tasks: set[asyncio.Future[Any]] = field(default_factory=set)
    last_cut: float = -_SETTLING_SECONDS


class Api:
    def __init__(self, client: HttpClient, root: Root, credentials: Credentials) -> None:
        self.client = client
        self.label = client.site.name
        self.root = root
        self.credentials = credentials
        self.headers: Mapping[str, str] = {}  # for every request
        self.is_logged_in = False  # from then on, a refused login closes the client
        self._is_urgent = False
        self._abandoned = _Abandoned()

    def urgent(self) -> "Api":
        """Returns the same login, for requests that do not wait behind those of jobs."""
        twin = copy.copy(self)
        twin._is_urgent = True
        return twin

    def at(self, root: Root) -> "Api":
        """Returns the same login, for another folder of the same server."""
        twin = copy.copy(self)
        twin.root = root
        return twin

    async def call(self, call: Call) -> Reply:
        """Like `send`, but raises an error unless the request has succeeded."""
        reply = await self.send(call)
        if not reply.is_ok:
            raise refusal(self.label, call.method, call.path, reply)
        return reply

    async def send(self, call: Call, *, waits_out: frozenset[int] = TEMPORARY) -> Reply:
        """Repeats a request while its status is in `waits_out`, and returns the last reply."""
        tries = 0

        async def attempt() -> Reply:
            nonlocal tries
            tries += 1
            if call.is_spent:
                raise LinkLost(self.label)
            if tries > 1 and call.before_repeat:
                await call.before_repeat()
            return await self._with_login(call, was_repeated=tries > 1)

        try:
            reply = await self.client.request(
                attempt,
                lambda reply: reply.status in waits_out and not call.is_spent,
                about=call.path if call.method in ("GET", "PROPFIND") else b"",
            )
        except asyncio.CancelledError:
            if call.method == "PUT":
                self._abandoned.last_cut = time.monotonic()
            raise
        assert isinstance(reply, Reply)
        if reply.status in _BUSY & waits_out:
            raise ServerBusy(self.label, reply.status)
        return reply

    async def _with_login(self, call: Call, *, was_repeated: bool) -> Reply:
        header = self.credentials.header
        reply = await self._through_redirects(call, was_repeated=was_repeated)
        if not (reply.status == 401 and header and self.is_logged_in and is_same_server(self.root.url, reply.url)):
            return reply
        if await self.credentials.renewed(header):
            if call.is_spent:
                raise ServerBusy(self.label, reply.status)  # the job sends the file again, with the new token
            reply = await self._through_redirects(call, was_repeated=was_repeated)
        if reply.status != 401:
            return reply
        # Some servers also answer 401 if only the right to one file is missing.
        if (await self._through_redirects(Call("PROPFIND", b"/", {"Depth": "0"}))).status == 401:
            message = f"{self.label} no longer accepts the login. The password or token may have expired."
            raise self.client.fail(SecretRefused(self.label, message, "Log in again."))
        return Reply(403, reply.headers, reply.body, url=reply.url, was_repeated=was_repeated)

    async def _through_redirects(self, call: Call, *, was_repeated: bool = False) -> Reply:
        url = self.root.url_of(call.path, is_folder=call.is_folder)
        for _ in range(_MOST_REDIRECTS + 1):
            headers = {**self.headers, **call.headers}
            if self.credentials.header and is_same_server(self.root.url, url):
                headers["Authorization"] = self.credentials.header
            reply = await self.client.send_once(
                HttpRequest(call.method, url, headers, call.body, _MOST_REPLY_BYTES),
                urgent=self._is_urgent or call.is_long,
                read_body=call.read_body(url) if call.read_body else None,
            )
            if not (target := self._next_url(call, url, reply)):
                return Reply(reply.status, reply.headers, reply.body, reply.is_cut, url, was_repeated)
            url = target
        raise FileError(call.path, "The server redirects too many times.", "Check the site's URL.")

    def _next_url(self, call: Call, url: str, reply: HttpReply) -> str | None:
        is_redirect = reply.status in _REDIRECTS or (reply.status == 303 and call.method == "GET")
        location = reply.headers.get("Location")
        if not (is_redirect and location and call.method in _MAY_BE_REDIRECTED) or call.is_spent:
            return None
        if not (target := followed(url, location)):
            reason = (
                f"The server redirects to {without_secrets(location)}, which is not encrypted or is not a web address."
            )
            raise FileError(call.path, reason, "Nothing was sent there. Ask the center for an address that uses https.")
        if adds_only_a_slash(url, target) and call.method != "PROPFIND":
            return None
        return target

    def start_unstoppable(self, work: Awaitable[T]) -> SharedTask[T]:
        """Starts steps that must not end half done when their job is cancelled."""
        shared = SharedTask(work)
        self._abandoned.tasks.add(shared.task)
        shared.task.add_done_callback(self._abandoned.tasks.discard)
        return shared

    async def settle(self) -> None:
        if self._abandoned.tasks:
            await asyncio.wait(list(self._abandoned.tasks))
        await asyncio.sleep(self._abandoned.last_cut + _SETTLING_SECONDS - time.monotonic())
