"""The one request that gives data its name at a store. It replaces nothing but the object that was decided on."""

from collections.abc import Awaitable, Callable

from hpcferry.endpoints.s3.api import Api, Call
from hpcferry.endpoints.s3.lookup import Lookup
from hpcferry.endpoints.s3.metadata import version_in
from hpcferry.endpoints.s3.multipart import version_in_result
from hpcferry.endpoints.s3.refusals import ConditionFailed
from hpcferry.model.errors import ChangedMeanwhile, FileError, NameTaken
from hpcferry.model.files.entries import Entry


class Naming:
    """Writes to `target`, which must be free or hold `replacing`.

    If the reply to a request is lost, the object that we then find may be our own. `holds_our_data` tells that.
    """

    def __init__(
        self,
        api: Api,
        lookup: Lookup,
        target: bytes,
        replacing: Entry | None,
        holds_our_data: Callable[[Entry], Awaitable[bool]],
    ) -> None:
        self._api = api
        self._lookup = lookup
        self._target = target
        self._replacing = replacing
        self._holds_our_data = holds_our_data
        self._replaced_object = b""

    async def send(self, call: Call, *, store_checks: bool = False) -> bytes:
        """Sends the call, and returns the new object's version.

        With `store_checks`, the call has a condition that the store was seen to obey, so we need not look first.
        """
        tries = 0

        async def before_try() -> bool:
            nonlocal tries
            if must_look := bool(tries) or not store_checks:
                await self._require_as_decided()
            tries += 1
            return must_look

        try:
            reply = await self._api.call(call, before_try)
            is_plain_put = call.method == "PUT" and "x-amz-copy-source" not in call.headers
            version = version_in(reply.headers.get("ETag")) if is_plain_put else version_in_result(reply, self._target)
        except FileError as error:
            is_conflict = isinstance(error, ConditionFailed)
            may_have_worked = tries > 1 or (tries and not is_conflict)
            found = await self._lookup.file_or_link(self._target) if may_have_worked else None
            if not (found and not self._is_the_old_one(found.entry) and await self._holds_our_data(found.entry)):
                raise self._conflict() if is_conflict else error from None
            version = found.entry.version
        if self._replaced_object not in (b"", call.path):  # a link and a file of one name have different keys
            await self._api.call(Call("DELETE", self._replaced_object))
        return version

    async def _require_as_decided(self) -> None:
        if found := await self._lookup.file_or_link(self._target):
            if not self._is_the_old_one(found.entry):
                raise self._conflict()
            self._replaced_object = found.stored_at

    def _is_the_old_one(self, entry: Entry) -> bool:
        return self._replacing is not None and entry.unchanged_since(self._replacing)

    def _conflict(self) -> FileError:
        return ChangedMeanwhile(self._target) if self._replacing else NameTaken(self._target)
