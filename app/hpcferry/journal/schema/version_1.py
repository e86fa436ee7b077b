"""The journal's first format. It has been released, so this file never changes."""

import sqlite3

JOB = "job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE"
_TABLES = (
    """jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, tag TEXT NOT NULL, created REAL NOT NULL, asked TEXT NOT NULL,
        request TEXT NOT NULL, ssh_config BLOB, source_address TEXT, destination_address TEXT,
        begun INTEGER NOT NULL DEFAULT 0, state TEXT NOT NULL, message TEXT NOT NULL DEFAULT '',
        progress TEXT NOT NULL DEFAULT '{}', priority INTEGER NOT NULL DEFAULT 0,
        rate_limit INTEGER NOT NULL DEFAULT 0)""",
    # Files that arrived, by their place at the source. `moved`: the source is deleted.
    f"""files ({JOB}, folder BLOB, name BLOB, size INTEGER, mtime INTEGER, copy_mtime INTEGER, moved INTEGER,
        run TEXT, PRIMARY KEY (job, folder, name)) WITHOUT ROWID""",
    f"failures ({JOB}, path BLOB, reason TEXT, PRIMARY KEY (job, path)) WITHOUT ROWID",
    f"""decisions ({JOB}, source BLOB, choice TEXT, name BLOB, existing_size INTEGER, existing_mtime INTEGER,
        PRIMARY KEY (job, source)) WITHOUT ROWID""",
    # Folders at the destination. `open`: it may hold temporary files.
    f"folders ({JOB}, path BLOB, made INTEGER, mtime INTEGER, open INTEGER, PRIMARY KEY (job, path)) WITHOUT ROWID",
    f"""drafts ({JOB}, target BLOB, name BLOB, size INTEGER, mtime INTEGER, nanoseconds INTEGER,
        origin BLOB, PRIMARY KEY (job, target)) WITHOUT ROWID""",
    f"""segments ({JOB}, draft BLOB, start INTEGER, size INTEGER, sha256 BLOB,
        PRIMARY KEY (job, draft, start)) WITHOUT ROWID""",
    f"asides ({JOB}, path BLOB, aside BLOB, PRIMARY KEY (job, path)) WITHOUT ROWID",
    f"claims ({JOB}, path BLOB, writes INTEGER)",
    # The hop route. `survey` is the source as last seen, and `present` the destination before the first load.
    f"hops ({JOB} PRIMARY KEY, record TEXT NOT NULL)",
    f"""survey ({JOB}, path BLOB, folder BLOB, name BLOB, relative BLOB, kind TEXT, size INTEGER, mtime INTEGER,
        nanoseconds INTEGER, mode INTEGER, link BLOB, unproven INTEGER, error TEXT DEFAULT '', fate INTEGER DEFAULT 0,
        wanted INTEGER DEFAULT 0, setbacks INTEGER DEFAULT 0, rival INTEGER, digests BLOB DEFAULT x'',
        PRIMARY KEY (job, path)) WITHOUT ROWID""",
    f"present ({JOB}, relative BLOB, size INTEGER, mtime INTEGER, PRIMARY KEY (job, relative)) WITHOUT ROWID",
    f"""chunks ({JOB}, path BLOB, start INTEGER, size INTEGER, pack TEXT, offset INTEGER, length INTEGER, seal BLOB,
        sha256 BLOB, PRIMARY KEY (job, path, start)) WITHOUT ROWID""",
    """listings (config BLOB, site TEXT, path BLOB, leads_to BLOB, seen REAL, free_space INTEGER, entries BLOB,
        PRIMARY KEY (config, site, path))""",
    # The direct route. `running`: it may be at work at a center.
    f"rounds ({JOB} PRIMARY KEY, record TEXT NOT NULL, running INTEGER NOT NULL)",
    f"""cargo ({JOB}, folder BLOB, name BLOB, target BLOB, depth INTEGER, size INTEGER, mtime INTEGER, lane INTEGER,
        old_kind TEXT, old_size INTEGER, old_mtime INTEGER, sent INTEGER, sent_size INTEGER, sent_mtime INTEGER,
        pass TEXT, PRIMARY KEY (job, folder, name)) WITHOUT ROWID""",
    """issued_keys (added BLOB, file BLOB, made_file INTEGER, ssh_config BLOB, address TEXT, site TEXT, folder BLOB,
        expires REAL, job INTEGER, spent INTEGER)""",
    "agent_history (id TEXT PRIMARY KEY, time REAL, text TEXT, ruling TEXT, warning TEXT, count INTEGER, site TEXT)",
    # Comparing and syncing. `entries` are packed, a row for each folder.
    f"syncs ({JOB} PRIMARY KEY, record TEXT NOT NULL)",
    f"trees ({JOB}, side TEXT, folder BLOB, entries BLOB, problem TEXT, PRIMARY KEY (job, folder, side))",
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


def apply(connection: sqlite3.Connection) -> None:
    for table in _TABLES:
        connection.execute(f"CREATE TABLE {table}")
    for index in _INDEXES:
        connection.execute(f"CREATE INDEX {index}")
