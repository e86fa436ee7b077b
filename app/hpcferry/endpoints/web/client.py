"""The HTTP connections to one site: sending requests, repeating them, and noticing that the network has gone."""

import asyncio
import contextlib
import functools
import logging
import random
import ssl
import time
import urllib.request
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path

import aiohttp
import truststore
from yarl import URL

from hpcferry.endpoints.web.failures import ServerBusy, explained, no_answer
from hpcferry.endpoints.web.messages import HttpReply, HttpRequest, http_time
from hpcferry.endpoints.web.throttle import Throttle
from hpcferry.model.errors import ConnectError, FileError, LinkLost, LoginFailed
from hpcferry.model.files.manners import Clock
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.web import WebSite
from hpcferry.model.text import shown
from hpcferry.system.tasks import SharedTask, in_thread

TRIES = 7
FIRST_PAUSE_SECONDS = 0.25  # it doubles with each try
QUIET_SECONDS = 7.0  # when no request has advanced for this long, the server is asked whether it is still there
ANSWER_SECONDS = 10.0
_LONGEST_PAUSE_SECONDS = 60
_CONNECT_SECONDS = 20
_LONGEST_WAIT_SECONDS = 30 * 60  # for the next byte of one reply, from a server that does answer other requests
_TRIES_AFTER_A_BREAK = 3
_SLOW_DOWN = frozenset({429, 503, 509})
TRY_LATER = _SLOW_DOWN | {408, 425, 500, 502, 504}
_SLICE = 256 << 10
_NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)

# Reads the body of a good reply while it arrives. It gets the status, the headers and the chunks.
BodyReader = Callable[[int, Mapping[str, str], AsyncIterator[bytes]], Awaitable[None]]

logging.getLogger("aiohttp").addHandler(logging.NullHandler())


