"""The journal's third format: what stores need."""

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
    # A store's version of a file, so that the loads of a hop never join two versions of equal size and time.
    "ALTER TABLE survey ADD version BLOB DEFAULT x''",
)


def apply(connection: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        connection.execute(statement)
