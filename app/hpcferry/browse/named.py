"""Finds, counts and checks the entries that the user has named for a change."""

import posixpath
from collections.abc import Sequence

from hpcferry.browse.explore import measure
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import BadInput, FileError, NotFound, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.search import Totals
from hpcferry.model.text import shown
from hpcferry.system.tasks import all_of, in_batches

_MOST_SINGLE_LOOKUPS = 50  # for more names, one listing is faster


async def entries_named(endpoint: Endpoint, folder: bytes, names: Sequence[bytes]) -> list[Entry]:
    """Returns the entries with these names. A name that does not exist is left out."""
    if len(names) > _MOST_SINGLE_LOOKUPS:
        wanted = set(names)
        return [entry for entry in await endpoint.list_roughly(folder) if entry.name in wanted]
    return [entry for entry in await all_of(endpoint.find(paths.join(folder, name)) for name in names) if entry]


async def count(endpoint: Endpoint, folder: bytes, names: Sequence[bytes]) -> Totals:
    """Counts the files and bytes in the named entries, as they are now. No link is followed."""
    totals = Totals()

    async def add(entry: Entry) -> None:
        inside = Totals(1, entry.data_size, int(isinstance(entry, Unreadable)))
        if entry.kind is Kind.FOLDER:
            try:
                inside = await measure(endpoint, paths.join(folder, entry.name))
            except FileError:
                inside = Totals(unreadable=1)
        totals.add(inside)

    await in_batches(add, await entries_named(endpoint, folder, names), 8)
    return totals


async def locate(endpoint: Endpoint, path: bytes) -> tuple[bytes, Entry]:
    """Returns the real folder of a path that the user has typed, and the entry in it. A link is not followed."""
    above, name = paths.split(await endpoint.expand(path))
    if not paths.is_plain_name(name) or path.rstrip(b"/") == b"~":
        raise BadInput(
            f"“{shown(path)}” does not name a file or folder.", "End the path with the name of the file or folder."
        )
    folder = await endpoint.resolve(above)
    target = paths.join(folder, name)
    entry = await endpoint.stat(target)
    if entry.kind is Kind.LINK and path.endswith(b"/"):
        raise Refused(
            f"{shown(target)} is a link, so nothing was changed.",
            "For the link, leave out the slash at the end. For the folder, give its real path.",
        )
    if endpoint.traits.follows_links and target in paths.lineage(await _home(endpoint)):
        raise Refused(
            f"{shown(target)} is your home folder, or contains it.", "Choose the files and folders inside it instead."
        )
    return folder, entry


async def _home(endpoint: Endpoint) -> bytes:
    try:
        return await endpoint.resolve(b"~")
    except FileError:
        return b""


async def absolute(endpoint: Endpoint, path: bytes) -> bytes:
    """Like `Endpoint.resolve`, but the last names of the path need not exist."""
    try:
        return await endpoint.resolve(path)
    except NotFound:
        above, name = paths.split(await endpoint.expand(path))
        if not name:
            raise
        return posixpath.normpath(paths.join(await absolute(endpoint, above), name))


def new_path(endpoint: Endpoint, folder: bytes, name: bytes) -> bytes:
    """Returns the path for a new name in a folder. Raises `BadInput` if nothing there can have that name."""
    if not paths.is_plain_name(name):
        raise BadInput(
            f"“{shown(name)}” cannot be a name.", "A name cannot contain a slash, and cannot be “.” or “..”."
        )
    if problem := endpoint.name_problem(name):
        raise BadInput(problem, "Choose another name.")
    return paths.join(folder, name)