class HttpClient:
    """Sends requests to one site. It follows no redirect, and never unpacks a reply.

    When the site cannot be reached, the client closes itself, and all its requests raise `ConnectError`.
    """

    def __init__(self, site: WebSite, tls: ssl.SSLContext | None, most_requests: int) -> None:
        self.site = site
        self.on_close: Callable[[], None] = lambda: None
        self.clock = Clock()  # from the latest reply
        self._throttle = Throttle(most_requests)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls or True, limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_LONGEST_WAIT_SECONDS),
            headers={"Accept-Encoding": "identity", "User-Agent": "HPC-Ferry"},
            skip_auto_headers=("Content-Type",),
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),  # with a session's cookie, Nextcloud treats us as a web browser
            read_bufsize=1 << 20,
        )
        self._failure: ConnectError | None = None
        self._closed = asyncio.Event()
        self._pending = 0
        self._last_advance = time.monotonic()
        self._watcher = SharedTask(self._watch_until_closed())

    @staticmethod
    async def open(site: WebSite, most_requests: int) -> "HttpClient":
        """Makes a client, without contacting the site yet."""
        return HttpClient(site, await in_thread(lambda: _tls_for(site)), most_requests)

    # Sending

    async def request(
        self,
        attempt: Callable[[], Awaitable[HttpReply]],
        is_temporary: Callable[[HttpReply], bool] = lambda reply: reply.status in TRY_LATER,
        *,
        about: bytes = b"",
    ) -> HttpReply:
        """Calls `attempt`, which uses `send_once`, until the reply is no temporary failure. Returns that reply.

        A try whose connection broke may have been carried out. `attempt` must allow for that when it is called again.
        If every try breaks although the server answers otherwise, that is a `FileError` about the path `about`.
        """
        for number in range(TRIES):
            pause = FIRST_PAUSE_SECONDS * 2**number * random.uniform(1, 1.5)
            try:
                reply = await attempt()
            except LinkLost as error:
                if self._failure or number + 1 >= _TRIES_AFTER_A_BREAK:
                    if about and not self._failure and await self.answers_within(ANSWER_SECONDS):
                        raise FileError(
                            about, "The server closes the connection whenever this file is requested.", "Retry later."
                        ) from None
                    raise self.fail(error) from None
            else:
                if not is_temporary(reply):
                    return reply
                if (asked := reply.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, min(int(asked[:6]), _LONGEST_PAUSE_SECONDS))
            if number + 1 < TRIES:
                await asyncio.sleep(pause)
        return reply

    async def send(self, request: HttpRequest, *, urgent: bool = False) -> HttpReply:
        """Sends a request that is safe to repeat. Raises `ServerBusy` if the server keeps failing."""
        reply = await self.request(functools.partial(self.send_once, request, urgent=urgent))
        if reply.status in TRY_LATER:
            raise ServerBusy(self.site.name, reply.status)
        return reply

    async def send_once(
        self, request: HttpRequest, *, urgent: bool = False, read_body: BodyReader | None = None
    ) -> HttpReply:
        """Sends a request, and reads its reply. An `urgent` request does not wait behind the requests of jobs.

        A streamed body does not wait either, since its data may have to come from other requests to this site.
        """
        urgent = urgent or not isinstance(request.body, bytes)
        async with contextlib.nullcontext() if urgent else self._throttle.turn(), self.streaming(request) as response:
            chunks, size = [], 0
            if read_body and 200 <= response.status < 300:
                await read_body(response.status, response.headers, self.chunks_of(response))
            else:
                async for chunk in self.chunks_of(response):
                    chunks.append(chunk)
                    size += len(chunk)
                    if size > request.most_bytes:
                        break
        if response.status in _SLOW_DOWN:
            self._throttle.slow_down()
        else:
            self._throttle.speed_up()
        return HttpReply(response.status, response.headers, b"".join(chunks), size > request.most_bytes)

    @contextlib.asynccontextmanager
    async def streaming(self, request: HttpRequest) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends a request once, and yields its reply before the body is read. Read that with `chunks_of`."""
        if self._failure:
            raise self._failure.with_traceback(None)
        url = URL(request.url, encoded=True)
        headers, body = dict(request.headers), request.body
        if isinstance(body, bytes) and len(body) > _SLICE:
            headers["Content-Length"] = str(len(body))
        if not self._pending:
            self._last_advance = time.monotonic()
        self._pending += 1
        try:
            async with self._session.request(
                request.method,
                url,
                headers=headers,
                data=(body or None) if isinstance(body, bytes) and len(body) <= _SLICE else self._slices_of(body),
                allow_redirects=False,
                middlewares=(_without_hidden_retry,),
                proxy=_proxy_for(url.scheme, url.host or ""),
            ) as response:
                self._last_advance = time.monotonic()
                if (now := http_time(response.headers.get("Date"))) is not None:
                    self.clock = Clock.showing(now)
                yield response
        except _NETWORK_ERRORS as error:
            failure = self._failure or explained(self.site, error)
            raise failure if isinstance(failure, LinkLost) else self.fail(failure) from None
        finally:
            self._pending -= 1

    async def chunks_of(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        while chunk := await response.content.readany():
            self._last_advance = time.monotonic()
            yield chunk

    async def _slices_of(self, body: bytes | AsyncIterable[bytes]) -> AsyncIterator[memoryview]:
        """Hands a large body over in slices, so that it is not copied as a whole, and its progress can be seen."""
        async for block in _as_only_block(body) if isinstance(body, bytes) else body:
            for start in range(0, len(block), _SLICE):
                yield memoryview(block)[start : start + _SLICE]
                self._last_advance = time.monotonic()

    # Staying connected

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_advance if self._pending else 0

    async def answers_within(self, seconds: float) -> bool:
        """Tests whether the server gives any answer at all. If it gives none, the client is closed."""
        asked_at = time.monotonic()
        url = URL(self.site.url).origin()
        try:
            async with asyncio.timeout(seconds):
                proxy = _proxy_for(url.scheme, url.host or "")
                async with self._session.head(url, allow_redirects=False, proxy=proxy):
                    return True
        except (*_NETWORK_ERRORS, RuntimeError):  # a closed session raises RuntimeError
            if self._last_advance > asked_at and not self._failure:
                return True
            self.fail(LinkLost(self.site.name))
            return False

    @contextlib.asynccontextmanager
    async def first_contact(self, seconds: float | None) -> AsyncIterator[None]:
        """Limits the time for the requests of a login, and explains a silent or lost server as one out of reach."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except (TimeoutError, LinkLost):
            raise self.fail(no_answer(self.site), replace=True) from None

    async def _watch_until_closed(self) -> None:
        try:
            while not self._failure:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closed.wait(), QUIET_SECONDS / 2)
                if not self._failure and self.silent_seconds >= QUIET_SECONDS:
                    await self.answers_within(ANSWER_SECONDS)
        finally:
            await self._session.close()

    def fail(self, failure: ConnectError, *, replace: bool = False) -> ConnectError:
        """Closes the client. Returns the error that its requests raise from now on."""
        is_open = not self._failure
        if not self._failure or replace:
            self._failure = failure
        if is_open:
            self._closed.set()
            self.on_close()
        return self._failure

    def close(self) -> None:
        self.fail(LinkLost(self.site.name))


async def _without_hidden_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT or DELETE after these errors. Our callers must know when a request is sent twice."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


async def _as_only_block(body: bytes) -> AsyncIterator[bytes]:
    yield body


def _tls_for(site: WebSite) -> ssl.SSLContext:
    if not site.ca_file:
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=Path(site.ca_file).expanduser())
    except OSError as error:
        reason = "It holds no certificate in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
        raise LoginFailed(
            site.name,
            f"The CA file {shown(site.ca_file)} cannot be used. {reason}.",
            "Correct it in the site's settings.",
            step=Step.ENCRYPTION,
        ) from None


@functools.lru_cache(maxsize=256)
def _proxy_for(scheme: str, host: str) -> str | None:
    """Returns the system's proxy. aiohttp could do that, but it would also take passwords from ~/.netrc."""
    proxy = urllib.request.getproxies().get(scheme)
    return proxy if proxy and not urllib.request.proxy_bypass(host) else None
