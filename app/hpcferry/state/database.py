"""The journal's SQLite file: its format, and one thread that commits many changes at a time."""

import asyncio
import contextlib
import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from hpcferry.core.errors import MustPause, Refused
from hpcferry.core.tasks import Shared
from hpcferry.core.text import shown
from hpcferry.state.damaged import set_aside

T = TypeVar("T")

VERSION = 1
_JOB = "job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE"
_TABLES = (
    """jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, tag TEXT NOT NULL, created REAL NOT NULL, asked TEXT NOT NULL,
        request TEXT NOT NULL, ssh_config BLOB, source_address TEXT, destination_address TEXT,
        begun INTEGER NOT NULL DEFAULT 0, state TEXT NOT NULL, message TEXT NOT NULL DEFAULT '',
        progress TEXT NOT NULL DEFAULT '{}', priority INTEGER NOT NULL DEFAULT 0,
        rate_limit INTEGER NOT NULL DEFAULT 0)""",
    # Files that arrived, by their place at the source. `moved`: the source is deleted.
    f"""files ({_JOB}, folder BLOB, name BLOB, size INTEGER, mtime INTEGER, copy_mtime INTEGER, moved INTEGER,
        run TEXT, PRIMARY KEY (job, folder, name)) WITHOUT ROWID""",
    f"failures ({_JOB}, path BLOB, reason TEXT, PRIMARY KEY (job, path)) WITHOUT ROWID",
    f"""decisions ({_JOB}, source BLOB, choice TEXT, name BLOB, existing_size INTEGER, existing_mtime INTEGER,
        PRIMARY KEY (job, source)) WITHOUT ROWID""",
    # Folders at the destination. `open`: it may hold temporary files.
    f"folders ({_JOB}, path BLOB, made INTEGER, mtime INTEGER, open INTEGER, PRIMARY KEY (job, path)) WITHOUT ROWID",
    f"""drafts ({_JOB}, target BLOB, name BLOB, size INTEGER, mtime INTEGER, nanoseconds INTEGER,
        origin BLOB, PRIMARY KEY (job, target)) WITHOUT ROWID""",
    f"""segments ({_JOB}, draft BLOB, start INTEGER, size INTEGER, sha256 BLOB,
        PRIMARY KEY (job, draft, start)) WITHOUT ROWID""",
    f"asides ({_JOB}, path BLOB, aside BLOB, PRIMARY KEY (job, path)) WITHOUT ROWID",
    f"claims ({_JOB}, path BLOB, writes INTEGER)",
    # The hop route. `survey` is the source as last seen, and `present` the destination before the first load.
    f"hops ({_JOB} PRIMARY KEY, record TEXT NOT NULL)",
    f"""survey ({_JOB}, path BLOB, folder BLOB, name BLOB, relative BLOB, kind TEXT, size INTEGER, mtime INTEGER,
        nanoseconds INTEGER, mode INTEGER, link BLOB, unproven INTEGER, error TEXT DEFAULT '', fate INTEGER DEFAULT 0,
        wanted INTEGER DEFAULT 0, setbacks INTEGER DEFAULT 0, rival INTEGER, digests BLOB DEFAULT x'',
        PRIMARY KEY (job, path)) WITHOUT ROWID""",
    f"present ({_JOB}, relative BLOB, size INTEGER, mtime INTEGER, PRIMARY KEY (job, relative)) WITHOUT ROWID",
    f"""chunks ({_JOB}, path BLOB, start INTEGER, size INTEGER, pack TEXT, offset INTEGER, length INTEGER, seal BLOB,
        sha256 BLOB, PRIMARY KEY (job, path, start)) WITHOUT ROWID""",
    """listings (config BLOB, site TEXT, path BLOB, leads_to BLOB, seen REAL, free_space INTEGER, entries BLOB,
        PRIMARY KEY (config, site, path))""",
    # The direct route. `running`: it may be at work at a center.
    f"rounds ({_JOB} PRIMARY KEY, record TEXT NOT NULL, running INTEGER NOT NULL)",
    f"""cargo ({_JOB}, folder BLOB, name BLOB, target BLOB, depth INTEGER, size INTEGER, mtime INTEGER, lane INTEGER,
        old_kind TEXT, old_size INTEGER, old_mtime INTEGER, sent INTEGER, sent_size INTEGER, sent_mtime INTEGER,
        pass TEXT, PRIMARY KEY (job, folder, name)) WITHOUT ROWID""",
    """issued_keys (added BLOB, file BLOB, made_file INTEGER, ssh_config BLOB, address TEXT, site TEXT, folder BLOB,
        expires REAL, job INTEGER, spent INTEGER)""",
    "agent_history (id TEXT PRIMARY KEY, time REAL, text TEXT, ruling TEXT, warning TEXT, count INTEGER, site TEXT)",
    # Comparing and syncing. `entries` are packed, a row for each folder.
    f"syncs ({_JOB} PRIMARY KEY, record TEXT NOT NULL)",
    f"trees ({_JOB}, side TEXT, folder BLOB, entries BLOB, problem TEXT, PRIMARY KEY (job, folder, side))",
    "history (job INTEGER, ended REAL, request TEXT, state TEXT, result TEXT, bytes_sent INTEGER, saved_as TEXT)",
    "saved_runs (name TEXT PRIMARY KEY, started REAL, succeeded REAL)",
    """deliveries (owner TEXT, source BLOB, size INTEGER, mtime INTEGER, copy_mtime INTEGER,
        PRIMARY KEY (owner, source)) WITHOUT ROWID""",
    "notes (name TEXT PRIMARY KEY, value TEXT)",
)
_INDEXES = (
    "survey_by_folder ON survey (job, folder)",
    "listings_by_age ON listings (seen)",
    "cargo_by_target ON cargo (job, target)",
    "history_by_age ON agent_history (ruling, time)",
)
_SCHEMA = (*(f"CREATE TABLE {table}" for table in _TABLES), *(f"CREATE INDEX {index}" for index in _INDEXES))


