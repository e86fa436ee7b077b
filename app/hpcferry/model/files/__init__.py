"""Files, folders and paths as plain data."""
