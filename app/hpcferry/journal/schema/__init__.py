"""The journal's formats. Each version is one step from the version before, and a new journal takes every step."""

import contextlib
import functools
import sqlite3

from hpcferry.journal.schema import version_1, version_2, version_3, version_4, version_5

STEPS = [version_1.apply, version_2.apply, version_3.apply, version_4.apply, version_5.apply]
VERSION = len(STEPS)


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def take_steps(connection: sqlite3.Connection, last: int = VERSION) -> None:
    """Brings a journal to the version `last`. The caller holds a transaction, so all steps happen or none."""
    for step in STEPS[version_of(connection) : last]:
        step(connection)
    connection.execute(f"PRAGMA user_version = {last}")


def has_its_tables(connection: sqlite3.Connection) -> bool:
    """Whether the journal has every table, column and index that its version should have."""
    version = version_of(connection)
    return 0 < version <= VERSION and _layout(connection) >= _expected_layout(version)


@functools.cache
def _expected_layout(version: int) -> set[tuple[str, str | None]]:
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        take_steps(connection, version)
        return _layout(connection)


def _layout(connection: sqlite3.Connection) -> set[tuple[str, str | None]]:
    query = "SELECT item.name, field.name FROM sqlite_master AS item LEFT JOIN pragma_table_info(item.name) AS field"
    return set(connection.execute(query))
