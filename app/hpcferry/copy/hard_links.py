"""Preserves hard links. The first name of a file is copied, and its other names are linked to that copy."""

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.items import Item, LinkGroup
from hpcferry.copy.source.base import PassSource
from hpcferry.model.errors import FileError, NotFound, Unsupported
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.system.tasks import both

_MOST_OPEN_GROUPS = 200_000  # this bounds the memory


class LinkGroups:
    """Finds out which source files are names of the same file."""

    def __init__(self, source: PassSource, *, moving: bool) -> None:
        self._source = source
        self._moving = moving
        self._open: dict[bytes, LinkGroup] = {}  # the groups with names not found yet, by file identity

    async def among(self, folder: bytes, entries: list[Entry]) -> dict[bytes, LinkGroup]:
        """Returns the group of each entry that has one, by the entry's name."""
        # In a move, a file with only one name may belong to a group, because its other names may be deleted already.
        any_file_may_belong = self._moving and bool(self._open)
        files = [entry for entry in entries if entry.kind is Kind.FILE and (entry.links > 1 or any_file_may_belong)]
        identities = await self._source.identities(folder, [file.name for file in files]) if files else None
        if not identities:
            return {}
        found = {}
        for file, identity in zip(files, identities, strict=True):
            group = self._open.get(identity)
            if not group and file.links > 1 and len(self._open) < _MOST_OPEN_GROUPS:
                group = self._open[identity] = LinkGroup(file, file.links)
            if group and group.entry.unchanged_since(file):
                found[file.name] = group
                group.names_not_found_yet -= 1
                if not group.names_not_found_yet:
                    del self._open[identity]
        return found


async def link_to_first_copy(item: Item, group: LinkGroup, destination: Destination) -> Entry | None:
    """Makes the item a hard link to the group's copy. Returns that copy, or None if the item must be sent."""
    endpoint = destination.endpoint
    try:
        if not endpoint.hard_links:
            raise Unsupported(item.target)
        copy, _ = await both(endpoint.stat(group.copy), destination.require_folder(item.folder))
        if destination.manners.looks_alike(item.entry, copy):
            await endpoint.hard_links.make_hard_link(item.target, group.copy)
            return copy
    except NotFound:
        pass
    except FileError:
        destination.warn(f"Some hard links could not be kept on {endpoint.label}, and became separate copies.")
    return None
