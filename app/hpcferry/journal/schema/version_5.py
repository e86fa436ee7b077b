"""The journal's fifth format: what one program needs to look into a job of another program, and to pause it."""

import sqlite3

from hpcferry.journal.schema.version_1 import JOB

_STATEMENTS = (
    # `seconds` and `bytes_carried` are sums over all runs. `snapshot` is JSON, and is set while the job runs.
    f"""CREATE TABLE activity ({JOB} PRIMARY KEY, seconds REAL NOT NULL DEFAULT 0,
        bytes_carried INTEGER NOT NULL DEFAULT 0, stopped REAL, snapshot TEXT,
        pause_wanted INTEGER NOT NULL DEFAULT 0)""",
    # The size of each of the `names`, as a JSON list. For a file that the user has named, the list has its own size.
    "ALTER TABLE source_folders ADD sizes TEXT",
)


def apply(connection: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        connection.execute(statement)
