"""Changes who may use files: their permissions and their group. Links are skipped, and none is followed.

A trash inside a folder is skipped too, because it must stay private.
"""

import stat
from collections.abc import Awaitable, Callable, Sequence

from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import Denied, FileError, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Group, Kind
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.files.trash import is_trash
from hpcferry.model.text import counted, shown
from hpcferry.system.tasks import in_batches

_MOST_GROUPS_NAMED = 20


async def change_modes(endpoint: Endpoint, targets: Sequence[bytes], change: ModeChange, *, inside: bool) -> None:
    """Changes the permissions of the targets, and with `inside` also of their contents."""

    async def apply(path: bytes, entry: Entry) -> None:
        if (mode := change.applied_to(entry)) != entry.mode:
            await set_attributes(endpoint, path, mode=mode)

    def locks_owner_out(folder: Entry) -> bool:
        return change.applied_to(folder) & 0o500 != 0o500

    await _change_each(endpoint, targets, apply, locks_owner_out, inside=inside)


async def change_group(
    endpoint: Endpoint, targets: Sequence[bytes], name: str, *, inside: bool, for_new_files: bool
) -> None:
    """Gives the targets to a group. With `for_new_files`, folders get the setgid bit, so that they pass it on."""
    if not (groups := endpoint.groups):
        raise Refused(f"{endpoint.label} has no groups that can be changed from here.")
    group = _group_named(name.strip(), await groups.known_groups(), endpoint.label)

    async def apply(path: bytes, entry: Entry) -> None:
        if not (entry.owners and entry.owners.group.number == group.number):
            try:
                await groups.set_group(path, entry, group)
            except Denied:
                raise FileError(
                    path,
                    f"Only the owner can change its group to {group.name}, "
                    "and the owner must be a member of that group.",
                ) from None
            if (now := (await endpoint.stat(path)).owners) and now.group.number != group.number:
                raise FileError(path, "The file system did not change the group.")
        if for_new_files and entry.kind is Kind.FOLDER and not entry.mode & stat.S_ISGID:
            await set_attributes(endpoint, path, mode=entry.mode | stat.S_ISGID)

    await _change_each(endpoint, targets, apply, lambda _: False, inside=inside)


def _group_named(name: str, known: Sequence[Group], site: str) -> Group:
    if group := next((group for group in known if name in (group.name, str(group.number))), None):
        return group
    if name.isascii() and name.isdecimal() and len(name) <= 10 and int(name) < (1 << 32) - 1:
        return Group(name, int(name))
    names = ", ".join(group.name for group in known[:_MOST_GROUPS_NAMED])
    advice = f"Choose one of {names}, or give a group's number." if known else "Give the group's number."
    raise Refused(f"“{shown(name[:100])}” is not known to be one of your groups on {site}.", advice)


async def _change_each(
    endpoint: Endpoint,
    targets: Sequence[bytes],
    change: Callable[[bytes, Entry], Awaitable[None]],
    comes_last: Callable[[Entry], bool],
    *,
    inside: bool,
) -> None:
    """Goes on after a failure, and raises the first one at the end. A folder that `comes_last` follows its contents."""
    failures: list[FileError] = []
    postponed: list[tuple[bytes, Entry]] = []

    async def apply(path: bytes, entry: Entry) -> None:
        try:
            if entry.kind is not Kind.LINK:
                await change(path, entry)
        except FileError as error:
            failures.append(error)

    async def visit(found: list[tuple[bytes, Entry]]) -> list[Place]:
        folders = {path: entry for path, entry in found if entry.kind is Kind.FOLDER and inside}
        late = {path: entry for path, entry in folders.items() if comes_last(entry)}
        postponed.extend(late.items())
        await in_batches(lambda pair: apply(*pair), [pair for pair in found if pair[0] not in late])
        return [(path, b"") for path in folders]

    async def look(folder: bytes, _: bytes) -> list[Place]:
        try:
            children = [child for child in await endpoint.list_folder(folder) if not is_trash(child)]
            return await visit([(paths.join(folder, child.name), child) for child in children])
        except FileError as error:
            failures.append(error)
            return []

    await descend(await visit([(path, await endpoint.stat(path)) for path in targets]), look, 8)
    for pair in reversed(postponed):
        await apply(*pair)
    if failures:
        raise FileError(failures[0].path, failures[0].reason, f"{counted(len(failures), 'item')} could not be changed.")
