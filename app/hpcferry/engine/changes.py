"""The engine's commands that make folders, rename, delete and restore. Each change is logged."""

from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from hpcferry.browse import named
from hpcferry.browse.trash.site_trash import SiteTrash
from hpcferry.copy.gate.delete_named import remove_trees
from hpcferry.copy.gate.replacing import rename_in_folder
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sites import Sites
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.engine.loop import Loop
from hpcferry.model.errors import FerryError, FileError, Refused, Unsupported
from hpcferry.model.events import Emit, FilesChanged
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.files.search import Totals
from hpcferry.model.files.trash import (
    Disposal,
    DisposalChoice,
    Renamed,
    Restored,
    TrashContents,
    Trashed,
    TrashItem,
    is_trash_name,
)
from hpcferry.model.text import shown
from hpcferry.system.tasks import in_batches

T = TypeVar("T")

_PATHS_IN_ONE_LOG_ENTRY = 20


class Changes:
    def __init__(self, loop: Loop, sites: Sites, config: Path | None, home: Path, emit: Emit) -> None:
        self._loop = loop
        self._sites = sites
        self._config = config
        self._home = home
        self._emit = emit

    def _run_at(self, site: str | None, work: Callable[[Endpoint], Awaitable[T]]) -> Future[T]:
        async def run() -> T:
            return await work(await self._sites.for_browsing(site, self._config))

        return self._loop.command(run)

    def _log(self, what: str, places: Sequence[object]) -> None:
        for first in range(0, len(places), _PATHS_IN_ONE_LOG_ENTRY):
            self._emit(FilesChanged(f"{what}: {', '.join(map(str, places[first : first + _PATHS_IN_ONE_LOG_ENTRY]))}"))

    async def _remove_and_log(self, what: str, places: list[Location], removing: Awaitable[None]) -> None:
        try:
            await removing
        except BaseException:
            self._log(f"{what}, but perhaps only in part", places)
            raise
        self._log(what, places)

    # Looking

    def locate(self, place: Location) -> Future[tuple[Location, Entry]]:
        """Returns the real folder of a location that the user has typed, and the entry in it."""

        async def work(endpoint: Endpoint) -> tuple[Location, Entry]:
            folder, entry = await named.locate(endpoint, place.path)
            return Location(place.site, folder), entry

        return self._run_at(place.site, work)

    def absolute(self, place: Location) -> Future[Location]:
        """Returns the absolute form of a location that need not exist."""

        async def work(endpoint: Endpoint) -> Location:
            return Location(place.site, await named.absolute(endpoint, place.path))

        return self._run_at(place.site, work)

    def count(self, folder: Location, names: Sequence[bytes]) -> Future[Totals]:
        return self._run_at(folder.site, lambda endpoint: named.count(endpoint, folder.path, names))

    # Making and renaming

    def make_folder(self, folder: Location, name: bytes) -> Future[None]:
        return self._run_at(folder.site, lambda endpoint: self._make_folder(endpoint, folder, name))

    async def _make_folder(self, endpoint: Endpoint, folder: Location, name: bytes) -> None:
        path = named.new_path(endpoint, folder.path, name)
        if not endpoint.folders:
            raise Unsupported(path, f"{endpoint.label} cannot keep an empty folder.")
        await endpoint.folders.make_folder(path)
        self._log("Made the folder", [folder.child(name)])

    def make_folders(self, place: Location) -> Future[None]:
        """Makes a folder and the missing folders above it. It is no error if the folder exists."""

        async def work(endpoint: Endpoint) -> None:
            missing = []
            for path in reversed(paths.lineage(await named.absolute(endpoint, place.path))):
                if entry := await endpoint.find(path):
                    if entry.kind is not Kind.FOLDER:
                        raise FileError(path, f"This is a {entry.kind.value}, not a folder.", "Use another name.")
                    break
                missing.append(paths.split(path))
            for above, name in reversed(missing):
                await self._make_folder(endpoint, Location(place.site, above), name)

        return self._run_at(place.site, work)

    def rename(self, folder: Location, old: bytes, new: bytes) -> Future[Renamed]:
        """Renames an entry within its folder. Nothing is replaced."""

        async def work(endpoint: Endpoint) -> Renamed:
            target = named.new_path(endpoint, folder.path, new)
            entry = await endpoint.stat(folder.child(old).path)
            await rename_in_folder(endpoint, folder.child(old).path, target)
            self._log("Renamed", [f"{folder.child(old)} to {shown(new)}"])
            return Renamed(folder, old, new, entry.kind)

        return self._run_at(folder.site, work)

    def undo_rename(self, renamed: Renamed) -> Future[None]:
        async def work(endpoint: Endpoint) -> None:
            now = renamed.folder.child(renamed.new)
            await LinkCheck(endpoint).require(renamed.folder.path)
            entry = await endpoint.find(now.path)
            if not entry or entry.kind is not renamed.kind:
                raise Refused(f"The rename cannot be undone, because {now} was moved, deleted or replaced since.")
            await rename_in_folder(endpoint, now.path, renamed.folder.child(renamed.old).path)
            self._log("Renamed back", [f"{now} to {shown(renamed.old)}"])

        return self._run_at(renamed.folder.site, work)

    # Deleting

    def disposal_for(self, folder: Location, names: Sequence[bytes]) -> Future[DisposalChoice]:
        """Returns what would happen to these entries if the user does not ask for a permanent deletion."""

        async def work(endpoint: Endpoint) -> DisposalChoice:
            return _disposal_for(endpoint, folder, names)

        return self._run_at(folder.site, work)

    def move_to_trash(self, folder: Location, names: Sequence[bytes]) -> Future[Trashed]:
        """Moves entries to a trash. What cannot be moved there is never deleted in another way."""

        async def work(endpoint: Endpoint) -> Trashed:
            if reason := _disposal_for(endpoint, folder, names).why_permanent:
                raise Refused(reason, "Nothing was deleted.")
            if endpoint.trash:
                trashed = await _move_to_system_trash(endpoint.trash.move_to_trash, folder, names)
            else:
                trashed = await SiteTrash(folder.site, endpoint, self._home).put(folder.path, names)
            self._log("Moved to the trash", [folder.child(name) for name in trashed.names])
            return trashed

        return self._run_at(folder.site, work)

    def delete_permanently(self, folder: Location, names: Sequence[bytes]) -> Future[None]:
        async def work(endpoint: Endpoint) -> None:
            await LinkCheck(endpoint).require(folder.path)
            places = [folder.child(name) for name in names]
            removing = remove_trees(endpoint, [place.path for place in places])
            await self._remove_and_log("Deleted permanently", places, removing)

        return self._run_at(folder.site, work)

    # The trash of a site

    def trash_contents(self, near: Location) -> Future[TrashContents]:
        """Lists the trash of a site. `near` is absolute; a trash in or above it is found even if it is not known."""
        return self._run_at(near.site, lambda endpoint: SiteTrash(near.site, endpoint, self._home).contents(near.path))

    def count_in_trash(self, site: str | None, items: Sequence[TrashItem]) -> Future[list[Totals]]:
        """Counts what each item holds now. A center may have removed files from it since it was deleted."""
        return self._run_at(site, lambda endpoint: _count_each(endpoint, items))

    def count_all_in_trash(self, site: str | None, items: Sequence[TrashItem]) -> Future[Totals]:
        async def work(endpoint: Endpoint) -> Totals:
            return Totals.sum_of(await _count_each(endpoint, items))

        return self._run_at(site, work)

    def restore(self, site: str | None, items: Sequence[TrashItem]) -> Future[Restored]:
        async def work(endpoint: Endpoint) -> Restored:
            restored = await SiteTrash(site, endpoint, self._home).restore(items)
            self._log("Restored from the trash", [place for _, place in restored.places])
            return restored

        return self._run_at(site, work)

    def remove_from_trash(self, site: str | None, items: Sequence[TrashItem]) -> Future[None]:
        async def work(endpoint: Endpoint) -> None:
            removing = SiteTrash(site, endpoint, self._home).remove(items)
            await self._remove_and_log("Deleted permanently from the trash", [item.origin for item in items], removing)

        return self._run_at(site, work)


