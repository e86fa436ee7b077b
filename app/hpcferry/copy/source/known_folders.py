"""Lists a job's source folders, and pauses the job if a folder that it saw before has vanished or was replaced."""

import contextlib
import time
from collections.abc import Collection, Iterable, Mapping, MutableSequence, Sequence

from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import is_disposable_name
from hpcferry.journal.job_log import JobLog
from hpcferry.journal.known_folders import KnownFolders, KnownSource
from hpcferry.journal.outcome_log import Deletion, EarlierOutcome
from hpcferry.model.errors import FileError, FolderGone, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.landmarks import is_same_inode, landmarks_among
from hpcferry.model.jobs import outcomes
from hpcferry.model.jobs.wanted import NOT_AT_SOURCE
from hpcferry.model.units.durations import DAY
from hpcferry.system.tasks import SharedLookup, all_of, in_batches

_MOST_INODES = 8  # reading each inode number costs one command at the center
_YEAR_2038 = 1 << 31


def note_listing(known: KnownFolders, folder: bytes, listed: Sequence[Entry], to_send: Sequence[Entry]) -> None:
    """Records a folder's entries, so that a later pass can recognize the folder and notice what has vanished."""
    existing = [entry for entry in to_send if not (isinstance(entry, Unreadable) and entry.reason == NOT_AT_SOURCE)]
    known.note_source(
        folder, existing, landmarks_among([entry for entry in listed if not is_disposable_name(entry.name)])
    )


def _entry_named(name: bytes) -> Entry:
    """Returns an entry for a name from the journal. In the journal, the name of a folder ends in a slash."""
    return Entry(name.rstrip(b"/"), Kind.FOLDER if name.endswith(b"/") else Kind.FILE, 0, 0, 0)


class SourceFolders:
    """Lists and recognizes source folders during one pass or one visit. `named` are the job's sources."""

    def __init__(self, source: Endpoint, log: JobLog, tally: Tally, named: Collection[bytes]) -> None:
        self._source = source
        self._log = log
        self._tally = tally
        self._named = named
        self._has_history: bool | None = None  # whether an earlier pass has recorded any folder
        self._require_named = SharedLookup(self._recognize_named)

    async def _known(self, path: bytes) -> KnownSource | None:
        if self._has_history is None:
            self._has_history = await self._log.known.knows_any_source()
        return await self._log.known.source(path) if self._has_history else None

    async def was_worked_in(self, folder: bytes) -> bool:
        """Whether an earlier pass has found something to send in the folder.

        The names of the last listing do not always show that, because a move may have emptied the folder before.
        """
        known = await self._known(folder)
        return known is not None and bool(known.names or known.finished or await self._log.outcomes.any_below(folder))

    async def was_dealt_with(self, path: bytes) -> bool:
        """Whether an earlier pass has found this path, so that its absence is not a mistake in a list of files."""
        if await self._known(path):
            return True
        earlier = await self._log.outcomes.earlier(path) if self._has_history else None
        return earlier is not None and (earlier.is_settled or earlier.deletion is not Deletion.NONE)

    def _gone(self, folder: bytes, what: str = "has gone") -> FolderGone:
        return FolderGone(self._source.label, folder, what)

    async def find_named(self) -> dict[bytes, Entry | FileError]:
        """Looks up the job's sources.

        The result leaves out a source that is gone because the job has finished with it.
        """
        found: dict[bytes, Entry | FileError] = {}

        async def look(path: bytes) -> None:
            try:
                found[path] = entry = await self._source.stat(path)
                if entry.kind is not Kind.FOLDER:
                    await self._source.require_unambiguous(path)
            except FileError as error:
                found[path] = error

        await all_of([self._known(b""), *map(look, self._named)])
        entries = {path: result for path, result in found.items() if isinstance(result, Entry)}
        for path in [path for path, result in found.items() if isinstance(result, NotFound)]:
            if await self._is_absence_expected(path, others_are_there=bool(entries)):
                del found[path]
        for path, entry in entries.items():
            self._log.known.note_named_source(path, entry)
        self._warn_of_wrapped_times(entries.values())
        return {path: found[path] for path in self._named if path in found}

    async def _is_absence_expected(self, path: bytes, *, others_are_there: bool) -> bool:
        earlier = await self._log.outcomes.earlier(path)
        known = await self._known(path)
        if earlier and earlier.deletion is not Deletion.NONE:
            self._log.outcomes.note_deletion(path, Deletion.DONE)
            return True
        if not known:
            return False
        if known.finished or await self._vanished_with_last_file(path, known):
            return True
        if known.accepted:
            await self._leave_out_gone(path, None)
            return True
        if known.names != [] or not others_are_there:
            raise self._gone(path)
        return False

    async def note_inodes(self, folders: Sequence[bytes]) -> None:
        for folder in folders[:_MOST_INODES]:
            if (inode := await self._source.inode_of(folder)) and await self._is_still_as_listed(folder):
                self._log.known.note_source_inode(folder, inode)

    async def _is_still_as_listed(self, folder: bytes) -> bool:
        """Tests whether the folder still contains one of its landmarks, if it has any.

        If the disk was unmounted after the listing, the inode that was just read belongs to the empty mount point.
        """
        if not (known := await self._log.known.source(folder)) or not known.landmarks:
            return True
        with contextlib.suppress(FileError):
            return any(
                await all_of(self._source.find(paths.join(folder, landmark.name)) for landmark in known.landmarks)
            )
        return False

    async def list(self, folder: bytes, *, for_reading: bool = False) -> list[Entry]:
        """Lists a folder.

        Also records an outcome for each entry that an earlier pass saw here, and that has vanished since.
        """
        try:
            entries = await (self._source.list_for_reading if for_reading else self._source.list_completely)(folder)
        except NotFound:
            await self.require_named()
            raise
        if (known := await self._known(folder)) and not known.finished:
            lost = await self._recognize(folder, known, entries)
            await in_batches(lambda name: self._check_missing_entry(folder, name, lost[name], entries), [*lost])
        self._warn_of_wrapped_times(entries)
        return entries

    async def require_named(self) -> None:
        """Raises `FolderGone` if one of the job's sources has vanished or was replaced.

        Call this when something is not found, since the cause may be that the whole disk is gone.
        """
        await self._require_named(None)

    async def _recognize_named(self, _: None) -> None:
        missing: list[bytes] = []

        async def recognize(path: bytes) -> None:
            try:
                is_folder = (await self._source.stat(path)).kind is Kind.FOLDER
                entries = await self._source.list_folder(path) if is_folder else None
            except NotFound:
                missing.append(path)
            except FileError:
                pass  # each file will report this error by itself
            else:
                if entries is not None and (known := await self._log.known.source(path)) and not known.finished:
                    await self._recognize(path, known, entries)

        await in_batches(recognize, [*self._named])
        for path in missing:
            known = await self._log.known.source(path)
            earlier = await self._log.outcomes.earlier(path)
            is_done = not known or known.finished or known.accepted or (earlier and earlier.deletion)
            if not known or is_done or await self._vanished_with_last_file(path, known):
                continue
            if known.names != [] or len(missing) == len(self._named):
                raise self._gone(path)

    async def _vanished_with_last_file(self, folder: bytes, known: KnownSource) -> bool:
        """Tests whether the folder vanished because the job deleted the last file in it.

        That happens during a move from an object store.
        """
        if not (self._source.traits.implies_folders and known.names):
            return False
        rows = await self._log.outcomes.earlier_in(folder)
        for name in known.names:
            if not await self._was_removed_by_job(folder, name, rows):
                return False
        self._confirm_deletions(folder, known.names, rows)
        return True

    def _confirm_deletions(self, folder: bytes, absent: Iterable[bytes], rows: Mapping[bytes, EarlierOutcome]) -> None:
        """Records a deletion as done if it was begun before an interruption and the file is absent now."""
        for name in absent:
            if name in rows and rows[name].deletion is Deletion.BEGUN:
                self._log.outcomes.note_deletion(paths.join(folder, name), Deletion.DONE)

    async def _recognize(
        self, folder: bytes, known: KnownSource, entries: Sequence[Entry]
    ) -> dict[bytes, EarlierOutcome | None]:
        """Returns the names that are missing although the job has not deleted them. Folder names end in a slash.

        Raises `FolderGone` if this does not seem to be the folder that the job saw before.
        """
        present = {entry.name: entry for entry in entries if not is_disposable_name(entry.name)}
        absent = [name for name in known.names or () if name.rstrip(b"/") not in present]
        rows = await self._log.outcomes.earlier_in(folder) if absent else {}
        lost = {
            missing: rows.get(missing.rstrip(b"/"))
            for missing in absent
            if not await self._was_removed_by_job(folder, missing, rows)
        }
        if not known.accepted and (doubt := await self._reason_to_doubt(folder, known, present, has_losses=bool(lost))):
            raise self._gone(folder, doubt)
        self._confirm_deletions(folder, absent, rows)
        return lost

    async def _was_removed_by_job(self, folder: bytes, absent: bytes, rows: Mapping[bytes, EarlierOutcome]) -> bool:
        if absent.endswith(b"/"):
            path = paths.join(folder, absent.rstrip(b"/"))
            inner = await self._log.known.source(path)
            return inner is not None and (inner.finished or await self._vanished_with_last_file(path, inner))
        return absent in rows and rows[absent].deletion is not Deletion.NONE

    async def _reason_to_doubt(
        self, folder: bytes, known: KnownSource, present: Mapping[bytes, Entry], *, has_losses: bool
    ) -> str:
        """Returns a reason to think that the folder was replaced, or "" if there is no such reason."""
        if not has_losses and any(landmark.is_unchanged_in(present) for landmark in known.landmarks):
            return ""
        inode = await self._source.inode_of(folder) if known.inode else None
        if is_same_inode(known.inode, inode):
            return ""
        if not present and (has_losses or known.names is None):
            return "is empty now"
        known_names = [
            *(name.rstrip(b"/") for name in known.names or ()),
            *(landmark.name for landmark in known.landmarks),
        ]
        lost_all_known_names = has_losses and present.keys().isdisjoint(known_names)
        if lost_all_known_names or (inode and inode != known.inode):
            return "is another folder than before"
        return ""

    async def _check_missing_entry(
        self, folder: bytes, name: bytes, earlier: EarlierOutcome | None, listed: MutableSequence[Entry]
    ) -> None:
        """Asks the source by name for an entry that is missing from a listing, since a listing can be incomplete.

        If the entry exists, it is added to `listed` as unreadable.
        """
        entry = _entry_named(name)
        path = paths.join(folder, entry.name)
        inner = await self._log.known.source(path) if entry.kind is Kind.FOLDER else None
        if inner and not inner.accepted:
            raise self._gone(path)
        if earlier and earlier.is_settled:
            return
        try:
            if await self._source.find(path):
                raise FileError(path, "It exists, but its folder's listing does not show it.", "Retry later.")
        except FileError as error:
            listed.append(Unreadable.named(entry.name, error.reason_and_advice))
        else:
            await self._leave_out_gone(path, entry)

    async def _leave_out_gone(self, path: bytes, entry: Entry | None) -> None:
        """Records a vanished file, or the files of a vanished folder, as left out.

        A file that arrived before its source vanished keeps its outcome.
        """
        known = await self._log.known.source(path)
        if known and known.finished:
            return
        if not (known and known.names):
            earlier = await self._log.outcomes.earlier(path)
            if not (earlier and earlier.is_settled):
                self._log.outcomes.note_left_out(path, entry, outcomes.REMOVED)
            return
        rows = await self._log.outcomes.earlier_in(path)
        for inner in map(_entry_named, known.names):
            if inner.kind is Kind.FOLDER:
                await self._leave_out_gone(paths.join(path, inner.name), inner)
            elif not (inner.name in rows and rows[inner.name].is_settled):
                self._log.outcomes.note_left_out(paths.join(path, inner.name), inner, outcomes.REMOVED)

    def _warn_of_wrapped_times(self, entries: Iterable[Entry]) -> None:
        latest = max((entry.mtime for entry in entries), default=0)
        if self._source.traits.wraps_times and latest >= max(_YEAR_2038, time.time() + DAY):
            self._tally.warn(
                f"Some files on {self._source.label} seem to be from after 2038. SFTP shows a time before 1970 in "
                "that way too, so their copies may get a wrong date. The contents are not affected."
            )
