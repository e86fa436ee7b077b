"""Expands `*`, `?` and `[…]` in a path at a site, as a shell would."""

import fnmatch
import re
from collections.abc import Callable

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError, NotFound, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.locations import Location
from hpcferry.model.files.trash import is_trash, is_trash_name
from hpcferry.model.text import shown
from hpcferry.system.tasks import in_batches

MOST_MATCHES = 100_000


async def matches_of(endpoint: Endpoint, place: Location, warn: Callable[[str], None]) -> list[bytes]:
    """Returns the sorted paths that a path stands for. Raises `Refused` if it has wildcards that match nothing.

    A name that exists literally is no pattern. After the first wildcard, no link is followed to reach a match.
    """
    names = place.path.rstrip(b"/").split(b"/")
    first = next((number for number, name in enumerate(names) if paths.has_wildcards(name)), None)
    if first is None or await _exists(endpoint, place.path):
        return [place.path]
    if b"**" in names:
        raise Refused(
            f"{place} holds **, which a path cannot.", "To find files at any depth, name the folder and use --include."
        )
    start = b"/".join(names[:first]) + b"/" if first else b"."
    try:
        found = [await endpoint.resolve(start)]
    except NotFound:
        found = []
    for number in range(first, len(names)):
        only_folders = number < len(names) - 1 or place.path.endswith(b"/")
        found = await _step(endpoint, found, names[number], warn, only_folders=only_folders)
    if not found:
        raise Refused(f"Nothing matches {place}.", "Check the path. Upper and lower case count.")
    return sorted(found)


async def _exists(endpoint: Endpoint, path: bytes) -> bool:
    parent, name = paths.split(path)
    try:
        return await endpoint.find(paths.join(await endpoint.resolve(parent or b"."), name)) is not None
    except FileError:  # some sites refuse a name that has a wildcard
        return False


async def _step(
    endpoint: Endpoint, folders: list[bytes], name: bytes, warn: Callable[[str], None], *, only_folders: bool
) -> list[bytes]:
    """Returns the paths that match one name of the pattern in any of the folders."""
    if name in (b"", b"."):
        return folders
    if name == b"..":
        raise Refused("A path cannot hold .. after a wildcard.", "Write the path without it.")
    found: list[bytes] = []

    async def look(folder: bytes) -> None:
        for entry in await _entries_named(endpoint, folder, name):
            path = paths.join(folder, entry.name)
            if only_folders and entry.kind is Kind.LINK:
                warn(f"{shown(path)} is a link, and wildcards do not look behind links. Name it to take its files.")
            elif not only_folders or entry.kind is Kind.FOLDER or isinstance(entry, Unreadable):
                found.append(path)
        if len(found) > MOST_MATCHES:
            advice = "Name the folder, and use --include."
            raise Refused(f"More than {MOST_MATCHES:,} names match “{shown(name)}”.", advice)

    await in_batches(look, folders, 32)
    return found


async def _entries_named(endpoint: Endpoint, folder: bytes, name: bytes) -> list[Entry]:
    try:
        if not paths.has_wildcards(name):
            return [await endpoint.stat(paths.join(folder, name))]
        entries = await endpoint.list_completely(folder)
    except NotFound:
        return []
    if literal := [entry for entry in entries if entry.name == name]:
        return literal
    pattern = re.compile(fnmatch.translate(_text(name).replace("[^", "[!")))
    return [entry for entry in entries if pattern.match(_text(entry.name)) and not _is_hidden_from(name, entry)]


def _is_hidden_from(pattern: bytes, entry: Entry) -> bool:
    """A wildcard stands neither for a leading dot nor for the name of a trash, which a move would empty."""
    if is_trash(entry):
        return not is_trash_name(pattern)
    return entry.name.startswith(b".") and not pattern.startswith(b".")


def _text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")
