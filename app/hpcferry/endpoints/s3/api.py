"""Signed requests to one store, repeated while the store asks for that."""

import asyncio
import copy
import hashlib
import re
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote

from hpcferry.endpoints.s3.refusals import Refusal
from hpcferry.endpoints.s3.signing import Keys, Signer, with_query
from hpcferry.endpoints.web.client import HttpClient
from hpcferry.endpoints.web.failures import ServerBusy
from hpcferry.endpoints.web.messages import USUAL_MOST_BYTES, HttpReply, HttpRequest
from hpcferry.model.errors import ConnectError, NotFound
from hpcferry.model.sites.s3 import S3Site
from hpcferry.system.tasks import SharedTask

T = TypeVar("T")

_USUAL_REGION = "us-east-1"
_MOST_SKEW_SECONDS = 600
_MOST_ERROR_BYTES = 64 << 10


def split_bucket(path: bytes) -> tuple[bytes, bytes]:
    """Returns the bucket and the key. Both are empty for the top of the store."""
    bucket, _, key = path[1:].partition(b"/")
    return bucket, key


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    path: bytes
    query: Mapping[str, str | bytes] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | AsyncIterable[bytes] = b""  # an iterable is sent only once
    sha256: bytes | None = None  # None computes it for the body; b"" sends none
    data_bytes: int | None = None  # how much of an object's data is asked for
    about: bytes = b""  # the path that an error names, if that is not `path`


class Api:
    """Without `keys`, requests are not signed."""

    def __init__(self, client: HttpClient, site: S3Site, keys: Keys | None, region: str) -> None:
        self.client = client
        self.label = site.name
        self._site = site
        self._signer = Signer(keys) if keys else None
        self._urgent = False
        self._regions = {b"": region or _USUAL_REGION}  # by bucket
        self._unsettled: set[asyncio.Future[Any]] = set()

    def urgent(self) -> "Api":
        """Returns the same API, but with requests that do not wait behind those of jobs."""
        twin = copy.copy(self)
        twin._urgent = True
        return twin

    async def call(self, call: Call, before_try: Callable[[], Awaitable[bool]] | None = None) -> HttpReply:
        """Returns the reply if it is a success, and raises otherwise.

        `before_try` returns whether it has looked at the store. The request then follows without waiting for its turn.
        """
        bucket, _ = split_bucket(call.path)
        sha256 = call.sha256
        if sha256 is None:
            assert isinstance(call.body, bytes)
            sha256 = hashlib.sha256(call.body).digest()
        url, region, signed_at = self._url(call), "", 0.0
        refusal: Refusal | None = None

        async def attempt() -> HttpReply:
            nonlocal refusal, region, signed_at
            has_looked = before_try is not None and await before_try()
            headers, region, signed_at = call.headers, self._region_of(bucket), self._now()
            if self._signer:
                headers = self._signer.headers(call.method, url, headers, sha256, region, signed_at)
            most_bytes = USUAL_MOST_BYTES if call.data_bytes is None else max(call.data_bytes, _MOST_ERROR_BYTES)
            request = HttpRequest(call.method, url, headers, call.body, most_bytes)
            reply = await self.client.send_once(request, urgent=self._urgent or has_looked)
            refusal = Refusal.in_reply(reply, is_data=call.data_bytes is not None)
            if refusal and refusal.region:
                self._regions[bucket] = refusal.region
            return reply

        def is_temporary(reply: HttpReply) -> bool:
            if not refusal:
                return False
            # A reply to HEAD has no code. A wrong region or time then shows only in that we know better by now.
            was_signed_wrongly = region != self._region_of(bucket) or abs(self._now() - signed_at) > _MOST_SKEW_SECONDS
            return refusal.is_temporary or (was_signed_wrongly and reply.status in (400, 403))

        reply = await (
            self.client.request(attempt, is_temporary, about=call.about or call.path)
            if isinstance(call.body, bytes)
            else attempt()
        )
        if not refusal:
            return reply
        # Status 500 may concern only this one object, and must not hold up the whole job.
        if refusal.is_temporary and (refusal.status not in (200, 500) or not isinstance(call.body, bytes)):
            raise ServerBusy(self.label, refusal.status)
        error = refusal.as_error(self.label, call.about or call.path)
        raise self.client.fail(error) if isinstance(error, ConnectError) else error

    def presigned_url(self, call: Call, seconds: int) -> str:
        """Returns a URL with which anyone can make the call for `seconds`, if they send the call's headers."""
        if not self._signer:
            return self._url(call)
        region = self._region_of(split_bucket(call.path)[0])
        return self._signer.presigned_url(call.method, self._url(call), call.headers, region, self._now(), seconds)

    def _url(self, call: Call) -> str:
        bucket, key = split_bucket(call.path)
        if self._site.bucket_in_host and bucket:
            if not re.fullmatch(rb"[a-z0-9][a-z0-9.-]{0,62}", bucket) or b".." in bucket:
                raise NotFound(call.path)  # it could not be part of a host name
            url = self._site.server.replace("//", f"//{bucket.decode()}.") + "/" + quote(key)
        else:
            url = self._site.server + quote(call.path)
        return with_query(url, call.query)

    def _region_of(self, bucket: bytes) -> str:
        return self._regions.get(bucket) or self._regions[b""]

    def _now(self) -> float:
        return time.time() + self.client.clock.ahead_of_ours

    # Requests that a cancel must not cut off, because they make or remove something temporary

    def start_unstoppable(self, work: Awaitable[T]) -> SharedTask[T]:
        shared = SharedTask(work)
        self._unsettled.add(shared.task)
        shared.task.add_done_callback(self._unsettled.discard)
        return shared

    async def settle(self) -> None:
        if self._unsettled:
            await asyncio.wait(self._unsettled)
