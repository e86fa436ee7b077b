"""Finds what has changed at a watched source, with as few requests to its file system as will do."""

import time
from collections.abc import Collection, Container
from dataclasses import dataclass, field

from hpcferry.copy.scope import Scope
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import is_disposable_name, is_marker
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.wanted import with_unmet

BUSY_SECONDS = 3600  # a folder in which something has changed within this time is listed at every look
_FOLDERS_AT_ONCE = 4
_FOLDERS_AT_ONCE_AT_FIRST = 32  # the user waits for the first look
# These stand for entries whose size and time do not matter.
_FOLDER, _LEFT_OUT = 1, 2


@dataclass
class _Folder:
    """What is known about one folder. A state is a number that stands for an entry's size, time and mode."""

    mtime: int | None = None  # None if the folder must be listed at the next look
    subfolders: list[bytes] = field(default_factory=list)
    dealt_with: dict[bytes, int] = field(default_factory=dict)  # the state of each name when it was last synced
    waiting: dict[bytes, tuple[int, float]] = field(default_factory=dict)  # a changed name's state, and since when


@dataclass
class Changes:
    """The result of one look. All keys are paths at the source."""

    ready: dict[bytes, int] = field(default_factory=dict)  # the state of each changed entry that need not wait
    unreadable: set[bytes] = field(default_factory=set)  # folders
    wanted: set[bytes] = field(default_factory=set)  # the ready entries that are worth a sync by themselves
    not_quiet: set[bytes] = field(default_factory=set)
    missing: FileError | None = None  # why a named source cannot be found


class SourceChanges:
    def __init__(self, request: Request, scope: Scope, clock_ahead: float) -> None:
        self._request = request
        self._scope = scope
        self._clock_ahead = clock_ahead
        self._folders: dict[bytes, _Folder] = {}
        self._named = {path: _Folder() for path in request.sources}  # each holds the state of one named source

    async def look(self, source: Endpoint, *, everywhere: bool) -> Changes:
        """Lists the folders that are busy, or whose time has changed. With `everywhere`, it lists all folders.

        A file that is changed in place does not change the time of its folder. A store has no such times at all.
        """
        changes, before, self._folders = Changes(), self._folders, dict(self._folders)
        seen: set[bytes] = set()
        trusts_times = source.traits.follows_links and not everywhere

        async def visit(path: bytes, relative: bytes) -> list[Place]:
            folder = self._folders.setdefault(path, _Folder())
            seen.add(path)
            try:
                mtime = (await source.stat(path)).mtime
                if folder.waiting or not (trusts_times and mtime == folder.mtime):
                    entries = await source.list_folder(path)
                    entries = with_unmet(entries, self._scope.filter.wanted.unmet(relative, entries))
                    self._note_listing(folder, path, relative, entries, changes)
                    newest = max([mtime, *(entry.mtime for entry in entries)])
                    folder.mtime = None if self._age_of(newest) < BUSY_SECONDS else mtime
            except FileError as error:
                folder.mtime = None
                if not isinstance(error, NotFound):
                    changes.unreadable.add(path)
                return []
            return [(paths.join(path, name), paths.join(relative, name)) for name in folder.subfolders]

        tops = []
        for path, holder in self._named.items():
            try:
                entry = await source.stat(path)
            except FileError as error:
                changes.missing = error
                continue
            is_left_out = entry.kind is not Kind.FOLDER and bool(self._scope.rule_against(entry.name, entry))
            self._note_entry(holder, path, entry, changes, is_left_out=is_left_out)
            if entry.kind is Kind.FOLDER:
                tops.append((path, b""))
        await descend(tops, visit, _FOLDERS_AT_ONCE if before else _FOLDERS_AT_ONCE_AT_FIRST)
        if not changes.missing:
            self._folders = {path: self._folders[path] for path in seen}
        return changes

    def _age_of(self, mtime: int) -> float:
        return time.time() + self._clock_ahead - mtime

    def _note_listing(
        self, folder: _Folder, path: bytes, relative: bytes, entries: list[Entry], changes: Changes
    ) -> None:
        entries = [entry for entry in entries if not (is_disposable_name(entry.name) or is_marker(entry))]
        names = {entry.name for entry in entries}
        folder.dealt_with = {name: state for name, state in folder.dealt_with.items() if name in names}
        folder.waiting = {name: since for name, since in folder.waiting.items() if name in names}
        folder.subfolders = []
        for entry in entries:
            is_left_out = bool(self._scope.rule_against(paths.join(relative, entry.name), entry))
            self._note_entry(folder, paths.join(path, entry.name), entry, changes, is_left_out=is_left_out)
            if entry.kind is Kind.FOLDER and not is_left_out:
                folder.subfolders.append(entry.name)

    def _note_entry(self, folder: _Folder, path: bytes, entry: Entry, changes: Changes, *, is_left_out: bool) -> None:
        is_folder = entry.kind is Kind.FOLDER
        facts = entry.kind, entry.size, entry.mtime, entry.nanoseconds, entry.mode, entry.version
        state = _LEFT_OUT if is_left_out else _FOLDER if is_folder else hash(facts)
        if folder.dealt_with.get(entry.name) == state:
            folder.waiting.pop(entry.name, None)
            return
        earlier_state, since = folder.waiting.get(entry.name, (None, 0.0))
        if earlier_state != state:
            since = time.monotonic()
        folder.waiting[entry.name] = state, since
        if is_left_out or self._is_ready(entry, since, has_just_changed=earlier_state not in (None, state)):
            changes.ready[path] = state
            if not (is_left_out or (is_folder and self._request.takes_only_some)):
                changes.wanted.add(path)
        else:
            changes.not_quiet.add(path)

    def _is_ready(self, entry: Entry, unchanged_since: float, *, has_just_changed: bool) -> bool:
        """A file's own time may be wrong, for example if the clocks differ. So what the looks have seen counts too."""
        if entry.kind is not Kind.FILE or self._request.is_growing_log(entry):
            return True
        quiet = self._request.quiet_seconds
        is_old = self._age_of(entry.mtime) > quiet and not has_just_changed
        return is_old or time.monotonic() - unchanged_since >= quiet

    def note_synced(self, changes: Changes, compared: Container[bytes]) -> None:
        """An entry that the sync has not `compared` stays to be done, because its disk may have been away just then."""
        for path, state in changes.ready.items():
            if path in changes.wanted and path not in compared:
                continue
            parent, name = paths.split(path)
            for folder in filter(None, (self._named.get(path), self._folders.get(parent))):
                folder.dealt_with[name] = state
                folder.waiting.pop(name, None)


def with_folders_above(chosen: Collection[bytes]) -> frozenset[bytes]:
    folders = set(map(paths.parent, chosen))
    return frozenset(chosen).union(*map(paths.lineage, folders))
