"""The journal's second format: an outcome for each file, receipts, and the folders that a job knows."""

import contextlib
import json
import sqlite3

from hpcferry.journal.schema.version_1 import JOB
from hpcferry.model.files import paths

_STATEMENTS = (
    # The counts of the job's outcomes when it last stopped, as JSON.
    "ALTER TABLE jobs ADD outcomes TEXT",
    # `files` now has a row for every source entry. `copy_mtime` is set only where this job made the copy.
    "ALTER TABLE files ADD kind TEXT",
    "ALTER TABLE files ADD outcome TEXT",
    "ALTER TABLE files ADD reason TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE files ADD checked TEXT",
    "ALTER TABLE files ADD checked_at INTEGER",
    "UPDATE files SET outcome = 'copied'",
    # By source folder: the names that were free or to be replaced at the destination.
    f"CREATE TABLE incoming ({JOB}, folder BLOB, names BLOB, PRIMARY KEY (job, folder))",
    # The facts by which a job recognizes its folders. `accepted`: the user has accepted that a folder may have changed.
    f"""CREATE TABLE source_folders ({JOB}, path BLOB, names BLOB, landmarks TEXT DEFAULT '[]', inode BLOB,
        finished INTEGER DEFAULT 0, accepted INTEGER DEFAULT 0, PRIMARY KEY (job, path))""",
    f"CREATE TABLE destinations ({JOB} PRIMARY KEY, record TEXT NOT NULL)",
    "ALTER TABLE folders ADD accepted INTEGER NOT NULL DEFAULT 0",
    # Read-only source folders that a move has made writable, with the mode to restore.
    f"CREATE TABLE unlocked ({JOB}, path BLOB, mode INTEGER, PRIMARY KEY (job, path)) WITHOUT ROWID",
    # Copies whose destination did not keep their time. These rows are kept after their jobs are gone.
    """CREATE TABLE retimed (site TEXT, folder BLOB, name BLOB, size INTEGER, mtime INTEGER, copy_mtime INTEGER,
        PRIMARY KEY (site, folder, name)) WITHOUT ROWID""",
    # What an endpoint needs to recognize a part of an unfinished upload, such as an ETag.
    "ALTER TABLE segments ADD token BLOB NOT NULL DEFAULT x''",
    # The version of the source that the parts are from, where the site has versions.
    "ALTER TABLE drafts ADD version BLOB NOT NULL DEFAULT x''",
    # A hop's receipts. Version 1 stored too little for a receipt, so the copies that it made are checked again before
    # their sources are deleted.
    "ALTER TABLE survey ADD target BLOB DEFAULT x''",
    "ALTER TABLE survey ADD copy_mtime INTEGER DEFAULT 0",
    "UPDATE survey SET fate = 0 WHERE fate IN (1, 2) AND kind != 'folder'",
    """UPDATE hops SET record = replace(record, '"phase": "clear"', '"phase": "deliver"')""",
    "CREATE INDEX survey_to_delete ON survey (job, path) WHERE fate IN (1, 2) AND kind != 'folder'",
)


def apply(connection: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        connection.execute(statement)
    _turn_failures_into_outcomes(connection)
    _note_named_folders(connection)


def _turn_failures_into_outcomes(connection: sqlite3.Connection) -> None:
    statement = """INSERT INTO files (job, folder, name, size, moved, outcome, reason)
        VALUES (?, ?, ?, 0, 0, 'failed', ?)
        ON CONFLICT DO UPDATE SET outcome = 'failed', reason = excluded.reason"""
    failures = connection.execute("SELECT job, path, reason FROM failures").fetchall()
    connection.executemany(statement, ((job, *paths.split(path), reason) for job, path, reason in failures))
    connection.execute("DROP TABLE failures")


def _note_named_folders(connection: sqlite3.Connection) -> None:
    """Records which source folders each unfinished job had begun or finished.

    That is all that version 1 can tell, because it did not record what a source folder held.
    """
    query = "SELECT id, request FROM jobs WHERE begun AND state NOT IN ('done', 'cancelled')"
    for job, text in connection.execute(query).fetchall():
        with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):  # such a job cannot be resumed
            request = json.loads(text)
            for source in request["sources"]:
                name = request["target_name"] or source.rpartition("/")[2]
                target = paths.join(request["destination"]["path"].encode("latin-1"), name.encode("latin-1"))
                connection.execute(
                    """INSERT OR IGNORE INTO source_folders (job, path, finished)
                    SELECT job, ?, NOT open FROM folders WHERE job = ? AND path = ?""",
                    (source.encode("latin-1"), job, target),
                )
