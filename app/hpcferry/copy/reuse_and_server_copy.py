"""Two ways to avoid sending data through this computer: reusing a file's old copy, and copying within a site."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.items import Item
from hpcferry.copy.source.base import PassSource
from hpcferry.endpoints.abilities import ServerCopy
from hpcferry.endpoints.upload import Upload
from hpcferry.model.errors import Mismatch
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import GRAIN, Digests, Segment, segments_of, total
from hpcferry.system.tasks import both

WORTH_REUSING_BYTES = 16 << 20
_SMALLEST_LOG_TO_REUSE = 2 * GRAIN  # a watched log is sent again and again
_LEAST_SHARE_TO_REUSE = 0.1  # below this, copying the old file costs more than it saves
_PARTS_AT_ONCE = 8


async def reuse_old_file(
    item: Item, entry: Entry, source: PassSource, destination: Destination, upload: Upload, *, is_log: bool
) -> Digests:
    """Starts the upload from the file that it replaces. Returns the parts that are equal, and need no sending."""
    old = item.to_replace
    smallest = _SMALLEST_LOG_TO_REUSE if is_log else WORTH_REUSING_BYTES
    if not (old and old.kind is Kind.FILE and min(old.size, entry.size) >= smallest):
        return {}
    if destination.rules.in_place or not destination.manners.writes_anywhere:
        return {}
    wanted, held = await _digests_on_both_sides(item, entry, old, source, destination)
    if not (wanted and held):
        return {}
    equal = {part: digest for part, digest in held.items() if wanted[part] == digest}
    if not is_worth_reusing(equal, entry.size):
        return {}
    return equal if await upload.start_from(item.target, max(part.end for part in equal)) else {}


def is_worth_reusing(parts: Digests, size: int) -> bool:
    return total(parts) >= _LEAST_SHARE_TO_REUSE * size


def _parts_within(size: int, old_size: int) -> list[Segment]:
    """Returns the parts of a file that lie within the old file. The last one is cut at a whole grain."""
    end = size if size <= old_size else old_size - old_size % GRAIN
    return [Segment(part.start, min(part.end, end) - part.start) for part in segments_of(size) if part.start < end]


async def _digests_on_both_sides(
    item: Item, entry: Entry, old: Entry, source: PassSource, destination: Destination
) -> tuple[Digests | None, Digests | None]:
    """Returns the digests of the source and of the old file, or None for a side that cannot compute them."""
    if known := await source.digests_for_reuse(item.source, entry):
        parts = [part for part in known if part.end <= old.size]
        return known, await destination.checksums.at_site(item.target, parts, old.size)
    # Only the source's shell hashes the reused parts, so that shell must be proven to see the same file.
    if not await source.shell_sees_home():
        return None, None
    parts = _parts_within(entry.size, old.size)
    if not (parts and await destination.checksums.at_site(item.target, parts[:1], old.size)):
        return None, None
    return await both(
        source.checksums.at_site(item.source, parts, entry.size),
        destination.checksums.at_site(item.target, parts, old.size),
    )


@dataclass(frozen=True)
class ServerCopier:
    server: ServerCopy
    source: PassSource
    has_shell: bool
    needs_digests: bool

    async def copy(
        self, path: bytes, size: int, parts: Sequence[Segment], upload: Upload
    ) -> AsyncIterator[tuple[Segment, bytes | None, bytes]]:
        """Copies the parts at the site. Yields each part, its digest at the source (None if unknown), and its token."""
        for first in range(0, len(parts), _PARTS_AT_ONCE):
            some = parts[first : first + _PARTS_AT_ONCE]
            digests = await self.source.checksums.at_site(path, some, size) if self.has_shell else None
            if self.needs_digests and not digests:
                raise Mismatch(path, "checksum")
            tokens = await self.server.copy_parts(path, some, upload, trust_shell=self.has_shell)
            for part, token in zip(some, tokens, strict=True):
                yield part, digests[part] if digests else None, token


async def server_copier(
    entry: Entry, source: PassSource, destination: Destination, *, checksums: bool
) -> ServerCopier | None:
    """Returns a copier if both sides are the same site and that site can copy by itself. Otherwise, returns None."""
    server = destination.endpoint.server_copy
    if not (server and entry.size and destination.manners.writes_anywhere and source.is_at(destination.endpoint)):
        return None
    if not await server.can_copy():
        return None
    has_shell = await source.shell_sees_home()
    if checksums and not has_shell:
        return None  # without a shell, this computer must read the data for the checksums anyway
    return ServerCopier(server, source, has_shell, needs_digests=checksums)
