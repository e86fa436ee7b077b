"""The evidence that a file has arrived, and how long that evidence stays valid."""

import posixpath
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hpcferry.copy.checksums import Checksums
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Digests
from hpcferry.system.tasks import all_of

CURRENT_SECONDS = 30 * 60.0


@dataclass(frozen=True)
class Moment:
    """A point in time, by two clocks. It is never stored, so no receipt stays current after the job was interrupted."""

    wall: float
    steady: float

    @staticmethod
    def now() -> "Moment":
        return Moment(time.time(), time.monotonic())

    @property
    def age(self) -> float:
        """The seconds since this moment, by the clock that shows more.

        Neither clock is enough alone. The steady clock stops while the computer sleeps, and the wall clock can be set
        back.
        """
        return max(time.time() - self.wall, time.monotonic() - self.steady)

    @property
    def is_current(self) -> bool:
        return self.age < CURRENT_SECONDS


@dataclass(frozen=True)
class Receipt:
    """The record of a copy that was verified, and flushed to the disk as far as its site can do that."""

    source: bytes
    entry: Entry  # the source as it was copied
    target: bytes
    copy_mtime: int
    digests: Digests  # the checksums of the copy, if it is a file
    link: bytes  # what a link points to
    seen: Moment | None  # when the copy was last checked; None if that was before an interruption

    @property
    def is_current(self) -> bool:
        return self.seen is not None and self.seen.is_current


class CopyChanged(FileError):
    def __init__(self, source: bytes) -> None:
        super().__init__(
            source, "Its copy was removed or changed, so it was not deleted.", "Retry to copy it once more."
        )


class CopyInspector:
    """Checks copies again, at a destination that is reachable now.

    `require_folder` raises an error if the destination folder was swapped for another folder.
    """

    def __init__(
        self,
        checksums: Checksums,
        destination: Endpoint,
        *,
        shell_proven: bool,
        require_folder: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._destination = destination
        self._sums = checksums
        self._shell_proven = shell_proven
        self._require_folder = require_folder
        self._link_check = LinkCheck(destination)

    async def confirm(self, receipt: Receipt) -> None:
        """Raises `CopyChanged` unless the copy is still as the receipt says."""
        checks = [self._link_check.require(paths.parent(receipt.target)), self._require_unchanged(receipt)]
        try:
            await all_of([*checks, self._require_folder()] if self._require_folder else checks)
        except NotFound as error:
            raise CopyChanged(receipt.source) from error

    async def _require_unchanged(self, receipt: Receipt) -> None:
        if not await self._is_unchanged(receipt):
            raise CopyChanged(receipt.source)

    async def _is_unchanged(self, receipt: Receipt) -> bool:
        copy = await self._destination.stat(receipt.target)
        size = receipt.entry.size
        if copy.kind is not receipt.entry.kind:
            return False
        if copy.kind is Kind.LINK:
            return await points_to(self._destination, receipt.target, receipt.link)
        if copy.size != size:
            return False
        if copy.mtime == receipt.copy_mtime and receipt.is_current:
            return True
        return not await self._sums.differing(receipt.target, receipt.digests, size, at_site=self._shell_proven)


async def points_to(endpoint: Endpoint, link: bytes, wanted: bytes) -> bool:
    """Tests whether a link has the wanted target.

    Some servers rewrite a relative target when they report it. Then both targets must lead to the same path, and the
    link's size must be the length of the wanted target.
    """
    if (found := await endpoint.read_link(link)) == wanted:
        return True
    found_path, wanted_path = (
        posixpath.normpath(posixpath.join(paths.parent(link), target)) for target in (found, wanted)
    )
    return found_path == wanted_path and len(found) != (await endpoint.stat(link)).size == len(wanted)
