"""Looking through a tree or into a file for the user, and changing permissions."""

import time
from collections.abc import Callable, Sequence

from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.files.search import Excerpt, Found, Totals, name_test
from hpcferry.model.jobs.filters import Filter, Rules
from hpcferry.model.text import counted, shown
from hpcferry.system.tasks import in_batches

Tell = Callable[[list[Found]], None]


async def _through(endpoint: Endpoint, top: bytes, take: Callable[[bytes, list[Entry]], list[Entry]]) -> int:
    """`take` gets each folder's path below `top`, and gives what to go on with. Returns how many were unreadable."""
    unreadable = 0

    async def look(path: bytes, relative: bytes) -> list[Place]:
        nonlocal unreadable
        try:
            entries = take(relative, sorted(await endpoint.list_folder(path), key=lambda entry: entry.name))
        except FileError:
            if not relative:
                raise
            unreadable += 1
            return []
        folders = (one.name for one in entries if one.kind is Kind.FOLDER)
        return [(paths.join(path, name), paths.join(relative, name)) for name in folders]

    await descend([(top, b"")], look)
    return unreadable


async def find(endpoint: Endpoint, top: bytes, pattern: str, tell: Tell) -> Totals:
    totals, matches = Totals(), name_test(pattern)

    def take(folder: bytes, entries: list[Entry]) -> list[Entry]:
        if found := [
            Found(paths.join(folder, one.name), one, one.data_size) for one in entries if matches(shown(one.name))
        ]:
            totals.files, totals.size = totals.files + len(found), totals.size + sum(one.size for one in found)
            tell(found)
        return entries

    totals.unreadable = await _through(endpoint, top, take)
    return totals


async def measure(endpoint: Endpoint, top: bytes) -> Totals:
    totals = Totals()

    def take(_: bytes, entries: list[Entry]) -> list[Entry]:
        totals.files += sum(one.kind is not Kind.FOLDER for one in entries)
        totals.size += sum(one.data_size for one in entries)
        return entries

    totals.unreadable = await _through(endpoint, top, take)
    return totals


async def left_out(endpoint: Endpoint, top: bytes, rules: Rules, tell: Tell) -> Totals:
    """What a copy of `top` would not take."""
    now = time.time() + ((await endpoint.clock()).ahead_of_ours if rules.goes_by_age else 0)
    totals, chosen, folders = Totals(), Filter([rules], now), list[Found]()

    def take(folder: bytes, entries: list[Entry]) -> list[Entry]:
        out = {one.name: Found(paths.join(folder, one.name), one, one.data_size) for one in entries}
        out = {name: one for name, one in out.items() if chosen.covers(one.path, one.entry)}
        folders.extend(one for one in out.values() if one.entry.kind is Kind.FOLDER)
        if files := [one for one in out.values() if one.entry.kind is not Kind.FOLDER]:
            totals.files, totals.size = totals.files + len(files), totals.size + sum(one.size for one in files)
            tell(files)
        return [one for one in entries if one.name not in out]

    async def weigh(folder: Found) -> None:
        try:
            inside = await measure(endpoint, paths.join(top, folder.path))
        except FileError:
            inside = Totals(unreadable=1)
        totals.files, totals.size = totals.files + inside.files, totals.size + inside.size
        totals.unreadable += inside.unreadable
        tell([Found(folder.path, folder.entry, inside.size)])

    totals.unreadable = await _through(endpoint, top, take)
    await in_batches(weigh, folders, 8)
    return totals


async def plain_file(endpoint: Endpoint, path: bytes) -> tuple[bytes, Entry]:
    """What the path leads to. A pipe or a device would hang the whole channel."""
    real = await endpoint.resolve(path)
    if (entry := await endpoint.stat(real)).kind is not Kind.FILE:
        raise FileError(path, "This is a folder." if entry.kind is Kind.FOLDER else "This is not a plain file.")
    return real, entry


async def excerpt(endpoint: Endpoint, path: bytes, offset: int, size: int) -> Excerpt:
    """A negative `offset` counts from the end."""
    real, entry = await plain_file(endpoint, path)
    offset = max(0, entry.size + offset) if offset < 0 else min(offset, entry.size)
    reader = await endpoint.open_reader(real, size := min(size, entry.size - offset))
    try:
        return Excerpt(entry, offset, await reader.read(offset, size))
    finally:
        reader.release()


async def change_modes(endpoint: Endpoint, targets: Sequence[bytes], change: ModeChange, *, inside: bool) -> None:
    """Links are passed over. A folder is closed to its owner only after all in it is done."""
    failures: list[FileError] = []
    closing: list[tuple[bytes, Entry]] = []

    async def apply(path: bytes, entry: Entry) -> None:
        try:
            if entry.kind is not Kind.LINK and (mode := change.applied_to(entry)) != entry.mode:
                await set_attributes(endpoint, path, mode=mode)
        except FileError as error:
            failures.append(error)

    async def take(found: list[tuple[bytes, Entry]]) -> list[Place]:
        folders = {path: one for path, one in found if one.kind is Kind.FOLDER and inside}
        late = {path: one for path, one in folders.items() if change.applied_to(one) & 0o500 != 0o500}
        closing.extend(late.items())
        await in_batches(lambda pair: apply(*pair), [pair for pair in found if pair[0] not in late])
        return [(path, b"") for path in folders]

    async def look(folder: bytes, _: bytes) -> list[Place]:
        try:
            return await take([(paths.join(folder, one.name), one) for one in await endpoint.list_folder(folder)])
        except FileError as error:
            failures.append(error)
            return []

    await descend(await take([(path, await endpoint.stat(path)) for path in targets]), look, 8)
    for pair in reversed(closing):
        await apply(*pair)
    if failures:
        raise FileError(failures[0].path, failures[0].reason, f"{counted(len(failures), 'item')} could not be changed.")
