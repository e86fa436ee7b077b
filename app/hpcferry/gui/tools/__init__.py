"""Tools for the files in a pane: preview, editing, search, folder sizes and permissions."""
