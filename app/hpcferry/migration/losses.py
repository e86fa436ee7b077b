"""Finding the folders of an area whose files are gone. An unmounted disk looks like an empty or missing folder."""

import collections
import dataclasses
import functools
import hashlib
from collections.abc import AsyncIterator, Collection, Iterable, Mapping

from hpcferry.endpoints.temporary import is_temporary_name
from hpcferry.journal.migrated_files import Deliveries
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.survey import CACHES, Amount, Loss, Node, Survey, SurveyHistory
from hpcferry.system.tasks import in_thread

# A folder inside an area may lose less than these amounts without the user being asked. That is normal in daily work.
_MANY_FILES = 20
_MANY_BYTES = 100_000_000
_SELF_CLEANING = (*CACHES, b".git")  # Programs empty these folders by themselves.
_NOTHING = Amount(0, 0)


class Inventory:
    """Everything that one survey has listed. The survey itself keeps only the largest folders."""

    def __init__(self, root: Node) -> None:
        self.root = root
        joined: dict[bytes, bytes] = {}  # One string for each folder takes far less memory than a million names.
        self._joined_names = joined
        self._names_in = functools.lru_cache(64)(lambda folder: set(joined.get(folder, b"").split(b"/")))

    def add_folder(self, folder: bytes, entries: Iterable[Entry]) -> None:
        self._joined_names[folder] = b"/".join(entry.name for entry in entries if entry.kind is not Kind.FOLDER)

    def has(self, relative: bytes) -> bool:
        """True if the survey, which must have ended, listed something other than a folder at this path."""
        folder, _, name = relative.rpartition(b"/")
        return name in self._names_in(folder)


@dataclasses.dataclass
class _Delivered:
    """The files that were delivered from one folder, and those among them that the source no longer has."""

    files: int = 0
    size: int = 0
    files_gone: int = 0
    size_gone: int = 0
    digest: int = 0

    def add(self, other: "_Delivered") -> None:
        self.files += other.files
        self.size += other.size
        self.files_gone += other.files_gone
        self.size_gone += other.size_gone
        self.digest ^= other.digest


def amounts_in(root: Node) -> dict[bytes, Amount]:
    return {path: Amount(node.files, node.size, node.is_folder) for path, node in [(b"", root), *root.walk()]}


async def find_losses(
    part: Part, survey: Survey, inventory: Inventory, history: SurveyHistory, deliveries: Deliveries
) -> list[Loss]:
    """Compares a new survey with what earlier surveys saw and earlier runs delivered, and updates `history`.

    A loss that is still as the user confirmed it is forgotten, so that only later losses are reported.
    """
    search = _LossSearch(part, survey, inventory, deliveries, await in_thread(lambda: amounts_in(inventory.root)))
    history.most = _larger(history.most, amounts_in(survey.root))
    losses = await search.losses(history)
    confirmed = [loss for loss in losses if any(loss.is_covered_by(known) for known in history.confirmed)]
    for loss in confirmed:
        await search.forget_deliveries(loss.path)
        history.most = _reset(history.most, search.now, loss.path)
    if confirmed:
        losses = await search.losses(history)
    history.reported = losses
    history.confirmed = []
    history.may_be_empty = search.is_empty and (history.may_be_empty or bool(confirmed))
    return [loss for loss in losses if loss.files or not history.may_be_empty]


