"""The evidence that a file has arrived, and how long it counts."""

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
    """It is never stored, so no receipt stays current after the job was interrupted."""

    wall: float
    steady: float

    @staticmethod
    def now() -> "Moment":
        return Moment(time.time(), time.monotonic())

    @property
    def age(self) -> float:
        """The steady clock stands still while the computer sleeps, and the wall clock can be set back."""
        return max(time.time() - self.wall, time.monotonic() - self.steady)

    @property
    def is_current(self) -> bool:
        return self.age < CURRENT_SECONDS


@dataclass(frozen=True)
class Receipt:
    """A copy that was checked and forced onto the disk, as far as its site can do that."""

    source: bytes
    entry: Entry  # the source as it was copied
    target: bytes
    copy_mtime: int
    digests: Digests  # of a file's copy
    link: bytes  # what a link points to
    seen: Moment | None  # when the copy was last looked at; None if that was before an interruption

    @property
    def is_current(self) -> bool:
        return self.seen is not None and self.seen.is_current


class CopyChanged(FileError):
    def __init__(self, source: bytes) -> None:
        super().__init__(
            source, "Its copy was removed or changed, so it was not deleted.", "Retry to copy it once more."
        )


class CopyInspector:
    """Looks at copies again, at a destination that answers now. `require_folder` raises if that was swapped."""

    def __init__(
        self,
        checksums: Checksums,
        destination: Endpoint,
        *,
        shell_proven: bool,
        require_folder: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._destination, self._sums = destination, checksums
        self._shell_proven, self._require_folder = shell_proven, require_folder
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
        copy, size = await self._destination.stat(receipt.target), receipt.entry.size
        if copy.kind is not receipt.entry.kind:
            return False
        if copy.kind is Kind.LINK:
            return await points_to(self._destination, receipt.target, receipt.link)
        if copy.size != size:
            return False
        if copy.mtime == receipt.copy_mtime and receipt.is_current:
            return True
        return not await self._sums.differing(receipt.target, receipt.digests, size, in_place=self._shell_proven)


async def points_to(endpoint: Endpoint, link: bytes, wanted: bytes) -> bool:
    """Some servers respell a relative target when asked for it. Then its meaning and its length must agree."""
    if (found := await endpoint.read_link(link)) == wanted:
        return True
    one, other = (posixpath.normpath(posixpath.join(paths.parent(link), target)) for target in (found, wanted))
    return one == other and len(found) != (await endpoint.stat(link)).size == len(wanted)
