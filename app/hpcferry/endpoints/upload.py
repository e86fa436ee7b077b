"""How one file is written to an endpoint. Temporary names, renames and upload ids are left to the endpoint.

The steps are `start`, `sending`, `complete`, `seal` and `commit`. Until `commit`, nothing changes under the file's
final name, unless the user has asked for writing in place.
"""

import abc
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from hpcferry.model.files.entries import Entry
from hpcferry.model.files.manners import Manners
from hpcferry.model.files.segments import BLOCK, Segment


class AsideLog(Protocol):
    """Records the old files that were renamed out of the way, so that they can be put back after a crash."""

    async def note_aside(self, path: bytes, aside: bytes) -> None: ...

    def clear_aside(self, path: bytes) -> None: ...


@dataclass(frozen=True)
class UploadRules:
    """The settings for all uploads of one job."""

    tag: str  # the job's random mark, which is part of the names of its temporary files
    manners: Manners
    asides: AsideLog | None = None  # without it, a file is replaced only if one rename can do it
    in_place: bool = False  # write under the final name, where the site would otherwise need a rename


@dataclass(frozen=True, slots=True)
class Metadata:
    size: int | None  # None for data from a pipe, whose caller then cuts the parts itself
    mode: int
    mtime: int | None


@dataclass(frozen=True, slots=True)
class PartPlan:
    """How the endpoint has cut a file into parts, and in which way it must get them."""

    held: list[Segment]  # the parts from earlier that the site still has
    missing: list[Segment]
    whole_parts: bool = False  # each part must come in a single `put`; otherwise it may come in blocks
    # The parts are too large for memory. Each is hashed first, and then comes in blocks, all with the part's digest.
    digest_first: bool = False
    in_one_go: bool = False  # all parts must come in a single `sending`

    def sendable(self, at_hand: list[Segment]) -> list[Segment]:
        """Returns the pieces that the upload can accept now. `at_hand` has the missing pieces that can be read."""
        if at_hand == self.missing:
            return at_hand
        if self.in_one_go:
            return []
        if self.whole_parts:
            missing = set(self.missing)
            return [piece for piece in at_hand if piece in missing]
        return at_hand

    def block_size(self, parts: Sequence[Segment]) -> int:
        """Returns how many bytes each `put` of these parts may carry."""
        return max(1, *(part.size for part in parts)) if self.whole_parts and not self.digest_first else BLOCK


class Stored(NamedTuple):
    token: bytes  # what the endpoint needs to recognize the part when it resumes; it is kept in the journal
    bytes_sent: int  # less than was given, if zeros became a hole


class Put(Protocol):
    async def __call__(self, offset: int, data: bytes, digest: bytes = b"") -> Stored:
        """Stores data at an offset. Many calls may run at once, in any order.

        `digest` is the SHA-256 of the whole part, if the caller has it already. With `digest_first`, it always has.
        """


class Upload(abc.ABC):
    # After `start`, this lets `Endpoint.begin` resume the upload. The journal stores it only for files larger than
    # one BLOCK. So an upload of a smaller file must create nothing but temporary files before `commit`.
    token: bytes
    # Where the data can be read before `commit`. If this is None, the upload itself makes sure that the site has
    # exactly the bytes that were put, and raises `Mismatch` otherwise.
    readable_at: bytes | None
    shows_parts_at_once = False  # each part can be read at `readable_at` as soon as it has been put

    @abc.abstractmethod
    async def start(self, metadata: Metadata, sent: Mapping[Segment, bytes]) -> PartPlan:
        """Begins a try. `sent` has the tokens of the parts that were sent earlier and are still wanted."""

    @abc.abstractmethod
    def sending(self, parts: Sequence[Segment]) -> AbstractAsyncContextManager[Put]:
        """Yields the function that stores these parts. Leaving the context may raise `WriteFailed`."""

    @abc.abstractmethod
    async def seal(self) -> Entry | None:
        """Sets the time and mode of the complete data. Returns the entry of the final file, if it is known already."""

    @abc.abstractmethod
    async def commit(self, replacing: Entry | None) -> Entry | None:
        """Gives the file its final name. Returns the file's entry, unless `seal` has returned it.

        It replaces nothing but `replacing`, and only if that is unchanged. Otherwise it raises `FileError`.
        """

    @abc.abstractmethod
    async def abort(self) -> None:
        """Removes what was sent. It raises no `FileError`, because the error that led here matters more."""

    async def complete(self) -> None:
        """Makes the data readable at `readable_at`, once all parts of a file of known size have been sent."""
        return

    async def is_confirmed(self) -> bool:
        """Whether the complete data is proven to be what was put. If not, the caller compares it at `readable_at`."""
        return False

    async def start_from(self, old: bytes, size: int) -> bool:
        """Makes the site copy the first `size` bytes of its file `old` into the upload. Returns False if it cannot."""
        return False
