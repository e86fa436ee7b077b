"""What the journal knows about a comparison: each side's tree as it was seen, and how far a sync has come."""

import dataclasses
import json
import struct
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

from hpcferry.journal.database import Database
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.comparison import ComparedEntry
from hpcferry.model.jobs.hop import Side

_ENTRY = struct.Struct(">BQqH?III")  # kind, size, time, mode, filtered, and the lengths of name, content and problem
_KINDS = (Kind.FILE, Kind.FOLDER, Kind.LINK, Kind.SPECIAL)
_PAGE = 200

Listing = dict[bytes, ComparedEntry]


@dataclass
class SyncRecord:
    """Paths are Latin-1, which maps each byte to one character."""

    listed: list[str] = field(default_factory=list)  # sides
    hashed: list[str] = field(default_factory=list)
    approved: bool = False
    marker: str = ""  # its name in each top folder at the destination
    marked: list[str] = field(default_factory=list)
    asked_source: bool = False
    spared: list[str] = field(default_factory=list)  # extras that the source did not disown
    sent: bool = False


def _packed(entries: Iterable[ComparedEntry]) -> bytes:
    parts: list[bytes] = []
    for one in entries:
        texts = one.name, one.content, one.problem.encode()
        parts += (
            _ENTRY.pack(_KINDS.index(one.kind), one.size, one.mtime, one.mode, one.filtered, *map(len, texts)),
            *texts,
        )
    return b"".join(parts)


def _unpacked(data: bytes | None) -> Listing:
    entries, at = {}, 0
    while data and at < len(data):
        kind, size, mtime, mode, filtered, name_size, content_size, problem_size = _ENTRY.unpack_from(data, at)
        name = data[(at := at + _ENTRY.size) : (at := at + name_size)]
        content, problem = data[at : (at := at + content_size)], data[at : (at := at + problem_size)]
        entries[name] = ComparedEntry(name, _KINDS[kind], size, mtime, mode, 0, content, problem.decode(), filtered)
    return entries


class SyncLog:
    """A folder goes by its path below the destination folder, which itself is b""."""

    def __init__(self, database: Database, job: int) -> None:
        self._database, self._job = database, job
        self.record = SyncRecord()

    async def load(self) -> None:
        stored = await self._database.rows("SELECT record FROM syncs WHERE job = ?", self._job)
        self.record = SyncRecord(**json.loads(stored[0][0])) if stored else SyncRecord()

    async def save(self) -> None:
        text = json.dumps(dataclasses.asdict(self.record))
        self._database.later("INSERT OR REPLACE INTO syncs VALUES (?, ?)", self._job, text)
        await self._database.flush()

    async def forget_comparison(self) -> None:
        """The sync then compares again. Markers that it has put at the destination stay on record."""
        await self.load()
        if self.record.listed:
            self.record = SyncRecord(marker=self.record.marker, marked=self.record.marked)
            for side in Side:
                self.forget(side)
            await self.save()

    async def clear(self, *, keep_trees: bool = False) -> None:
        for table in ["syncs", *["trees"] * (not keep_trees)]:
            self._database.later(f"DELETE FROM {table} WHERE job = ?", self._job)
        await self._database.flush()

    def forget(self, side: Side) -> None:
        self._database.later("DELETE FROM trees WHERE job = ? AND side = ?", self._job, side.value)

    def put(self, side: Side, folder: bytes, entries: Iterable[ComparedEntry], problem: str = "") -> None:
        values = self._job, side.value, folder, _packed(entries), problem
        self._database.later("INSERT OR REPLACE INTO trees VALUES (?, ?, ?, ?, ?)", *values)

    async def problems(self, side: Side) -> dict[bytes, str]:
        """Of the folders that could not be listed."""
        query = "SELECT folder, problem FROM trees WHERE job = ? AND side = ? AND problem != ''"
        return dict(await self._database.rows(query, self._job, side.value))

    async def folders(self, side: Side, top: bytes = b"") -> AsyncIterator[tuple[bytes, Listing, Listing | None]]:
        """Those of one side from `top` down, each before its own, and with the other side's if that has it."""
        query = """SELECT one.folder, one.entries, other.entries FROM trees AS one
            LEFT JOIN trees AS other ON other.job = one.job AND other.folder = one.folder AND other.side != one.side
            WHERE one.job = ? AND one.side = ? AND one.folder >= ? AND one.folder < ? ORDER BY one.folder LIMIT ?"""
        for start, end in [(top, top + b"\0"), (top + b"/", top + b"0")] if top else [(b"", b"\xff" * 256)]:
            while page := await self._database.rows(query, self._job, side.value, start, end, _PAGE):
                for folder, own, other in page:
                    yield folder, _unpacked(own), None if other is None else _unpacked(other)
                if len(page) < _PAGE:
                    break
                start = page[-1][0] + b"\0"
