"""The one gate for all that deletes or replaces a user's data. No other code asks an endpoint to do that.

- `delete_sources` deletes the sources of a move, each against a current receipt. `receipts` says what that is.
- `replacing` gives a file its final name, and replaces only the very file that was decided on.
- `remove_at_destination` removes one entry if it is still as it was seen. `extras` does that for a sync.
- `delete_named` deletes what the user has named.
"""