async def _count_each(endpoint: Endpoint, items: Sequence[TrashItem]) -> list[Totals]:
    amounts: dict[TrashItem, Totals] = {}

    async def count(item: TrashItem) -> None:
        amounts[item] = await named.count(endpoint, item.slot, [item.name])

    await in_batches(count, items, 32)
    return [amounts[item] for item in items]


def _disposal_for(endpoint: Endpoint, folder: Location, names: Sequence[bytes]) -> DisposalChoice:
    if endpoint.trash:
        return DisposalChoice(Disposal.SYSTEM_TRASH)
    if endpoint.traits.has_buckets:
        reason = "A store has no trash."
    elif not endpoint.ssh:
        reason = "HPC Ferry keeps no trash on this server. Only some servers, such as Nextcloud, have their own."
    elif any(map(is_trash_name, [*folder.path.split(b"/"), *names])):
        reason = "A trash and its contents cannot be moved to the trash."
    else:
        return DisposalChoice(Disposal.SITE_TRASH)
    return DisposalChoice(Disposal.PERMANENT, reason)


async def _move_to_system_trash(
    move: Callable[[bytes], Awaitable[None]], folder: Location, names: Sequence[bytes]
) -> Trashed:
    moved = []
    failure: FerryError | None = None
    for name in names:
        try:
            await move(folder.child(name).path)
            moved.append(name)
        except FileError as error:
            failure = failure or error
    return Trashed(tuple(moved), (), failure)
