"""Saved jobs, the history, filters and hooks."""
