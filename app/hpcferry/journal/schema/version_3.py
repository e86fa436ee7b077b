"""The journal's third format: the files that a center moves to or from a store."""

import sqlite3

from hpcferry.journal.schema.version_1 import JOB

_STATEMENTS = (
    # Files by their place at the destination. `planned`: the latest pass wants the center to work on the file.
    f"""CREATE TABLE presigned_files ({JOB}, folder BLOB, name BLOB, source BLOB, size INTEGER, mtime INTEGER,
        mode INTEGER, version BLOB, old TEXT, draft BLOB, token BLOB, planned INTEGER,
        PRIMARY KEY (job, folder, name)) WITHOUT ROWID""",
    # The center's logs name a part by its `id`. `batch` is set for the parts of the latest round.
    f"""CREATE TABLE presigned_parts (id INTEGER PRIMARY KEY, {JOB}, folder BLOB, name BLOB, number INTEGER,
        start INTEGER, size INTEGER, batch INTEGER, sha256 BLOB, version BLOB, problem TEXT)""",
    "CREATE INDEX presigned_parts_by_file ON presigned_parts (job, folder, name, number)",
)


def apply(connection: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        connection.execute(statement)
