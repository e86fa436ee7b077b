"""Gets the checksums of files. The site computes them if it can. Otherwise, this computer reads the data."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.copy.budget import Budget
from hpcferry.copy.pump import EndedEarly, pump
from hpcferry.endpoints.base import Endpoint, Readable
from hpcferry.endpoints.temporary import discard
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.locations import THIS_COMPUTER
from hpcferry.model.files.segments import Digests, Segment, segments_of, total


@dataclass(frozen=True)
class Checksums:
    """Computes the checksums of the files at one site.

    In all methods, `at_site` allows the site to do the computing, and `size` is the size of the whole file.
    """

    files: Readable
    budget: Budget

    @property
    def are_computed_here(self) -> bool:
        """Whether the site is this computer."""
        return self.files.label == THIS_COMPUTER

    async def of(self, path: bytes, size: int, *, at_site: bool) -> Digests:
        return await self.of_segments(path, segments_of(size), size, at_site=at_site)

    async def whole(self, path: bytes, size: int, *, at_site: bool) -> bytes:
        """Returns the digest that `sha256sum` gives, or b"" if the file is shorter than `size`."""
        everything = Segment(0, size)
        return (await self.of_segments(path, [everything], size, at_site=at_site)).get(everything, b"")

    async def differing(self, path: bytes, expected: Digests, size: int, *, at_site: bool) -> list[Segment]:
        """Returns the segments whose digests differ from `expected`.

        If the site reports a difference, the segment is read and hashed here, and that result is used.
        """
        doubtful = sorted(expected, key=lambda segment: segment.start)
        if at_site and (found := await self.at_site(path, doubtful, size)):
            doubtful = [segment for segment in doubtful if found[segment] != expected[segment]]
        found = await self._by_reading(path, doubtful) if doubtful else {}
        return [segment for segment in doubtful if found.get(segment) != expected[segment]]

    async def at_site(self, path: bytes, segments: Sequence[Segment], size: int) -> Digests | None:
        """Returns the digests as the site computes them, or None if the site cannot compute them."""
        hashing = self.files.hashing
        digests = await hashing.digests_at_site(path, segments, size) if hashing else None
        return dict(zip(segments, digests, strict=True)) if digests else None

    async def of_segments(self, path: bytes, segments: Sequence[Segment], size: int, *, at_site: bool) -> Digests:
        found = await self.at_site(path, segments, size) if at_site else None
        return found or await self._by_reading(path, segments)

    async def _by_reading(self, path: bytes, segments: Sequence[Segment]) -> Digests:
        """Reads the segments and returns their digests. If the file has become shorter, the result is incomplete."""
        found: Digests = {}
        reader = await self.files.open_reader(path, total(segments))
        try:
            with contextlib.suppress(EndedEarly):
                await pump(reader, segments, self.budget, None, found.__setitem__)
        finally:
            reader.release()
        return found


async def shell_sees(endpoint: Endpoint, folder: bytes, tag: str) -> bool:
    """Returns True if it is proven that the site's shell and the endpoint see the same files in `folder`.

    The shell computes the site's checksums, and a chroot can give SFTP and the shell different files under one path.
    """
    if not endpoint.hashing:
        return False
    if endpoint.hashing.sees_same_files:
        return True
    path, content = paths.join(folder, b".hpcferry-%s-shell.probe" % tag.encode()), os.urandom(32)
    await discard(endpoint, path)
    try:
        await endpoint.write_small(path, content)
        seen = await endpoint.hashing.digests_at_site(path, segments_of(len(content)), len(content))
    except FileError:
        seen = None
    await discard(endpoint, path)
    return seen == [hashlib.sha256(content).digest()]


async def shell_sees_home(endpoint: Endpoint) -> bool:
    """Runs `shell_sees` in the home folder, for a job that must not write into the folders that it reads."""
    if not endpoint.hashing or endpoint.hashing.sees_same_files:
        return endpoint.hashing is not None
    with contextlib.suppress(FileError):
        return await shell_sees(endpoint, await endpoint.resolve(b"~"), os.urandom(6).hex())
    return False
