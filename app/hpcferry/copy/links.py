"""A link that is to replace something. On a shared disk, that may be the very data that the link leads to."""

import contextlib

from hpcferry.copy.items import Item, Run
from hpcferry.endpoints.temporary import discard, temporary_name, write_small
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind


async def require_link_may_replace(run: Run, item: Item, existing: Entry) -> None:
    would_lead_to = await run.source.read_link(item.source)
    if not would_lead_to.startswith(b"/"):
        would_lead_to = paths.join(item.folder.target, would_lead_to)
    real = await _resolved(run, would_lead_to)
    folder = await _resolved(run, paths.parent(would_lead_to))
    is_own_target = item.target in (real, folder and paths.join(folder, paths.basename(would_lead_to)))
    if is_own_target or (existing.kind is Kind.FILE and not run.relay and await _leads_there(run, item, existing)):
        raise FileError(
            item.source, "This link leads to the very file that it would replace, so that file was left alone."
        )
    if existing.kind is not Kind.FILE:
        return
    if run.relay and not real:  # the source is out of reach, and cannot show where the link leads
        reason = "This link would replace a file, and lead to nothing at the destination. The file was left alone."
        raise FileError(item.source, reason, "If you want the link there, delete that file and retry.")
    if run.scope.differing and not run.request.migration and item.source not in run.scope.may_delete:
        reason = "It is a link, but the destination has a file of this name, which was left alone."
        raise FileError(item.source, reason, "To replace that file, sync with deleting (--delete).")


async def _resolved(run: Run, path: bytes) -> bytes:
    with contextlib.suppress(FileError):
        return await run.destination.resolve(path)
    return b""


async def _leads_there(run: Run, item: Item, existing: Entry) -> bool:
    """The two sides may see one disk under different paths. A marker beside the file tells."""
    source = run.live_source
    try:
        real = await source.resolve(item.source)
        if not (await source.stat(real)).matches(existing):
            return False
    except FileError:
        return False
    if run.request.dry_run:
        return True
    marker = temporary_name(run.tag, b"probe")
    await write_small(run.destination, paths.join(item.folder.target, marker), b"")
    seen = await source.find(paths.join(paths.parent(real), marker))
    await discard(run.destination, paths.join(item.folder.target, marker))
    return seen is not None
