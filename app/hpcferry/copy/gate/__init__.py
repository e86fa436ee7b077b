"""The one gate for all that deletes or replaces a user's data. No other code asks an endpoint to do that.

- `sources`: the sources of a move, each against a current receipt (`receipts`).
- `replacing`: giving a file its name, which replaces only the very file that was decided on.
- `removing`: the extras of a sync, and what is in a copy's way, only as they were seen.
- `requested`: what the user deletes by name.
"""
