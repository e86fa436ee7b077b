"""A copy within one site, which its server makes by itself."""

from collections.abc import Callable, Sequence

from hpcferry.copy.items import Item, Run
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.temporary import Draft
from hpcferry.model.errors import Mismatch
from hpcferry.model.files.segments import Segment
from hpcferry.system.tasks import all_of

_SEGMENTS_AT_ONCE = 8


async def shared_site(run: Run, item: Item) -> SftpEndpoint | None:
    """If it can make the copy. With no shell, checksums would bring the data here all the same."""
    site = run.destination
    if not run.manners.writes_anywhere:
        return None
    if not (item.entry.size and isinstance(site, SftpEndpoint) and await site.copies_from(run.source)):
        return None
    return site if not run.request.checksums or await run.source_shell_is_sound() else None


async def copy_within(
    run: Run,
    site: SftpEndpoint,
    item: Item,
    draft: Draft,
    segments: Sequence[Segment],
    copied: Callable[[Segment, bytes | None], None],
) -> None:
    """`copied` gets each segment's digest at the source, where there is a shell to make one."""
    has_shell = await run.source_shell_is_sound()

    async def copy(segment: Segment, digest: bytes | None) -> None:
        await site.copy_range(item.source, draft.path, segment, shell_is_sound=has_shell)
        copied(segment, digest)

    for first in range(0, len(segments), _SEGMENTS_AT_ONCE):
        some = segments[first : first + _SEGMENTS_AT_ONCE]
        digests = await run.source_sums.in_place(item.source, some, item.entry.size) if has_shell else None
        if run.request.checksums and not digests:
            raise Mismatch(item.source, "checksum")
        await all_of(copy(one, (digests or {}).get(one)) for one in some)
