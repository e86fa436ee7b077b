"""Compares the checksums of an upload with those of its source, mostly while later parts are still being sent."""

import asyncio
import contextlib
from collections.abc import Awaitable, Sequence

from hpcferry.copy.checkpoints import Checkpoints
from hpcferry.copy.checksums import Checksums
from hpcferry.copy.source.base import PassSource
from hpcferry.model.errors import FileError, Mismatch, SourceChanged
from hpcferry.model.files.segments import BLOCK, Digests, Segment
from hpcferry.system.tasks import both

WORTH_CHECKING_EARLY = 16 * BLOCK
_PARTS_AT_ONCE = 16


class DraftCheck:
    """The check of one try. `path` is the file at the source, and `size` is its size."""

    def __init__(
        self, path: bytes, size: int, source: PassSource, at_destination: Checksums, checkpoints: Checkpoints
    ) -> None:
        self._path = path
        self._size = size
        self._source = source
        self._at_destination = at_destination
        self._checkpoints = checkpoints
        self._found_equal: set[Segment] = set()

    async def run_beside(self, sending: Awaitable[None], draft: bytes) -> None:
        """Awaits `sending`, and meanwhile has the destination hash the parts that have arrived in the draft.

        A part that differs now is checked again by `finish`, because the site may not show all its data yet.
        """
        is_sending = True
        has_news = asyncio.Event()
        looked_at: set[Segment] = set()

        async def send() -> None:
            nonlocal is_sending
            await sending
            is_sending = False
            has_news.set()

        async def keep_up() -> None:
            with contextlib.suppress(FileError):
                while is_sending:
                    parts = [part for part in self._checkpoints.digests if part not in looked_at][:_PARTS_AT_ONCE]
                    looked_at.update(parts)
                    if not parts:
                        has_news.clear()
                        await has_news.wait()
                    elif not await self._check_at_site(draft, parts):
                        return

        self._checkpoints.on_add = has_news.set
        await both(send(), keep_up())

    async def _check_at_site(self, draft: bytes, parts: Sequence[Segment]) -> bool:
        """Returns False if the destination cannot compute checksums."""
        expected, found = await both(self._expected(parts), self._at_destination.at_site(draft, parts, self._size))
        self._found_equal.update(part for part in parts if found and found[part] == expected[part])
        return found is not None

    async def finish(self, draft: bytes, *, trust_shell: bool) -> None:
        """Checks the rest of the complete draft. Forgets the parts that are wrong, and raises `Mismatch` then."""
        parts = list(self._checkpoints.digests)
        skipped = self._found_equal - self._parts_to_check_again()
        unchecked = [part for part in parts if part not in skipped]
        wrong = await self._differing(draft, unchecked, trust_shell=trust_shell)
        if self._found_equal.intersection(wrong):
            wrong = await self._differing(draft, parts, trust_shell=trust_shell)
        if wrong:
            self._checkpoints.keep_only(set(parts) - set(wrong))
            raise Mismatch(self._path, "checksum")

    def _parts_to_check_again(self) -> set[Segment]:
        """Returns parts that show whether the draft was emptied or replaced after they were checked.

        These are the first part and the next one that differs from it, because one of the two may hold only zeros.
        """
        digests = self._checkpoints.digests
        in_order = sorted(self._found_equal, key=lambda part: part.start)
        different = [part for part in in_order if digests[part] != digests[in_order[0]]]
        return {*in_order[:1], *different[:1]}

    async def _differing(self, draft: bytes, parts: Sequence[Segment], *, trust_shell: bool) -> list[Segment]:
        expected = await self._expected(parts)
        return await self._at_destination.differing(draft, expected, self._size, at_site=trust_shell)

    async def _expected(self, parts: Sequence[Segment]) -> Digests:
        """Returns the digests of the source's parts. Those that were sent without hashing are hashed now."""
        checkpoints = self._checkpoints
        if unhashed := [part for part in parts if not checkpoints.digests[part]]:
            at_site = await self._source.shell_sees_home()
            found = await self._source.checksums.of_segments(self._path, unhashed, self._size, at_site=at_site)
            if len(found) < len(unhashed):
                raise SourceChanged(self._path)
            for part, digest in found.items():
                checkpoints.add(part, digest, checkpoints.part_tokens[part])
        return {part: checkpoints.digests[part] for part in parts}
