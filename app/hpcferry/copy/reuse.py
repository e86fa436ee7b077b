"""Beginning the new version of a big file from the old one, so that only the segments that differ travel."""

from hpcferry.copy.items import Item, Run
from hpcferry.endpoints.temporary import Draft
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.segments import Digests, segments_of, total
from hpcferry.system.tasks import both

WORTH_IT_BYTES = 16 << 20
_LEAST_SHARE = 0.1  # below this, copying the old file costs more than it saves


async def reuse_old(run: Run, item: Item, draft: Draft) -> Digests:
    """The segments that the draft now holds. Nothing of either file passes this computer for that."""
    old, size = item.existing, item.entry.size
    if not (old and item.replace and old.kind is Kind.FILE and min(old.size, size) >= WORTH_IT_BYTES) or run.relay:
        return {}
    if run.request.in_place or not run.manners.writes_anywhere:
        return {}
    # What is not sent is never seen here, so the source's shell must be known to see the same file.
    if not await run.source_shell_is_sound():
        return {}
    segments = [one for one in segments_of(size) if one.end <= old.size]
    if not (segments and await run.destination_sums.in_place(item.target, segments[:1], old.size)):
        return {}
    wanted, held = await both(
        run.source_sums.in_place(item.source, segments, size),
        run.destination_sums.in_place(item.target, segments, old.size),
    )
    same = {one: digest for one, digest in (wanted or {}).items() if held and held[one] == digest}
    if total(same) >= _LEAST_SHARE * size and await draft.begin_from(item.target, max(one.end for one in same)):
        return same
    return {}
