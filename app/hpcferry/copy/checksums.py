"""Checksums of what a side holds: computed there where possible, else by reading it back."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.copy.budget import Budget
from hpcferry.copy.pump import EndedEarly, pump
from hpcferry.endpoints.base import Endpoint, Source
from hpcferry.endpoints.temporary import discard, write_small
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.segments import Digests, Segment, segments_of, total


@dataclass(frozen=True)
class Checksums:
    endpoint: Source
    budget: Budget

    async def of(self, path: bytes, size: int, *, in_place: bool) -> Digests:
        segments = segments_of(size)
        found = await self.in_place(path, segments, size) if in_place else None
        return found or await self._read_back(path, segments)

    async def whole(self, path: bytes, size: int, *, in_place: bool) -> bytes:
        """As sha256sum makes it. Empty if the file is shorter."""
        one = [Segment(0, size)]
        found = await self.in_place(path, one, size) if in_place else None
        return (found or await self._read_back(path, one)).get(one[0], b"")

    async def differing(self, path: bytes, expected: Digests, size: int, *, in_place: bool) -> list[Segment]:
        """A shell's word is enough for a match. Where it disagrees, reading back decides."""
        doubtful = sorted(expected, key=lambda segment: segment.start)
        if in_place and (found := await self.in_place(path, doubtful, size)):
            doubtful = [segment for segment in doubtful if found[segment] != expected[segment]]
        found = await self._read_back(path, doubtful) if doubtful else {}
        return [segment for segment in doubtful if found.get(segment) != expected[segment]]

    async def in_place(self, path: bytes, segments: Sequence[Segment], size: int) -> Digests | None:
        digests = await self.endpoint.digests_in_place(path, segments, size)
        return dict(zip(segments, digests, strict=True)) if digests else None

    async def _read_back(self, path: bytes, segments: Sequence[Segment]) -> Digests:
        """Segments that a shortened file no longer holds are missing from the result."""
        found: Digests = {}
        reader = await self.endpoint.open_reader(path, total(segments))
        try:
            with contextlib.suppress(EndedEarly):
                await pump(reader, segments, self.budget, None, found.__setitem__)
        finally:
            reader.release()
        return found


async def shell_sees(endpoint: Endpoint, folder: bytes, tag: str) -> bool:
    """Whether checksums made in place are of the files that the endpoint shows.

    A chroot can give SFTP and the shell different files under one path.
    """
    if endpoint.has_one_view:
        return True
    path, content = paths.join(folder, b".hpcferry-%s-shell.probe" % tag.encode()), os.urandom(32)
    await discard(endpoint, path)
    try:
        await write_small(endpoint, path, content)
        seen = await endpoint.digests_in_place(path, segments_of(len(content)), len(content))
    except FileError:
        seen = None
    await discard(endpoint, path)
    return seen == [hashlib.sha256(content).digest()]


async def shell_sees_home(endpoint: Endpoint) -> bool:
    """The same proof, for a job that must write nothing into the folders that it reads."""
    with contextlib.suppress(FileError):
        return endpoint.has_one_view or await shell_sees(endpoint, await endpoint.resolve(b"~"), os.urandom(6).hex())
    return False
