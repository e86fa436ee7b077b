"""The side that a pass reads from."""
