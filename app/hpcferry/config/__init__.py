"""The files that users may edit, and the store for passwords and passphrases."""
