"""What the journal knows about a direct transfer: the files that were handed to a center, and the round."""

import dataclasses
import enum
import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hpcferry.journal.database import Database
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.direct import Tool

_COLUMNS = """folder, name, target, depth, size, mtime, lane, old_kind, old_size, old_mtime, sent, sent_size,
    sent_mtime"""


class Ending(enum.Enum):
    WHOLE = "whole"  # every file was tried
    BROKEN = "broken"


@dataclass
class Round:
    """The part of a transfer that runs on one login.

    Paths are stored as Latin-1, which maps each byte to a character.
    """

    pushes: bool
    folder: str  # the work folder at the starting center; empty once it is removed
    socket: str
    tool: Tool = Tool.RSYNC
    read: list[int] = field(default_factory=list)  # how many bytes of each lane's log have been read
    # The target of each batch: a folder, ending in a slash, or the batch's only file.
    targets: list[str] = field(default_factory=list)
    since: int = 0  # when the round began, by the destination's clock
    files_before: int = 0
    bytes_before: int = 0
    ending: Ending | None = None
    errors: str = ""


@dataclass(frozen=True, slots=True)
class DirectFile:
    """One file that a center is to send."""

    source: bytes
    target: bytes
    # How many names at the end of `source` and `target` are the same within a batch. It is 0 if the file gets another
    # name at the destination.
    depth: int
    entry: Entry
    lane: int | None
    old: Entry | None  # the file at the destination that this file is to replace
    sent: Entry | None  # the file as the center reports having sent it


class DirectLog:
    def __init__(self, database: Database, job: int) -> None:
        self._database = database
        self._job = job
        self._pass = ""

    async def round(self) -> Round | None:
        for (text,) in await self._database.rows("SELECT record FROM rounds WHERE job = ?", self._job):
            stored = json.loads(text)
            ending = stored["ending"] and Ending(stored["ending"])
            return Round(**stored | {"tool": Tool(stored["tool"]), "ending": ending})
        return None

    async def save(self, record: Round) -> None:
        text = json.dumps(dataclasses.asdict(record), default=lambda member: member.value)
        self._database.later("INSERT OR REPLACE INTO rounds VALUES (?, ?, ?)", self._job, text, not record.ending)
        await self._database.flush()

    async def clear(self) -> None:
        for table in ("rounds", "cargo"):
            self._database.later(f"DELETE FROM {table} WHERE job = ?", self._job)
        await self._database.flush()

    def begin_pass(self) -> None:
        self._pass = secrets.token_hex(4)

    def plan(self, file: DirectFile) -> None:
        old = (file.old.kind.value, file.old.size, file.old.mtime) if file.old else (None, None, None)
        self._database.later(
            "INSERT OR REPLACE INTO cargo VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, NULL, NULL, ?)",
            self._job,
            *paths.split(file.source),
            file.target,
            file.depth,
            file.entry.size,
            file.entry.mtime,
            file.lane,
            *old,
            self._pass,
        )

    def _change(self, statement: str, source: bytes, *values: Any) -> None:
        self._database.later(
            f"{statement} WHERE job=? AND folder=? AND name=?", *values, self._job, *paths.split(source)
        )

    def drop(self, source: bytes) -> None:
        self._change("DELETE FROM cargo", source)

    def assign(self, lanes: Iterable[tuple[DirectFile, int]]) -> None:
        for file, lane in lanes:
            self._change("UPDATE cargo SET lane = ?", file.source, lane)

    def note_sent(self, target: bytes, size: int, mtime: int | None) -> None:
        self._database.later(
            """UPDATE cargo INDEXED BY cargo_by_target SET sent = 1, sent_size = ?, sent_mtime = coalesce(?, mtime)
            WHERE job = ? AND target = ?""",
            size,
            mtime and mtime % (1 << 32),  # SFTP will show the time in 32 bits
            self._job,
            target,
        )

    async def sent_totals(self) -> tuple[int, int]:
        query = "SELECT count(*), coalesce(sum(size), 0) FROM cargo WHERE job = ? AND sent"
        files, size = (await self._database.rows(query, self._job))[0]
        return files, size

    async def _select(self, clause: str, *values: Any) -> list[DirectFile]:
        query = f"SELECT {_COLUMNS} FROM cargo WHERE job = ? AND {clause}"
        return [_file_from_row(*row) for row in await self._database.rows(query, self._job, *values)]

    async def earlier(self, folder: bytes | None = None) -> list[DirectFile]:
        """Returns the files that were handed to a center before this pass, and have not been checked since."""
        if folder:
            return await self._select("pass != ? AND folder = ?", self._pass, folder)
        return await self._select("pass != ?", self._pass)

    async def planned(self) -> list[DirectFile]:
        return await self._select("pass = ? ORDER BY folder, name", self._pass)

    async def next_in(self, lane: int) -> list[DirectFile]:
        return await self._select("lane = ? AND NOT sent ORDER BY folder, name LIMIT 1", lane)


def _file_from_row(
    folder: bytes, name: bytes, target: bytes, depth: int, size: int, mtime: int, lane: int, *rest: Any
) -> DirectFile:
    old_kind, old_size, old_mtime, sent, sent_size, sent_mtime = rest
    return DirectFile(
        paths.join(folder, name),
        target,
        depth,
        Entry(name, Kind.FILE, size, mtime, 0),
        lane,
        Entry(name, Kind(old_kind), old_size, old_mtime, 0) if old_kind else None,
        Entry(name, Kind.FILE, sent_size, sent_mtime, 0) if sent else None,
    )
