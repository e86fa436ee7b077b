"""A migration as plain data."""
