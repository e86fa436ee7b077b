"""Searches and measures folder trees, reads parts of files, and changes permissions."""

import time
from collections.abc import Callable, Sequence

from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.files.search import Excerpt, Found, Totals, name_test
from hpcferry.model.jobs.filters import Filter, Rules
from hpcferry.model.text import counted, shown
from hpcferry.system.tasks import in_batches

OnFound = Callable[[list[Found]], None]


async def _walk(
    endpoint: Endpoint, top: bytes, visit: Callable[[bytes, list[Entry]], list[Entry]], *, needs_times: bool = True
) -> int:
    """Walks the tree below `top`, and returns the number of folders that could not be read.

    `visit` gets each folder's path relative to `top`, and its entries. It returns the entries to descend into.
    """
    unreadable = 0
    list_folder = endpoint.list_folder if needs_times else endpoint.list_roughly

    async def look(path: bytes, relative: bytes) -> list[Place]:
        nonlocal unreadable
        try:
            entries = visit(relative, sorted(await list_folder(path), key=lambda entry: entry.name))
        except FileError:
            if not relative:
                raise
            unreadable += 1
            return []
        folders = (child.name for child in entries if child.kind is Kind.FOLDER)
        return [(paths.join(path, name), paths.join(relative, name)) for name in folders]

    await descend([(top, b"")], look)
    return unreadable


async def find(endpoint: Endpoint, top: bytes, pattern: str, tell: OnFound) -> Totals:
    totals = Totals()
    matches = name_test(pattern)

    def visit(folder: bytes, entries: list[Entry]) -> list[Entry]:
        if found := [
            Found(paths.join(folder, entry.name), entry, entry.data_size)
            for entry in entries
            if matches(shown(entry.name))
        ]:
            totals.files += len(found)
            totals.size += sum(match.size for match in found)
            tell(found)
        return entries

    totals.unreadable = await _walk(endpoint, top, visit)
    return totals


async def measure(endpoint: Endpoint, top: bytes) -> Totals:
    totals = Totals()

    def visit(_: bytes, entries: list[Entry]) -> list[Entry]:
        totals.files += sum(1 for entry in entries if entry.kind is not Kind.FOLDER)
        totals.size += sum(entry.data_size for entry in entries)
        totals.unreadable += sum(isinstance(entry, Unreadable) for entry in entries)  # their size is unknown
        return entries

    unreadable_folders = await _walk(endpoint, top, visit, needs_times=False)
    totals.unreadable += unreadable_folders
    return totals


async def left_out(endpoint: Endpoint, top: bytes, rules: Rules, tell: OnFound) -> Totals:
    """Reports through `tell` what the rules would exclude from a copy of `top`, and returns the totals."""
    now = time.time() + ((await endpoint.clock()).ahead_of_ours if rules.goes_by_age else 0)
    totals = Totals()
    file_filter = Filter([rules], now)
    folders = list[Found]()

    def visit(folder: bytes, entries: list[Entry]) -> list[Entry]:
        excluded = {entry.name: Found(paths.join(folder, entry.name), entry, entry.data_size) for entry in entries}
        excluded = {name: found for name, found in excluded.items() if file_filter.covers(found.path, found.entry)}
        folders.extend(found for found in excluded.values() if found.entry.kind is Kind.FOLDER)
        if files := [found for found in excluded.values() if found.entry.kind is not Kind.FOLDER]:
            totals.files += len(files)
            totals.size += sum(found.size for found in files)
            tell(files)
        return [entry for entry in entries if entry.name not in excluded]

    async def add_folder_size(folder: Found) -> None:
        try:
            inside = await measure(endpoint, paths.join(top, folder.path))
        except FileError:
            inside = Totals(unreadable=1)
        totals.files += inside.files
        totals.size += inside.size
        totals.unreadable += inside.unreadable
        tell([Found(folder.path, folder.entry, inside.size)])

    totals.unreadable = await _walk(endpoint, top, visit)
    await in_batches(add_folder_size, folders, 8)
    return totals


async def plain_file(endpoint: Endpoint, path: bytes) -> tuple[bytes, Entry]:
    """Resolves the path, and returns the real path and the entry of the regular file there.

    Anything else raises `FileError`, because opening a pipe or a device would hang the whole channel.
    """
    real = await endpoint.resolve(path)
    if (entry := await endpoint.stat(real)).kind is not Kind.FILE:
        raise FileError(path, "This is a folder." if entry.kind is Kind.FOLDER else "This is not a plain file.")
    return real, entry


async def excerpt(endpoint: Endpoint, path: bytes, offset: int, size: int) -> Excerpt:
    """Reads part of a file. A negative `offset` counts from the end."""
    real, entry = await plain_file(endpoint, path)
    offset = max(0, entry.size + offset) if offset < 0 else min(offset, entry.size)
    size = min(size, entry.size - offset)
    reader = await endpoint.open_reader(real, size)
    try:
        return Excerpt(entry, offset, await reader.read(offset, size))
    finally:
        reader.release()


async def change_modes(endpoint: Endpoint, targets: Sequence[bytes], change: ModeChange, *, inside: bool) -> None:
    """Changes the permissions of the targets, and with `inside` also of their contents. Links are skipped.

    If the change locks the owner out of a folder, that folder is changed only after everything in it.
    """
    failures: list[FileError] = []
    postponed: list[tuple[bytes, Entry]] = []

    async def apply(path: bytes, entry: Entry) -> None:
        try:
            if entry.kind is not Kind.LINK and (mode := change.applied_to(entry)) != entry.mode:
                await set_attributes(endpoint, path, mode=mode)
        except FileError as error:
            failures.append(error)

    async def visit(found: list[tuple[bytes, Entry]]) -> list[Place]:
        folders = {path: entry for path, entry in found if entry.kind is Kind.FOLDER and inside}
        late = {path: entry for path, entry in folders.items() if change.applied_to(entry) & 0o500 != 0o500}
        postponed.extend(late.items())
        await in_batches(lambda pair: apply(*pair), [pair for pair in found if pair[0] not in late])
        return [(path, b"") for path in folders]

    async def look(folder: bytes, _: bytes) -> list[Place]:
        try:
            return await visit(
                [(paths.join(folder, child.name), child) for child in await endpoint.list_folder(folder)]
            )
        except FileError as error:
            failures.append(error)
            return []

    await descend(await visit([(path, await endpoint.stat(path)) for path in targets]), look, 8)
    for pair in reversed(postponed):
        await apply(*pair)
    if failures:
        raise FileError(failures[0].path, failures[0].reason, f"{counted(len(failures), 'item')} could not be changed.")
