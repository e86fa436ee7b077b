"""The gate: the only code that asks an endpoint to delete or replace a user's data.

- `delete_sources` deletes the sources of a move. Each source needs a current receipt, which `receipts` defines.
- `replacing` gives a file its final name, and replaces only the very file that was decided on.
- `remove_at_destination` removes one entry if it is still as it was seen. `extras` does that for a sync.
- `delete_named` deletes what the user has named.
"""
