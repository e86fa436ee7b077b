"""Searches and measures folder trees, and reads parts of files and the targets of links."""

import contextlib
import time
from collections.abc import Callable, Sequence

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, LinkTarget, Unreadable
from hpcferry.model.files.search import Excerpt, Found, Totals, name_test
from hpcferry.model.jobs.filters import Filter, Rules
from hpcferry.model.text import shown
from hpcferry.system.tasks import both, in_batches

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
        raise FileError(path, "This is a folder." if entry.kind is Kind.FOLDER else "This is not a regular file.")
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


async def link_targets(endpoint: Endpoint, folder: bytes, names: Sequence[bytes]) -> dict[bytes, LinkTarget]:
    """Returns where each of the named links in a folder leads."""
    targets = {}

    async def text_of(path: bytes) -> bytes:
        with contextlib.suppress(FileError):
            return await endpoint.read_link(path)
        return b""

    async def kind_behind(path: bytes) -> Kind | None:
        with contextlib.suppress(FileError):
            return (await endpoint.stat(await endpoint.resolve(path))).kind
        return None

    async def look(name: bytes) -> None:
        path = paths.join(folder, name)
        targets[name] = LinkTarget(*await both(text_of(path), kind_behind(path)))

    await in_batches(look, names, 128)
    return targets
