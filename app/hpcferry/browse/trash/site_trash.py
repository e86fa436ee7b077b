"""Moves entries to the trash of an SSH site, lists the trash, restores from it, and empties it."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpcferry.browse.named import entries_named
from hpcferry.browse.trash import folders, slots
from hpcferry.browse.trash.known import KnownTrashFolders
from hpcferry.copy.gate.delete_named import remove_trees
from hpcferry.copy.gate.replacing import rename_to_free_name
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import ConnectError, FerryError, FileError, NameTaken, NotFound, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.files.trash import Restored, TrashContents, Trashed, TrashItem, trash_name
from hpcferry.model.jobs.conflicts import other_names
from hpcferry.model.text import counted, items_text, shown
from hpcferry.system.tasks import in_batches, in_thread

_MOST_OTHER_NAMES = 100


class SiteTrash:
    def __init__(self, site: str | None, endpoint: Endpoint, home: Path) -> None:
        if endpoint.trash:
            raise Refused("On this computer, deleted files go to the system's trash.", "Open it in your file manager.")
        if not endpoint.ssh:
            raise Refused(f"HPC Ferry keeps no trash at {endpoint.label}.", "Only SSH sites have a trash.")
        self._site = site
        self._endpoint = endpoint
        self._user = endpoint.ssh.connection.host.user
        # Other servers may copy the data when a rename crosses file systems.
        self._never_copies = endpoint.ssh.is_openssh
        self._known = KnownTrashFolders(home, endpoint.ssh.address)

    def _trash_in(self, folder: bytes) -> bytes:
        return paths.join(folder, trash_name(self._user))

    async def _home(self) -> bytes:
        with contextlib.suppress(FileError):
            return await self._endpoint.resolve(b"~")
        return b"/"

    # Deleting

    async def put(self, folder: bytes, names: Sequence[bytes]) -> Trashed:
        """Moves entries of a folder to a trash. An entry that cannot be moved stays where it is."""
        await LinkCheck(self._endpoint).require(folder)
        waiting = await entries_named(self._endpoint, folder, names)
        missing = sorted(set(names) - {entry.name for entry in waiting})
        failure: FerryError | None = NotFound(paths.join(folder, missing[0])) if missing else None
        places = folders.places_for_trash(folder, await self._home(), self._user) if self._never_copies else [folder]
        moved: list[TrashItem] = []
        try:
            for place in places:
                errors = await self._move_into(self._trash_in(place), folder, waiting, moved) if waiting else {}
                waiting = [entry for entry in waiting if entry.name in errors]
            if waiting:
                failure = _not_moved([entry.name for entry in waiting], errors[waiting[0].name])
        except ConnectError as error:
            advice = "Connect again, and look at the folder and at the trash. Nothing is lost."
            failure = ConnectError(error.site, error.message, advice, error.detail)
        return Trashed(tuple(item.name for item in moved), tuple(moved), failure)

    async def _move_into(
        self, trash: bytes, folder: bytes, entries: list[Entry], moved: list[TrashItem]
    ) -> dict[bytes, FileError]:
        """Moves the entries into one trash, and adds them to `moved`. Returns the error for each name that stays."""
        now = int(time.time())
        errors: dict[bytes, FileError] = {}
        try:
            await folders.prepare_trash(self._endpoint, trash)
            slot = await slots.make_slot(self._endpoint, trash, folder, now)
        except FileError as error:
            return {entry.name: error for entry in entries}
        await in_thread(lambda: self._known.add(trash))

        async def move(entry: Entry) -> None:
            source = paths.join(folder, entry.name)
            target = paths.join(slot, entry.name)
            try:
                await rename_to_free_name(self._endpoint, source, target)
            except FileError as error:
                errors[entry.name] = FileError(source, error.reason)
            else:
                moved.append(TrashItem(Location(self._site, target), entry.kind, now, folder))

        await in_batches(move, entries)
        if len(errors) == len(entries):
            await self._tidy([slot])
        return errors

    # Listing

    async def contents(self, near: bytes) -> TrashContents:
        """Lists what the trash folders hold now: the known ones, the one at home, and those in and above `near`."""
        candidates = await in_thread(self._known.all)
        candidates.update(map(self._trash_in, [await self._home(), *paths.lineage(near)]))
        found_slots: list[tuple[bytes, Entry]] = []
        items: list[TrashItem] = []
        problems: list[str] = []

        async def list_trash(trash: bytes) -> None:
            try:
                if not (entry := await self._endpoint.find(trash)):
                    return
                if not folders.is_private(entry):
                    raise FileError(trash, folders.NOT_PRIVATE)
                inside = await self._endpoint.list_folder(trash)
                found_slots.extend((paths.join(trash, slot.name), slot) for slot in inside if slot.kind is Kind.FOLDER)
            except FileError as error:
                problems.append(error.message)

        async def list_slot(found: tuple[bytes, Entry]) -> None:
            slot, slot_entry = found
            came_from, deleted = await slots.read_record(self._endpoint, slot) or (None, slot_entry.mtime)
            try:
                for entry in await self._endpoint.list_folder(slot):
                    place = Location(self._site, paths.join(slot, entry.name))
                    items.append(TrashItem(place, entry.kind, deleted, came_from))
            except FileError as error:
                problems.append(error.message)

        await in_batches(list_trash, sorted(candidates), 32)
        await in_batches(list_slot, found_slots, 32)
        return TrashContents(tuple(_newest_first(items)), tuple(problems))

    # Restoring and emptying

    async def _require_slot(self, slot: bytes) -> None:
        """Raises `FileError` if the slot is gone, or if its trash was swapped since it was listed."""
        await LinkCheck(self._endpoint).require(slot)
        if not folders.is_private(await self._endpoint.stat(paths.parent(slot))):
            raise FileError(paths.parent(slot), folders.NOT_PRIVATE)

    async def restore(self, items: Sequence[TrashItem]) -> Restored:
        """Renames items back. Nothing is replaced: an item whose name is taken gets another name.

        Outer folders come first, so that a restored folder can receive the items that were deleted from it earlier.
        """
        restored: list[tuple[TrashItem, Location]] = []
        failures: list[FerryError] = []
        by_slot: dict[bytes, list[TrashItem]] = {}
        for item in sorted(_newest_first(items), key=lambda item: item.origin.path.count(b"/")):
            by_slot.setdefault(item.slot, []).append(item)

        async def restore_one(item: TrashItem) -> None:
            try:
                restored.append((item, Location(self._site, await self._rename_back(item))))
            except FileError as error:
                failures.append(_not_restored(item, error))

        try:
            for slot, together in by_slot.items():
                try:
                    await self._require_slot(slot)
                    await self._make_way_back(together[0])
                except FileError as error:
                    failures += [_not_restored(item, error) for item in together]
                else:
                    await in_batches(restore_one, together)
                    await self._tidy([slot])
        except ConnectError as error:
            return Restored(tuple(restored), error)
        if len(failures) > 1:
            failures[0] = Refused(str(failures[0]), f"{counted(len(failures), 'item')} could not be restored.")
        return Restored(tuple(restored), failures[0] if failures else None)

    async def _make_way_back(self, item: TrashItem) -> None:
        """Makes the missing folders above an item's old place. They are private, since their old modes are unknown."""
        for folder in paths.lineage(paths.parent(item.origin.path))[len(paths.lineage(item.trash)) - 1 :]:
            if not (entry := await self._endpoint.find(folder)):
                await folders.make_private_folder(self._endpoint, folder)
            elif entry.kind is not Kind.FOLDER:
                raise FileError(folder, f"This is now a {entry.kind.value}, and no longer a folder.")

    async def _rename_back(self, item: TrashItem) -> bytes:
        folder = paths.parent(item.origin.path)
        for name in itertools.islice(itertools.chain([item.name], other_names(item.name)), _MOST_OTHER_NAMES):
            with contextlib.suppress(NameTaken):
                await rename_to_free_name(self._endpoint, item.place.path, paths.join(folder, name))
                return paths.join(folder, name)
        raise NameTaken(item.origin.path)

    async def remove(self, items: Sequence[TrashItem]) -> None:
        """Deletes these items permanently. What has come into the trash since they were listed stays."""
        present = set[bytes]()

        async def check(slot: bytes) -> None:
            with contextlib.suppress(NotFound):
                await self._require_slot(slot)
                present.add(slot)

        await in_batches(check, sorted({item.slot for item in items}))
        await remove_trees(self._endpoint, [item.place.path for item in items if item.slot in present])
        await self._tidy(present)

    async def _tidy(self, used_slots: Iterable[bytes]) -> None:
        async def forget_if_gone(trash: bytes) -> None:
            with contextlib.suppress(FileError):
                if not await self._endpoint.find(trash):
                    await in_thread(lambda: self._known.remove(trash))

        listed = list(used_slots)
        await in_batches(lambda slot: slots.remove_slot_if_empty(self._endpoint, slot), listed)
        await in_batches(forget_if_gone, list(set(map(paths.parent, listed))))


def _newest_first(items: Iterable[TrashItem]) -> list[TrashItem]:
    by_name = sorted(items, key=lambda item: item.name)
    return sorted(by_name, key=lambda item: (item.deleted, item.slot), reverse=True)


def _not_moved(names: list[bytes], error: FileError) -> FerryError:
    stays = "it was" if len(names) == 1 else "they were"
    return Refused(
        f"{items_text(names)} could not be moved to the trash, so {stays} not deleted. {error.message}",
        "The trash needs a little free quota, and the permission to rename.",
    )


def _not_restored(item: TrashItem, error: FileError) -> FerryError:
    if isinstance(error, NotFound):
        return Refused(
            f"“{shown(item.name)}” was not found in the trash.",
            "It was restored or removed meanwhile, or its disk is not mounted.",
        )
    return Refused(
        f"“{shown(item.name)}” could not be restored. {error.message}", f"Its place in the trash is {item.place}."
    )
