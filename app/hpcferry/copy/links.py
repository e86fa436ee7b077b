"""Copying a symbolic link as a link."""

import contextlib

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.gate.receipts import points_to
from hpcferry.copy.gate.remove_at_destination import remove_as_seen, remove_to_replace
from hpcferry.copy.gate.replacing import rename_into_place
from hpcferry.copy.items import Arrival, Item
from hpcferry.copy.source.base import PassSource
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import FileError, Mismatch, NoLinks, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind


async def copy_link(item: Item, source: PassSource, destination: Destination) -> Arrival:
    endpoint, replacing = destination.endpoint, item.to_replace
    if not (links := endpoint.links):
        raise NoLinks(item.source, endpoint.label)
    link = await source.files.read_link(item.source)
    await destination.require_folder(item.folder)
    if replacing and (destination.rules.in_place or not endpoint.renaming):
        await remove_to_replace(endpoint, item.target, replacing)
        replacing = None
    path = paths.join(item.folder.target, temporary_name(destination.tag)) if replacing else item.target
    try:
        await destination.space.guard(item.folder.target, lambda: links.make_link(path, link))
    except Unsupported as error:
        raise NoLinks(item.source, endpoint.label) from error
    with contextlib.suppress(FileError):  # many servers cannot set a link's time, and the link works without it
        await links.set_link_time(path, item.entry.mtime)
    if not await points_to(endpoint, path, link):
        await remove_as_seen(endpoint, path, await endpoint.stat(path))
        raise Mismatch(item.source, "link target")
    if replacing:
        try:
            await rename_into_place(destination, path, item.target, replacing)
        except FileError:
            await discard(endpoint, path)
            raise
    # A migration recognizes its own links by their time. Not every server sets that time, so read the real one.
    copy = await endpoint.stat(item.target) if destination.log.deliveries else item.entry
    return Arrival(item.entry, item.target, copy.mtime, "target", link=link)


async def require_link_may_replace(item: Item, existing: Entry, source: PassSource, destination: Destination) -> None:
    """Raises `FileError` if a link would replace the very data that it leads to, which can happen on a shared disk."""
    leads_to = await source.files.read_link(item.source)
    if not paths.is_absolute(leads_to):
        leads_to = paths.join(item.folder.target, leads_to)
    real = await _resolved(destination.endpoint, leads_to)
    real_folder = await _resolved(destination.endpoint, paths.parent(leads_to))
    is_own_target = item.target in (real, real_folder and paths.join(real_folder, paths.basename(leads_to)))
    if not is_own_target and existing.kind is not Kind.FILE:
        return
    leads_there = is_own_target or await source.link_leads_to(item, existing, destination.endpoint)
    if leads_there:
        reason = "This link leads to the very file that it would replace, so that file was left alone."
        raise FileError(item.source, reason)
    if leads_there is None and not real:
        reason = "This link would replace a file, and lead to nothing at the destination. The file was left alone."
        raise FileError(item.source, reason, "If you want the link there, delete that file and retry.")


async def _resolved(endpoint: Endpoint, path: bytes) -> bytes:
    with contextlib.suppress(FileError):
        return await endpoint.resolve(path)
    return b""
