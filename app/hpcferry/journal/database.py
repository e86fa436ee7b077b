"""The journal's SQLite file, and one thread that commits many changes at a time."""

import asyncio
import contextlib
import itertools
import json
import operator
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from hpcferry.journal import schema
from hpcferry.journal.upgrade import upgrade
from hpcferry.model.errors import MustPause, Refused
from hpcferry.model.text import shown
from hpcferry.system.damaged import set_aside
from hpcferry.system.tasks import SharedTask

T = TypeVar("T")

_Change = tuple[str, tuple[Any, ...]]

# After one of these errors, the same statement may work later. Any other error would happen again every time.
_DISK_ERRORS = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
)


class Database:
    """The journal's database, to be used from the engine's loop. With no path, the database is kept in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "journal")
        self._connection: sqlite3.Connection | None = None
        self._queued: list[_Change] = []
        # Used only by the journal's thread; kept if a commit fails with a disk error.
        self._uncommitted: list[_Change] = []
        self._next_flush: SharedTask[None] | None = None
        self._flushing = asyncio.Lock()
        self._opened: os.stat_result | None = None
        self._damage: tuple[str, str] | None = None  # the message and advice for all calls after damage was found

    def later(self, statement: str, *values: Any) -> None:
        """Queues a change. Queued changes reach the disk in order, with the next flush."""
        self._queued.append((statement, values))

    async def flush(self) -> None:
        """Commits the queued changes. All callers that arrive during a commit share the next commit."""
        self._next_flush = self._next_flush or SharedTask(self._flush())
        await self._next_flush.result()

    async def finish(self) -> None:
        """Commits the queued changes, if there are any. A journal that was never needed is not opened."""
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
        rows = await self.rows("SELECT value FROM notes WHERE name=?", name)
        return json.loads(rows[0][0]) if rows else None

    async def transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def run(connection: sqlite3.Connection) -> T:
            with _transaction(connection):
                return work(connection)

        return await self._call(run)

    async def _call(self, work: Callable[[sqlite3.Connection], T], *, commit: bool = True) -> T:
        queued: list[_Change] = []
        if commit:
            queued = self._queued
            self._queued = []

        def run() -> T:
            if self._damage:
                raise Refused(*self._damage)
            self._uncommitted += queued
            try:
                connection = self._connection = self._connection or self._open()
                if self._uncommitted:
                    self._commit(connection)
                return work(connection)
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                if _indicates_damage(error, self._connection):
                    raise self._set_aside(str(error)) from error
                if not _is_disk_error(error):
                    raise
                raise MustPause(
                    f"The journal {shown(str(self._path))} cannot be written: {error}. "
                    "Most likely this disk has no space left.",
                    "Free some space on this computer, and then resume.",
                ) from error

        return await SharedTask(asyncio.wrap_future(self._thread.submit(run))).result()

    def _commit(self, connection: sqlite3.Connection) -> None:
        try:
            with _transaction(connection):
                for statement, changes in itertools.groupby(self._uncommitted, key=operator.itemgetter(0)):
                    connection.executemany(statement, map(operator.itemgetter(1), changes))
        except Exception as error:
            if _is_disk_error(error) or _indicates_damage(error, connection):
                raise
            _commit_all_that_work(connection, self._uncommitted)
            self._uncommitted = []
            raise
        self._uncommitted = []

    async def damaged(self, how: str) -> Refused:
        """Sets the journal aside as damaged, and returns the error to raise.

        For callers that have read invalid data.
        """
        return await SharedTask(asyncio.wrap_future(self._thread.submit(self._set_aside, how))).result()

    def _set_aside(self, how: str) -> Refused:
        """Moves the damaged journal away, and returns the error to raise.

        A new journal is created only at the next start. Otherwise this program's jobs would be confused with new jobs
        that have the same numbers.
        """
        if not self._damage:
            message = f"The journal {shown(str(self._path))} is damaged: {shown(how[:100])}."
            advice = "Restart HPC Ferry, and start your transfers again. Files that have arrived are not sent twice."
            try:
                message += self._move_away()
            except OSError:
                advice = f"Close all windows and commands of HPC Ferry, and move that file to another folder. {advice}"
            self._damage = message, advice
        return Refused(*self._damage)

    def _move_away(self) -> str:
        # SQLite writes to a file when closing it, unless the file was moved. But Windows cannot move an open file.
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
            if self._path:
                upgrade(self._path)
            _use_write_ahead_log(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA foreign_keys = ON")
            with _transaction(connection):
                if schema.version_of(connection) == 0:
                    schema.take_steps(connection)
        except BaseException as error:
            if _indicates_damage(error, connection):
                self._connection = connection
                raise self._set_aside(str(error)) from error
            connection.close()
            raise
        return connection

    def close(self) -> None:
        self._thread.submit(lambda: self._connection.close() if self._connection else None)
        self._thread.shutdown()


def _commit_all_that_work(connection: sqlite3.Connection, changes: list[_Change]) -> None:
    """Commits the changes and skips those that fail, so that a bad change does not block the changes of other jobs."""
    with _transaction(connection):
        for statement, values in changes:
            try:
                connection.execute(statement, values)
            except Exception as error:
                if _is_disk_error(error):
                    raise


def _is_disk_error(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS


def _indicates_damage(error: BaseException, connection: sqlite3.Connection | None) -> bool:
    """Whether an error means that the journal is damaged, rather than that the disk is full or our code has a bug."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith("Could not decode to UTF-8"):
        return True
    if not connection or not (code == sqlite3.SQLITE_ERROR or isinstance(error, UnicodeDecodeError)):
        return False
    try:
        return not schema.has_its_tables(connection)
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return True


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
