"""What the journal knows about the folders that a job has worked in, so that the job can recognize them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hpcferry.journal.database import Database
from hpcferry.model import json_values
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.landmarks import Landmark

_ONE_ROW = "job = ? AND path = ?"


@dataclass(frozen=True)
class KnownSource:
    """A source folder, or a file that the user has named."""

    # The names that the job must send from this folder. Folder names end with a slash. None if not listed yet.
    names: list[bytes] | None
    landmarks: tuple[Landmark, ...]
    inode: bytes | None
    finished: bool
    accepted: bool  # the user has accepted that this source may have changed


@dataclass(frozen=True)
class KnownDestination:
    """The deepest folder on the way to the destination that existed before the job."""

    path: bytes
    inode: bytes | None = None
    landmarks: tuple[Landmark, ...] = ()
    marker: bytes = b""  # the marker file of a pass that has not finished
    was_swapped: bool = False  # the folder was replaced during a pass, so some copies may lie in the wrong folder
    may_lack_copies: bool = False  # the user has accepted this folder after the job had made copies


class KnownFolders:
    def __init__(self, database: Database, job: int) -> None:
        self._database = database
        self._job = job

    # At the source

    async def knows_any_source(self) -> bool:
        return bool(await self._database.rows("SELECT 1 FROM source_folders WHERE job = ? LIMIT 1", self._job))

    async def source(self, path: bytes) -> KnownSource | None:
        query = f"SELECT names, landmarks, inode, finished, accepted FROM source_folders WHERE {_ONE_ROW}"
        for names, landmarks, inode, finished, accepted in await self._database.rows(query, self._job, path):
            return KnownSource(
                None if names is None else _split_names(names),
                json_values.revive(tuple[Landmark, ...], json.loads(landmarks)),
                inode,
                bool(finished),
                bool(accepted),
            )
        return None

    def note_named_source(self, path: bytes, entry: Entry) -> None:
        statement = "INSERT OR IGNORE INTO source_folders (job, path, names, sizes) VALUES (?, ?, x'', ?)"
        sizes = None if entry.kind is Kind.FOLDER else json.dumps([entry.data_size])
        self._database.later(statement, self._job, path, sizes)

    def note_source(self, path: bytes, to_send: Sequence[Entry], landmarks: tuple[Landmark, ...]) -> None:
        names = b"\0".join(entry.name + b"/" if entry.kind is Kind.FOLDER else entry.name for entry in to_send)
        self._database.later(
            """INSERT INTO source_folders (job, path, names, landmarks, sizes) VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT DO UPDATE SET names = ?3, landmarks = ?4, sizes = ?5, finished = 0, accepted = 0""",
            self._job,
            path,
            names,
            json.dumps([_flatten_landmark(landmark) for landmark in landmarks]),
            json.dumps([entry.data_size for entry in to_send]),
        )

    def note_source_inode(self, path: bytes, inode: bytes) -> None:
        self._database.later(f"UPDATE source_folders SET inode = ? WHERE {_ONE_ROW}", inode, self._job, path)

    def finish_source(self, path: bytes) -> None:
        statement = f"""UPDATE source_folders SET finished = 1, names = x'', landmarks = '[]', sizes = '[]'
            WHERE {_ONE_ROW}"""
        self._database.later(statement, self._job, path)

    # At the destination

    async def destination(self) -> KnownDestination | None:
        for (text,) in await self._database.rows("SELECT record FROM destinations WHERE job = ?", self._job):
            known: KnownDestination = json_values.revive(KnownDestination, json.loads(text))
            return known
        return None

    def note_destination(self, known: KnownDestination) -> None:
        text = json.dumps(json_values.flatten(known))
        self._database.later("INSERT OR REPLACE INTO destinations VALUES (?, ?)", self._job, text)

    def forget_destination(self) -> None:
        self._database.later("DELETE FROM destinations WHERE job = ?", self._job)

    async def incoming(self, folder: bytes) -> set[bytes]:
        query = "SELECT names FROM incoming WHERE job = ? AND folder = ?"
        return {
            name for (names,) in await self._database.rows(query, self._job, folder) for name in _split_names(names)
        }

    async def note_incoming(self, folder: bytes, names: Iterable[bytes]) -> None:
        """Records the names that are about to be copied from a source folder.

        A crash can happen after a copy is renamed and before it is recorded. These names distinguish such a copy from a
        file that was there before.
        """
        self._database.later("INSERT OR REPLACE INTO incoming VALUES (?, ?, ?)", self._job, folder, b"\0".join(names))
        await self._database.flush()

    # Both sides

    def accept_changes(self) -> None:
        """Records that the user accepts the folders as they are now."""
        self._database.later("UPDATE source_folders SET accepted = 1, inode = NULL WHERE job = ?", self._job)
        self._database.later("UPDATE folders SET accepted = 1 WHERE job = ?", self._job)
        self.forget_destination()

    def forget_sources(self) -> None:
        for table in ("source_folders", "incoming"):
            self._database.later(f"DELETE FROM {table} WHERE job = ?", self._job)

    def forget_all(self) -> None:
        self.forget_sources()
        self.forget_destination()


def _split_names(joined: bytes) -> list[bytes]:
    return joined.split(b"\0") if joined else []


def _flatten_landmark(landmark: Landmark) -> dict[str, object]:
    """Returns the same as `json_values.flatten`, which is too slow to call for every folder."""
    return vars(landmark) | {"name": landmark.name.decode("latin-1")}
