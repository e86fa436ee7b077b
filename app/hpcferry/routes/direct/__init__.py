"""The direct route: one center sends to the other, driven from here."""
