"""The SQLite record of jobs and files, with its schema migrations."""
