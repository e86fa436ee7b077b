"""What the journal knows about a direct transfer: the files that were handed to a center."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.routes.rounds.record import RoundLog

_COLUMNS = """folder, name, target, depth, size, mtime, lane, old_kind, old_size, old_mtime, sent, sent_size,
    sent_mtime"""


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
    # These two are known only while the round is being planned.
    same_file_as: bytes = b""  # the source of the file that this one is a hard link to
    has_draft: bool = False  # the mover has written some of it in an earlier round


def by_hard_link(files: Iterable[DirectFile]) -> list[list[DirectFile]]:
    """Groups the names of each file."""
    groups: dict[bytes, list[DirectFile]] = {}
    for file in files:
        groups.setdefault(file.same_file_as or file.source, []).append(file)
    return list(groups.values())


class DirectLog(RoundLog):
    _pass = ""

    async def clear(self) -> None:
        await self._clear("cargo")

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
