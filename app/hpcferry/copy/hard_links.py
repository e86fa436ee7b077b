"""Names of one file stay names of one file: the first is copied, and the others are linked to that copy."""

from hpcferry.copy.items import Folder, Item, Run, Twins
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.system.tasks import both

_MOST_OPEN = 200_000  # files whose other names are yet to be found; bounds memory


class HardLinks:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._open: dict[bytes, Twins] = {}

    async def among(self, folder: Folder, entries: list[Entry]) -> dict[bytes, Twins]:
        run = self._run
        if run.relay or run.carrier or run.request.dry_run:
            return {}
        any_file = run.moving and bool(self._open)  # its other names may be gone already
        files = [one for one in entries if one.kind is Kind.FILE and (one.links > 1 or any_file)]
        if not (files and (identities := await run.live_source.identities(folder.source, [one.name for one in files]))):
            return {}
        if not await run.source_shell_is_sound():
            return {}
        found = {}
        for entry, identity in zip(files, identities, strict=True):
            if not (twins := self._open.get(identity)) and entry.links > 1 and len(self._open) < _MOST_OPEN:
                twins = self._open[identity] = Twins(entry, entry.links)
            if twins and twins.entry.unchanged_since(entry):
                found[entry.name], twins.unseen = twins, twins.unseen - 1
                if not twins.unseen:
                    del self._open[identity]
        return found


def holds_back(item: Item) -> bool:
    """While another of its names is on the way."""
    if not (twins := item.twins) or twins.copy or item.existing:
        return False
    if twins.sending not in (None, item):
        twins.waiting.append(item)
        return True
    twins.sending = item
    return False


def released_by(item: Item, *, arrived: bool) -> list[Item]:
    if not (twins := item.twins):
        return []
    if arrived and not twins.copy:
        twins.copy = item.target
    if twins.sending is not item:
        return []
    waiting, twins.waiting, twins.sending = twins.waiting, [], None
    return waiting


async def link_to_twin(run: Run, item: Item) -> Entry | None:
    """The copy, if it could be linked."""
    if item.twins and item.twins.copy and not item.existing:
        try:
            copy, _ = await both(run.destination.stat(item.twins.copy), run.require_folder(item.folder))
            if run.manners.looks_alike(item.entry, copy):
                await run.destination.make_hard_link(item.target, item.twins.copy)
                return copy
        except NotFound:
            pass
        except FileError:
            run.tally.warn(f"Some hard links could not be kept on {run.destination.label}, and became separate copies.")
    return None
