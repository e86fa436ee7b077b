"""Comparing two trees, and making one like the other."""
