"""The hop route: through the cache, one network at a time."""