class _LossSearch:
    def __init__(
        self, part: Part, survey: Survey, inventory: Inventory, deliveries: Deliveries, now: dict[bytes, Amount]
    ) -> None:
        self._top = survey.path
        self._inventory = inventory
        self._deliveries = deliveries
        self._excluded = {*part.leave_out, *survey.never, *survey.unreadable}
        self._partly_unreadable = {folder for path in survey.unreadable for folder in _above(path)}
        self.now = now
        self._moving_now = _without(now, self._excluded)
        self.is_empty = not (self._moving_now[b""].files or survey.unreadable)

    async def losses(self, history: SurveyHistory) -> list[Loss]:
        delivered = await self._delivered_by_folder()
        before = _without(history.most, self._excluded)
        reported = {loss.path: loss.files for loss in history.reported}
        folders = {path for path, amount in before.items() if amount.is_folder} | delivered.keys()
        candidates = (
            self._loss_in(path, before.get(path, _NOTHING), delivered.get(path, _Delivered()), reported.get(path, 0))
            for path in folders
        )
        found = {loss.path: loss for loss in candidates if loss}
        if self.is_empty:
            return [found.get(b"", Loss(b"", 0, 0, 0))]
        return _losses_to_report(found, self._moving_now.keys())

    def _loss_in(self, folder: bytes, before: Amount, delivered: _Delivered, reported: int) -> Loss | None:
        """Returns the serious loss in a folder, if there is one.

        Both the file counts and the delivered names are compared. Counts alone would miss files that other files
        replaced, and names alone would miss files that were never sent.

        `reported` is the number of files that were gone at the last survey. That loss is reported until most of those
        files are back, however many new files there are.
        """
        now = self._moving_now.get(folder, _NOTHING)
        # The folder's count is too low, and unreadable entries are reported separately.
        if folder in self._partly_unreadable:
            before = now
        has_only_other_files = 1 < delivered.files == delivered.files_gone
        is_emptied = folder in self._moving_now and (not now.files or has_only_other_files)
        by_name = Loss(folder, delivered.files_gone, delivered.size_gone, delivered.files, delivered.digest)
        by_count = Loss(
            folder, max(0, before.files - now.files), max(0, before.size - now.size), before.files, delivered.digest
        )
        serious = [
            loss
            for loss, size_before in ((by_name, delivered.size), (by_count, before.size))
            if _is_serious(loss, size_before, is_emptied=is_emptied) or 0 < reported < 2 * loss.files
        ]
        if not serious or any(name in _SELF_CLEANING for name in folder.split(b"/")):
            return None
        return max(serious, key=lambda loss: loss.files)

    async def _delivered(self, folder: bytes) -> AsyncIterator[tuple[bytes, bytes, int]]:
        """Yields the folder, the path and the size of each delivered file that the survey could have listed."""
        start = len(paths.join(self._top, b""))
        is_surveyed: dict[bytes, bool] = {}  # by folder
        async for source, size in self._deliveries.below(paths.join(self._top, folder)):
            relative = source[start:]
            parent = relative.rpartition(b"/")[0]
            if parent not in is_surveyed:
                is_ours = any(map(is_temporary_name, parent.split(b"/")))
                is_surveyed[parent] = self._excluded.isdisjoint(paths.lineage(parent)) and not is_ours
            if is_surveyed[parent] and relative not in self._excluded:
                yield parent, relative, size

    async def _delivered_by_folder(self) -> dict[bytes, _Delivered]:
        """Returns the totals of delivered files for each folder, including the folders below it."""
        own: dict[bytes, _Delivered] = collections.defaultdict(_Delivered)
        async for folder, relative, size in self._delivered(b""):
            if self._inventory.has(relative):
                own[folder].add(_Delivered(1, size))
            else:
                own[folder].add(_Delivered(1, size, 1, size, int.from_bytes(hashlib.sha256(relative).digest()[:8])))
        whole: dict[bytes, _Delivered] = collections.defaultdict(_Delivered)
        for folder, files in own.items():
            for above in (*_above(folder), folder):
                whole[above].add(files)
        return whole

    async def forget_deliveries(self, folder: bytes) -> None:
        async for _, relative, _ in self._delivered(folder):
            if not self._inventory.has(relative):
                self._deliveries.forget(paths.join(self._top, relative))


def _is_serious(loss: Loss, size_before: int, *, is_emptied: bool) -> bool:
    most_files = 2 * loss.files > loss.files_before and (is_emptied or not loss.path or loss.files >= _MANY_FILES)
    most_bytes = 2 * loss.size > size_before and loss.size >= _MANY_BYTES
    return bool(loss.files) and (most_files or most_bytes)


def _losses_to_report(losses: Mapping[bytes, Loss], present: Collection[bytes]) -> list[Loss]:
    """Keeps the outermost losses, except where one existing folder further in accounts for all the missing files."""
    explained = {
        above
        for path, loss in losses.items()
        for above in _above(path)
        if path in present and above in losses and loss.files >= losses[above].files
    }
    kept = losses.keys() - explained
    return [losses[path] for path in sorted(kept) if kept.isdisjoint(_above(path))]


def _above(path: bytes) -> list[bytes]:
    """Returns the folders that contain `path`, beginning with the area itself."""
    return [b"", *paths.lineage(path)[:-1]] if path else []


def _larger(first: Mapping[bytes, Amount], second: Mapping[bytes, Amount]) -> dict[bytes, Amount]:
    result = dict(first)
    for path, new in second.items():
        old = first.get(path, _NOTHING)
        result[path] = Amount(max(old.files, new.files), max(old.size, new.size), new.is_folder)
    return result


def _without(amounts: Mapping[bytes, Amount], excluded: set[bytes]) -> dict[bytes, Amount]:
    """Removes the excluded paths, and subtracts them from the folders that hold them."""
    if not excluded:
        return dict(amounts)
    result = {path: amount for path, amount in amounts.items() if excluded.isdisjoint(paths.lineage(path))}
    for path in excluded & amounts.keys():
        if excluded.isdisjoint(_above(path)):
            _subtract(result, _above(path), amounts[path])
    return result


def _reset(most: Mapping[bytes, Amount], now: Mapping[bytes, Amount], folder: bytes) -> dict[bytes, Amount]:
    """Returns `most`, changed so that the current amounts in `folder` count as the largest that it ever had."""
    result = {
        path: now.get(path, _NOTHING) if path == folder or folder in _above(path) else amount
        for path, amount in most.items()
    }
    if folder in most:
        _subtract(result, _above(folder), most[folder].minus(result[folder]))
    return {path: amount for path, amount in result.items() if amount.files or not path}


def _subtract(amounts: dict[bytes, Amount], folders: Iterable[bytes], part: Amount) -> None:
    for folder in folders:
        if folder in amounts:
            amounts[folder] = amounts[folder].minus(part)
