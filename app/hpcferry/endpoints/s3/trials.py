"""Finds out what a store really does. Many stores accept a wrong digest or a failed condition without a word."""

import contextlib
import dataclasses
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from hpcferry.endpoints.s3.api import Api, Call, split_bucket
from hpcferry.endpoints.s3.digests import Check, with_digest
from hpcferry.endpoints.s3.metadata import entry_from, headers_for, quoted_etag, version_in
from hpcferry.endpoints.s3.multipart import Multipart
from hpcferry.endpoints.s3.refusals import ConditionFailed, StoreError
from hpcferry.endpoints.temporary import temporary_name
from hpcferry.model.errors import FileError, Mismatch, NotFound, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.system.tasks import SharedTask

T = TypeVar("T")

_TRIAL_TIME = 1_700_000_003
_TRIAL_MODE = 0o640
_SENT, _OTHER = b"the data that is sent", b"the data of the digest"


class Trials:
    """Runs each trial once for each bucket, when its result is first needed.

    The trial uses a temporary key beside `path`, because our rights may be limited to that folder.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._results: dict[tuple[str, bytes], SharedTask[Any]] = {}

    async def keeps_metadata(self, path: bytes, tag: str) -> bool:
        return await self._once(self._keeps_metadata, path, tag)

    async def check_of_objects(self, path: bytes, tag: str) -> Check:
        return await self._once(self._check_of_objects, path, tag)

    async def check_of_parts(self, path: bytes, tag: str) -> Check:
        return await self._once(self._check_of_parts, path, tag)

    async def refuses_taken_names(self, path: bytes, tag: str) -> bool:
        """Whether a PUT with If-None-Match fails if the key exists, and only then."""
        return await self._once(self._refuses_taken_names, path, tag)

    async def refuses_changed_objects(self, path: bytes, tag: str) -> bool:
        """Whether a PUT with If-Match fails if the object has changed, and only then."""
        return await self._once(self._refuses_changed_objects, path, tag)

    async def _once(self, trial: Callable[[bytes], Awaitable[T]], path: bytes, tag: str) -> T:
        key = trial.__name__, split_bucket(path)[0]
        while True:
            is_ours = key not in self._results
            if is_ours:
                probe = paths.join(paths.parent(path), temporary_name(tag, b"probe"))
                self._results[key] = self._api.start_unstoppable(trial(probe))
            running: SharedTask[T] = self._results[key]
            try:
                return await running.result()
            except Exception as error:
                if self._results.get(key) is running:
                    del self._results[key]
                if not isinstance(error, FileError):
                    raise
                if is_ours:  # another caller tries again, since it may have more rights in its own folder
                    raise FileError(path, error.reason, error.advice) from error

    @contextlib.asynccontextmanager
    async def _removing(self, probe: bytes) -> AsyncIterator[None]:
        try:
            yield
        finally:
            with contextlib.suppress(FileError):
                await self._api.call(Call("DELETE", probe))

    async def _keeps_metadata(self, probe: bytes) -> bool:
        async with self._removing(probe):
            await self._api.call(Call("PUT", probe, headers=headers_for(Kind.FILE, _TRIAL_MODE, _TRIAL_TIME)))
            entry = entry_from(b"", Kind.FILE, (await self._api.call(Call("HEAD", probe))).headers)
        return (entry.mode, entry.mtime) == (_TRIAL_MODE, _TRIAL_TIME)

    async def _check_of_objects(self, probe: bytes) -> Check:
        async with self._removing(probe):
            return await self._first_check_that_refuses(Call("PUT", probe))

    async def _check_of_parts(self, probe: bytes) -> Check:
        upload = await Multipart.create(self._api, probe, {})
        try:
            return await self._first_check_that_refuses(upload.part_call(1))
        finally:
            self._api.start_unstoppable(upload.abort())

    async def _first_check_that_refuses(self, call: Call) -> Check:
        call = dataclasses.replace(call, body=_SENT)
        for check, sha256_of in ((Check.SHA256, _OTHER), (Check.MD5, _SENT)):
            try:
                await self._api.call(await with_digest(call, check, hashlib.sha256(sha256_of).digest(), _OTHER))
            except Mismatch:
                return check
            except StoreError:
                pass  # a refusal for an unknown reason is no proof
        return Check.NONE

    async def _refuses_taken_names(self, probe: bytes) -> bool:
        call = Call("PUT", probe, headers={"If-None-Match": "*"})
        async with self._removing(probe):
            return await self._is_obeyed(call)

    async def _refuses_changed_objects(self, probe: bytes) -> bool:
        async with self._removing(probe):
            version = version_in((await self._api.call(Call("PUT", probe))).headers.get("ETag"))
            call = Call("PUT", probe, headers={"If-Match": quoted_etag(version)}, body=_SENT)
            return await self._is_obeyed(call)

    async def _is_obeyed(self, call: Call) -> bool:
        """Sends a conditional call twice. It must work the first time, and thereby make the second time fail."""
        with contextlib.suppress(ConditionFailed, Unsupported, StoreError, NotFound):
            await self._api.call(call)
            try:
                await self._api.call(call)
            except ConditionFailed:
                return True
        return False
