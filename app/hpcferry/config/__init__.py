"""The files that users may edit, and their secrets."""
