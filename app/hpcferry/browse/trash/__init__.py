"""The trash of an SSH site. Entries get there by a rename, so their data is never copied.

- `folders` decides where a trash is, and whether it can be trusted.
- `slots` is the layout inside a trash.
- `known` remembers on this computer where trash folders were made.
- `site_trash` deletes, lists, restores and empties.
"""
