"""The journal's fourth format: what a hop needs to carry only the changed parts of a file."""

import sqlite3

from hpcferry.journal.schema.version_1 import JOB


def apply(connection: sqlite3.Connection) -> None:
    # By the source's path. `old` has the digests of the file to replace, and `left_out` those of the source's parts
    # that were not fetched.
    connection.execute(f"CREATE TABLE reusable ({JOB}, path BLOB, old BLOB, left_out BLOB, PRIMARY KEY (job, path))")
