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

ComparedListing = dict[bytes, ComparedEntry]


@dataclass
class SyncRecord:
    """How far a sync has come. Paths are stored as Latin-1, which maps each byte to one character."""

    listed: list[str] = field(default_factory=list)  # the sides that have been listed
    hashed: list[str] = field(default_factory=list)
    approved: bool = False
    marker: str = ""  # the name of the marker in each top folder at the destination
    marked: list[str] = field(default_factory=list)
    asked_source: bool = False
    # Extra files that are kept, because the source did not confirm that it does not have them.
    spared: list[str] = field(default_factory=list)
    sent: bool = False
    ignores_modes: bool = False  # one side has no permission bits, so the modes that it shows are made up


def _packed(entries: Iterable[ComparedEntry]) -> bytes:
    parts: list[bytes] = []
    for entry in entries:
        texts = entry.name, entry.content, entry.problem.encode()
        parts += (
            _ENTRY.pack(
                _KINDS.index(entry.kind), entry.size, entry.mtime, entry.mode, entry.filtered, *map(len, texts)
            ),
            *texts,
        )
    return b"".join(parts)


def _unpacked(data: bytes | None) -> ComparedListing:
    entries = {}
    at = 0
    while data and at < len(data):
        kind, size, mtime, mode, filtered, name_size, content_size, problem_size = _ENTRY.unpack_from(data, at)
        name_start = at + _ENTRY.size
        content_start = name_start + name_size
        problem_start = content_start + content_size
        at = problem_start + problem_size
        name = data[name_start:content_start]
        content = data[content_start:problem_start]
        problem = data[problem_start:at]
        entries[name] = ComparedEntry(name, _KINDS[kind], size, mtime, mode, 0, content, problem.decode(), filtered)
    return entries


class SyncLog:
    """Stores a comparison in the journal.

    A folder is identified by its path relative to the destination folder. The destination folder itself is b"".
    """

    def __init__(self, database: Database, job: int) -> None:
        self._database = database
        self._job = job
        self.record = SyncRecord()

    async def load(self) -> None:
        stored = await self._database.rows("SELECT record FROM syncs WHERE job = ?", self._job)
        self.record = SyncRecord(**json.loads(stored[0][0])) if stored else SyncRecord()

    async def save(self) -> None:
        text = json.dumps(dataclasses.asdict(self.record))
        self._database.later("INSERT OR REPLACE INTO syncs VALUES (?, ?)", self._job, text)
        await self._database.flush()

    async def forget_comparison(self) -> None:
        """Forgets the comparison, so that the sync compares again. Its markers at the destination stay on record."""
        await self.load()
        if self.record.listed:
            self.record = SyncRecord(marker=self.record.marker, marked=self.record.marked)
            for side in Side:
                self.forget(side)
            await self.save()

    async def clear(self, *, keep_trees: bool = False) -> None:
        tables = ["syncs"] if keep_trees else ["syncs", "trees"]
        for table in tables:
            self._database.later(f"DELETE FROM {table} WHERE job = ?", self._job)
        await self._database.flush()

    def forget(self, side: Side) -> None:
        self._database.later("DELETE FROM trees WHERE job = ? AND side = ?", self._job, side.value)

    def drop(self, side: Side, folder: bytes) -> None:
        self._database.later(
            "DELETE FROM trees WHERE job = ? AND side = ? AND folder = ?", self._job, side.value, folder
        )

    def put(self, side: Side, folder: bytes, entries: Iterable[ComparedEntry], problem: str = "") -> None:
        values = self._job, side.value, folder, _packed(entries), problem
        self._database.later("INSERT OR REPLACE INTO trees VALUES (?, ?, ?, ?, ?)", *values)

    async def problems(self, side: Side) -> dict[bytes, str]:
        """Returns the error message for each folder that could not be listed."""
        query = "SELECT folder, problem FROM trees WHERE job = ? AND side = ? AND problem != ''"
        return dict(await self._database.rows(query, self._job, side.value))

    async def folders(
        self, side: Side, top: bytes = b""
    ) -> AsyncIterator[tuple[bytes, ComparedListing, ComparedListing | None]]:
        """Yields the folders of one side from `top` down. Each folder comes before its subfolders.

        Each item is the folder's path, its listing, and the other side's listing if the other side has that folder.
        """
        query = """SELECT one.folder, one.entries, other.entries FROM trees AS one
            LEFT JOIN trees AS other ON other.job = one.job AND other.folder = one.folder AND other.side != one.side
            WHERE one.job = ? AND one.side = ? AND one.folder >= ? AND one.folder < ? ORDER BY one.folder LIMIT ?"""
        # The first range covers `top` itself. The second covers all paths below it, since "0" is the byte after "/".
        ranges = [(top, top + b"\0"), (top + b"/", top + b"0")] if top else [(b"", b"\xff" * 256)]
        for start, end in ranges:
            while page := await self._database.rows(query, self._job, side.value, start, end, _PAGE):
                for folder, own, other in page:
                    yield folder, _unpacked(own), None if other is None else _unpacked(other)
                if len(page) < _PAGE:
                    break
                start = page[-1][0] + b"\0"
