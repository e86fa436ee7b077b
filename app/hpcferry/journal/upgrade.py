"""Upgrading the journal of an earlier release to the current format.

Other programs are locked out, a backup is made first, and the upgrade runs in one transaction.
"""

import contextlib
import os
import sqlite3
from pathlib import Path

import filelock

from hpcferry.journal import schema
from hpcferry.model.errors import MustPause, Refused
from hpcferry.model.text import shown

WAIT_FOR_OTHERS_SECONDS = 3.0


def upgrade(path: Path) -> None:
    """Upgrades the journal at `path`, unless it is new or up to date. This call blocks."""
    with (
        filelock.FileLock(path.parent / "locks" / "journal"),
        contextlib.closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection,
    ):
        version = schema.version_of(connection)
        if version > schema.VERSION:
            raise Refused(
                f"The journal {shown(str(path))} is from a newer HPC Ferry.",
                "Update HPC Ferry on this computer to use it.",
            )
        if version in (0, schema.VERSION):
            return
        if not schema.has_its_tables(connection):
            raise TablesDamaged("its tables are not those of its version")
        _shut_others_out(connection)
        _back_up(connection, path.with_name(f"{path.name}.version-{version}"))
        connection.execute("BEGIN EXCLUSIVE")
        with connection:
            schema.take_steps(connection)


class TablesDamaged(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def _shut_others_out(connection: sqlite3.Connection) -> None:
    """Locks other programs out. An earlier release with the journal open would mistake the new format for damage."""
    connection.execute(f"PRAGMA busy_timeout = {int(1000 * WAIT_FOR_OTHERS_SECONDS)}")
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    try:
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        raise MustPause(
            "An older HPC Ferry is still running, so its journal cannot be brought up to date.",
            "Quit that window or command, and try again. Its jobs can be resumed here.",
        ) from error
    connection.execute("COMMIT")


def _back_up(connection: sqlite3.Connection, backup: Path) -> None:
    draft = backup.with_name(f"{backup.name}.new")
    try:
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
        with contextlib.closing(sqlite3.connect(draft)) as copy:
            connection.backup(copy)
        draft.replace(backup)
    except OSError as error:
        raise MustPause(
            f"The journal must be backed up before it is brought up to date, but that failed: {error.strerror}.",
            f"Free some space in {shown(str(backup.parent))}, and try again.",
        ) from error
    finally:
        draft.unlink(missing_ok=True)