class Database:
    """Used from the engine's loop. With no path it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "journal")
        self._connection: sqlite3.Connection | None = None
        self._queued: list[tuple[str, tuple[Any, ...]]] = []
        self._uncommitted: list[tuple[str, tuple[Any, ...]]] = []  # the thread's own; kept if a commit fails
        self._next_flush: Shared[None] | None = None
        self._flushing = asyncio.Lock()
        self._opened: os.stat_result | None = None
        self._damage: tuple[str, str] | None = None  # what to tell everyone who comes later

    def later(self, statement: str, *values: Any) -> None:
        """Changes reach the disk in the order given, with the next flush."""
        self._queued.append((statement, values))

    async def flush(self) -> None:
        """All who ask while a commit runs share the next one."""
        self._next_flush = self._next_flush or Shared(self._flush())
        await self._next_flush.result()

    async def finish(self) -> None:
        """Without opening a journal that was never needed."""
        if self._queued:
            await self.flush()

    async def _flush(self) -> None:
        async with self._flushing:
            self._next_flush = None
            await self._call(lambda connection: None)

    async def rows(self, query: str, *values: Any) -> list[Any]:
        return await self._call(lambda connection: connection.execute(query, values).fetchall())

    async def peek(self, query: str, *values: Any) -> list[Any]:
        """Like `rows`, but without a commit first: it does not see changes that are still queued."""
        return await self._call(lambda connection: connection.execute(query, values).fetchall(), commit=False)

    def remember(self, name: str, value: object) -> None:
        self.later("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, json.dumps(value))

    async def recall(self, name: str) -> Any:
        return next(
            (json.loads(text) for (text,) in await self.rows("SELECT value FROM notes WHERE name=?", name)), None
        )

    async def transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def run(connection: sqlite3.Connection) -> T:
            with _transaction(connection):
                return work(connection)

        return await self._call(run)

    async def _call(self, work: Callable[[sqlite3.Connection], T], *, commit: bool = True) -> T:
        queued, self._queued = (self._queued, []) if commit else ([], self._queued)

        def run() -> T:
            if self._damage:
                raise Refused(*self._damage)
            self._uncommitted += queued
            try:
                connection = self._connection = self._connection or self._open()
                if self._uncommitted:
                    with _transaction(connection):
                        for statement, values in self._uncommitted:
                            connection.execute(statement, values)
                    self._uncommitted = []
                return work(connection)
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                if _tells_of_damage(error, self._connection):
                    raise self._set_aside(str(error)) from error
                if not isinstance(error, sqlite3.OperationalError):
                    raise
                raise MustPause(
                    f"The journal {shown(str(self._path))} cannot be written: {error}. "
                    "Most likely this disk has no space.",
                    "Make room on this computer, then resume.",
                ) from error

        return await Shared(asyncio.wrap_future(self._thread.submit(run))).result()

    async def damaged(self, how: str) -> Refused:
        """For one who finds that what it has read makes no sense."""
        return await Shared(asyncio.wrap_future(self._thread.submit(self._set_aside, how))).result()

    def _set_aside(self, how: str) -> Refused:
        """Only the next program begins a new journal: this one's jobs would pass for new ones of the same number."""
        if not self._damage:
            message = f"The journal {shown(str(self._path))} is damaged: {shown(how[:100])}."
            advice = "Start HPC Ferry again, and then your transfers; files that have arrived are not sent twice."
            try:
                message += self._move_away()
            except OSError:
                advice = f"Close every HPC Ferry, and move that file away. {advice}"
            self._damage = message, advice
        return Refused(*self._damage)

    def _move_away(self) -> str:
        # SQLite writes to a file when it closes it, unless it was moved. Windows moves no file that is open.
        if os.name == "nt" and self._connection:
            self._connection.close()
        with contextlib.suppress(FileNotFoundError):  # another program was faster, and there may be a new journal
            if self._path and self._opened and os.path.samestat(self._opened, self._path.stat()):
                return f" It is set aside as {set_aside(self._path, ('-wal', '-shm')).name}."
        return ""

    def _open(self) -> sqlite3.Connection:
        with contextlib.suppress(OSError):
            self._opened = self._path.stat() if self._path else None
        connection = sqlite3.connect(self._path or ":memory:", timeout=60, isolation_level=None)
        try:
            if connection.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise Refused(
                    f"The journal {shown(str(self._path))} is from a newer HPC Ferry.", "Update this one to use it."
                )
            _use_write_ahead_log(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA foreign_keys = ON")
            with _transaction(connection):
                if connection.execute("PRAGMA user_version").fetchone()[0] == 0:
                    for statement in _SCHEMA:
                        connection.execute(statement)
                    connection.execute(f"PRAGMA user_version = {VERSION}")
        except BaseException as error:
            if _tells_of_damage(error, connection):
                self._connection = connection
                raise self._set_aside(str(error)) from error
            connection.close()
            raise
        return connection

    def close(self) -> None:
        self._thread.submit(lambda: self._connection.close() if self._connection else None)
        self._thread.shutdown()


def _tells_of_damage(error: BaseException, connection: sqlite3.Connection | None) -> bool:
    """As against a full disk, or a mistake of ours."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith("Could not decode to UTF-8"):
        return True
    if not connection or not (code == sqlite3.SQLITE_ERROR or isinstance(error, UnicodeDecodeError)):
        return False
    try:
        stored = {text for (text,) in connection.execute("SELECT sql FROM sqlite_master")}
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return True
    return not stored.issuperset(_SCHEMA)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait here if another program is setting up the same new file.
    for tries_left in reversed(range(100)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.05)


@contextlib.contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield
