"""The side that a pass writes to."""
