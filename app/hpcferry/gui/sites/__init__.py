"""The site manager, and the dialogs that belong to it."""
