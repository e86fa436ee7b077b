"""The scripts and commands with which a center moves data to or from a store, using curl."""
