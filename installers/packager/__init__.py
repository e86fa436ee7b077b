"""Builds the packages that users download."""
